//! The loops round the kernels: as a codelet, and under rayon.

/// Defines a codelet for each kernel, their `NAMES`, and `run`.
macro_rules! kernels {
    ($($shape:ident $name:ident: $ty:ident = $at:ident;)*) => {
        $(kernels!(@codelet $shape $name $ty $at);)*
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub fn run(bench: &crate::Bench) {
            use rayon::prelude::*;
            match bench.kernel {
                $(stringify!($name) => bench.run::<$ty>(|side, a, b, y| $name::task(side, a, b, y), $name, kernels!(@rayon $shape $at)),)*
                other => panic!("there is no kernel `{other}`"),
            }
        }
    };
    (@codelet $name:ident $ty:ident |$side:ident, $a:ident, $b:ident, $y:ident| $($body:tt)*) => {
        #[codelet(target = "cpu")]
        fn $name($side: usize, $a: &[$ty], $b: &[$ty], $y: &mut [$ty]) {
            $($body)*
        }
    };
    (@codelet map $name:ident $ty:ident $at:ident) => {
        kernels!(@codelet $name $ty |side, a, b, y| for i in parallel(0..y.len()) { y[i] = $at(side, a, b, i) });
    };
    (@codelet rows $name:ident $ty:ident $at:ident) => {
        kernels!(@codelet $name $ty |side, a, b, y| for i in parallel(0..side) { y[i] = $at(side, a, b, i) });
    };
    (@codelet grid $name:ident $ty:ident $at:ident) => {
        kernels!(@codelet $name $ty |side, a, b, y| for (i, j) in parallel((1..side - 1, 1..side - 1)) {
            y[j * side + i] = $at(side, a, b, i, j)
        });
    };
    (@codelet sum $name:ident $ty:ident $at:ident) => {
        kernels!(@codelet $name $ty |side, a, b, y| y[0] = 0.0; for i in parallel(0..a.len()) { y[0] += $at(side, a, b, i) });
    };
    (@codelet bins $name:ident $ty:ident $at:ident) => {
        kernels!(@codelet $name $ty |side, a, b, y| y.fill(0); for i in parallel(0..a.len()) { y[$at(a[i])] += 1 });
    };
    (@rayon map $at:ident) => {
        |side, a, b, y| y.par_iter_mut().enumerate().for_each(|(i, y)| *y = $at(side, a, b, i))
    };
    (@rayon rows $at:ident) => {
        |side, a, b, y| y[..side].par_iter_mut().enumerate().for_each(|(i, y)| *y = $at(side, a, b, i))
    };
    (@rayon grid $at:ident) => {
        |side, a, b, y| y.par_chunks_mut(side).enumerate().take(side - 1).skip(1).for_each(|(j, row)| {
            (1..side - 1).for_each(|i| row[i] = $at(side, a, b, i, j))
        })
    };
    (@rayon sum $at:ident) => {
        |side, a, b, y| y[0] = (0..a.len()).into_par_iter().with_max_len(1 << 16).map(|i| $at(side, a, b, i)).sum()
    };
    (@rayon bins $at:ident) => {
        |side, a, b, y| {
            let count = |part: &[u32]| {
                let mut bins = [0; 256];
                part.iter().for_each(|&a| bins[$at(a)] += 1);
                bins
            };
            y[..256].copy_from_slice(&a.par_chunks(1 << 14).map(count).reduce(|| [0; 256], |a, b| std::array::from_fn(|k| a[k] + b[k])))
        }
    };
}
pub(crate) use kernels;
