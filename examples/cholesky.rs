//! A tiled Cholesky factorization: the classic task graph.

#[path = "common/cholesky.rs"]
mod cholesky;
mod common;

use clap::Parser;
use starpu::prelude::*;

/// Factors a symmetric positive definite matrix in double precision, and checks the residual.
#[derive(Parser)]
struct Args {
    /// The side of the matrix [default: 4096]
    #[arg(long, value_parser = common::positive())]
    size: Option<usize>,
    /// The side of a tile [default: 512]
    #[arg(long, value_parser = common::positive())]
    tile: Option<usize>,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { size, tile, common } = Args::parse();
    let (n, tile, rt) = (common.size(size, 4096, 200), common.size(tile, 512, 64), Runtime::new()?);
    let a = rt.register(Matrix::zeros(n, n));
    let (tiles, mut best) = (a.tiles(tile, tile), f64::INFINITY);
    for _ in 0..3 {
        a.write().map(|mut a| parallel((0..n, 0..n)).for_each(|(i, j)| a[(i, j)] = cholesky::element(n, i, j)))?;
        best = best.min(common::time(&rt, || {
            cholesky::each_step(tiles.rows(), |step, priority| {
                common.submit(&rt, step.task(|i, j| &tiles[(i, j)]).priority(priority)).map(drop)
            })
        })?);
    }
    let (places, residual) = (common::places(&rt), cholesky::residual(&rt, a.read()?.view())?);
    let rate = (n as f64).powi(3) / 3.0 / best / 1e9;
    println!(
        "size {n}, tile {tile}: {:.1} ms, {rate:.1} GFLOP/s (best of 3; {places}), residual {residual:.1e}",
        best * 1e3
    );
    common::check(residual < 1e-14, "the residual is too large")
}
