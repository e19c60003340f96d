//! Our side of each case.

use starpu::kernels::{Batch, Format, gemm, gemm_batch};
use starpu::prelude::*;

use crate::common::{measure, product_rate, seconds};
use crate::shapes::Shape;
use crate::{OURS, cholesky, schur};

fn filled<T: Scalar>(rt: &Runtime, (rows, cols): (usize, usize)) -> MatrixHandle<'static, T> {
    let mut rng = fastrand::Rng::with_seed(1);
    rt.register(Matrix::from_fn(rows, cols, |_, _| T::from_f64(rng.f64() - 0.5)))
}

fn product(rt: &Runtime, target: Target, shape: Shape) -> f64 {
    let [a, b, c] = shape.stored().map(|shape| filled::<f32>(rt, shape));
    let run = |calls| {
        (0..calls)
            .for_each(|_| _ = rt.submit(gemm::task(shape.op_a, shape.op_b, 1.0, &a, &b, 1.0, &c).on(target)).unwrap());
        rt.wait_all().unwrap();
    };
    // The first products on a device compile and tune.
    run(if target == Target::Cpu { 0 } else { 13 });
    product_rate(shape.flop(), run)
}

fn schur(rt: &Runtime) {
    let batch = Batch { op_a: Op::N, op_b: Op::N, m: 2048, n: 2048, k: 32, tile: 32, format: Format::Tile };
    let [a, b, c] = batch.tilings().map(|tiling| filled::<f64>(rt, tiling.storage()));
    let tiles = schur::tiles(batch, [&a, &b, &c]);
    let report = |case, submit: &dyn Fn()| {
        let time = measure(9, 0.2, || seconds(|| (submit(), rt.wait_all().unwrap()).1));
        println!("{OURS} {case} {} GFLOP/s", 2e-9 * 2048.0 * 2048.0 * 32.0 / time);
    };
    report("schur-batch", &|| _ = rt.submit(gemm_batch::task(batch, 1.0, &a, &b, 1.0, &c)).unwrap());
    report("schur-tasks", &|| {
        tiles.iter().for_each(|tiles| _ = rt.submit(schur::task(batch, 1.0, 1.0, tiles)).unwrap())
    });
}

fn cholesky(rt: &Runtime) -> f64 {
    const N: usize = 4096;
    let (a, start) = (rt.register(Matrix::zeros(N, N)), Matrix::from_fn(N, N, |i, j| cholesky::element(N, i, j)));
    let tiles = a.tiles(512, 512);
    let factor = || {
        let submit =
            |step: cholesky::Step, priority| rt.submit(step.task(|i, j| &tiles[(i, j)]).priority(priority)).map(drop);
        cholesky::each_step(tiles.rows(), submit).and_then(|()| rt.wait_all()).unwrap();
    };
    let time = measure(5, 0.0, || {
        (0..N).for_each(|j| a.write().unwrap().view_mut().col_mut(j).copy_from_slice(start.view().col(j)));
        seconds(factor)
    });
    (N as f64).powi(3) / 3e9 / time
}

pub fn contend(target: Target, cases: &[String]) {
    let rt = Runtime::new().unwrap();
    for case in cases {
        match &**case {
            "schur" => schur(&rt),
            "cholesky" => println!("{OURS} cholesky {} GFLOP/s", cholesky(&rt)),
            shape => println!("{OURS} {shape} {} GFLOP/s", product(&rt, target, Shape::parse(shape))),
        }
    }
}
