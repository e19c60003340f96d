//! The codelet of the `spmv` example, and the library's kernel, beside the same loop in C and MKL, on the matrices of
//! `peers/spmv.c`.

mod common;
#[path = "common/matrices.rs"]
mod matrices;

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

fn time(case: &str, a: Csr<f32>, x: Vec<f32>) {
    let mut wanted = vec![0.0; a.rows()];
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
        return matrices::each(time);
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
