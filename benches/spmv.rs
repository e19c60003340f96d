//! The codelet of the `spmv` example, and the library's kernel, beside the same loop in C and MKL, on the matrices of
//! `peers/spmv.c`.

mod common;

use starpu::prelude::*;

#[codelet(target = "cpu")]
fn spmv(a: CsrRef<f32>, x: &[f32], y: &mut [f32]) {
    assert_eq!((a.rows(), a.cols()), (y.len(), x.len()));
    for row in parallel(0..a.rows()) {
        let mut sum = 0.0;
        for entry in a.row_range(row) {
            sum += a.values()[entry] * x[a.columns()[entry] as usize];
        }
        y[row] = sum;
    }
}

/// The generator of `peers/bench.h`.
fn uniform(state: &mut u64) -> f64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*state >> 11) as f64 / (1u64 << 53) as f64
}

fn by_rows(rows: usize, mut row: impl FnMut(usize, &mut dyn FnMut(usize, f64))) -> Csr<f32> {
    let (mut row_ptr, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for i in 0..rows {
        row(i, &mut |column, value| {
            columns.push(column as u32);
            values.push(value as f32);
        });
        row_ptr.push(columns.len() as u32);
    }
    Csr::new(rows, rows, row_ptr, columns, values).unwrap()
}

fn time(case: &str, a: Csr<f32>, state: &mut u64) {
    let (x, mut wanted): (Vec<_>, _) = ((0..a.cols()).map(|_| uniform(state) as f32).collect(), vec![0.0; a.rows()]);
    spmv(a.view(), &x, &mut wanted);
    let rt = Runtime::builder().devices(Target::Cuda, 0).devices(Target::OpenCl, 0).build().unwrap();
    let (a, x, y) = (rt.register(a), rt.register(x), rt.register(vec![0.0; wanted.len()]));
    let blocks: Vec<_> = a.split(2).into_iter().zip(y.split(2)).collect();
    let product = || blocks.iter().for_each(|(a, y)| _ = rt.submit(spmv::task(a, &x, y)).unwrap());
    let kernel = || _ = rt.submit(starpu::kernels::spmv::task(&a, &x, &y)).unwrap();
    let time = |submit: &dyn Fn()| common::seconds(|| (submit(), rt.wait_all().unwrap()).1);
    let report = |name: &str, seconds: f64| {
        println!("{name} {case} {} ms", 1e3 * seconds);
        assert!(*y.read().unwrap() == wanted);
        y.write().unwrap().fill(0.0);
    };
    report("codelet", common::measure(9, 0.4, || time(&product)));
    report("kernel-first", time(&kernel));
    report("kernel-mean-of-20", (0..20).map(|_| time(&kernel)).sum::<f64>() / 20.0);
    report("kernel", common::measure(9, 0.4, || time(&kernel)));
}

fn main() {
    if common::arguments() == ["contend"] {
        let (mut state, n) = (1, 1 << 22);
        time(
            "spmv_tridiagonal",
            by_rows(n, |i, add| {
                (i.saturating_sub(1)..n.min(i + 2)).for_each(|j| add(j, if i == j { 5.0 } else { 1.0 }))
            }),
            &mut state,
        );
        let power_law = by_rows(n / 2, |_, add| {
            let length = (3.4 * (1.0 - uniform(&mut state)).powf(-1.0 / 1.5)).min(1e5) as usize;
            for (low, high) in (0..length).map(|j| (j * (n / 2) / length, (j + 1) * (n / 2) / length)) {
                add((low as f64 + uniform(&mut state) * (high - low) as f64) as usize, uniform(&mut state));
            }
        });
        time("spmv_powerlaw", power_law, &mut state);
        let side = 1500;
        let grid = by_rows(side * side, |i, add| {
            let beside = [i.wrapping_sub(1), i, i + 1].into_iter().filter(|j| j / side == i / side);
            let near = [i.wrapping_sub(side)].into_iter().chain(beside).chain([i + side]);
            near.filter(|&j| j < side * side).for_each(|j| add(j, uniform(&mut state)));
        });
        return time("spmv_grid", grid, &mut state);
    }
    let mut results = common::Results::default();
    for _ in 0..5 {
        [common::own_process(&["contend"])]
            .into_iter()
            .chain(common::peer("spmv"))
            .for_each(|mut contender| results.run(&mut contender));
    }
    results.print();
}
