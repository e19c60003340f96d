//! The conjugate-gradient method. Its scalars are data too, so the program waits only when it tests for the end.

mod common;

use std::path::PathBuf;

use clap::Parser;
use starpu::kernels::{dot, nrm2, read_matrix_market, spmv};
use starpu::prelude::*;

/// Moves along `p`, and gives the square of the new residual.
#[codelet]
fn advance(rho: &f64, curvature: &f64, p: &[f64], q: &[f64], x: &mut [f64], r: &mut [f64], next_rho: &mut f64) {
    let (step, mut sum) = (if *rho == 0.0 { 0.0 } else { *rho / *curvature }, 0.0);
    for i in parallel(0..x.len()) {
        x[i] += step * p[i];
        r[i] -= step * q[i];
        sum += r[i] * r[i];
    }
    *next_rho = sum;
}

#[codelet]
fn turn(rho: &f64, next_rho: &f64, r: &[f64], p: &mut [f64]) {
    let kept = if *rho == 0.0 { 0.0 } else { *next_rho / *rho };
    for i in parallel(0..p.len()) {
        p[i] = r[i] + kept * p[i];
    }
}

/// Solves `A x = b` for Poisson's equation on a square grid, where `b` is all 1.
#[derive(Parser)]
struct Args {
    /// The side of the grid [default: 512]
    #[arg(long, conflicts_with = "matrix", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=20_000))]
    size: Option<usize>,
    /// A symmetric positive definite matrix to use instead.
    #[arg(long, value_name = "FILE.mtx")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    common: common::Common,
}

fn poisson(side: usize) -> starpu::Result<Csr<f64>> {
    let (mut row_ptr, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for (i, j) in parallel((0..side, 0..side)) {
        let near = [(i, j.wrapping_sub(1)), (i.wrapping_sub(1), j), (i, j), (i + 1, j), (i, j + 1)];
        for (x, y) in near.into_iter().filter(|&(x, y)| x < side && y < side) {
            columns.push((x + y * side) as u32);
            values.push(if (x, y) == (i, j) { 4.0 } else { -1.0 });
        }
        row_ptr.push(columns.len() as u32);
    }
    Csr::new(side * side, side * side, row_ptr, columns, values)
}

fn main() -> starpu::Result<()> {
    const TOLERANCE: f64 = 1e-8;
    let Args { size, matrix, common } = Args::parse();
    let rt = Runtime::new()?;
    let a = rt.register(matrix.map_or_else(|| poisson(common.size(size, 512, 24)), read_matrix_market)?);
    let (n, submit) = (a.rows(), |task: Task<'_>| common.submit(&rt, task).map(drop));
    let (x, q, r, p) = (rt.temporary(n), rt.temporary(n), rt.register(vec![1.0; n]), rt.register(vec![1.0; n]));
    let [mut rho, mut next_rho, curvature] = [n as f64, 0.0, 0.0].map(|value| rt.variable(value));
    let mut iterations = 0;
    let seconds = common::time(&rt, || {
        while *rho.read()? > TOLERANCE * TOLERANCE * n as f64 && iterations < 10 * n {
            for _ in 0..20 {
                submit(spmv::task(&a, &p, &q))?;
                submit(dot::task(&p, &q, &curvature))?;
                submit(advance::task(&rho, &curvature, &p, &q, &x, &r, &next_rho))?;
                submit(turn::task(&rho, &next_rho, &r, &p))?;
                std::mem::swap(&mut rho, &mut next_rho);
                iterations += 1;
            }
        }
        Ok(())
    })?;

    let (mut off, mut residual) = (vec![0.0; n], 0.0);
    spmv(a.read()?.view(), &x.read()?, &mut off);
    off.iter_mut().for_each(|off| *off -= 1.0);
    nrm2(&off, &mut residual);
    let residual = residual / (n as f64).sqrt();
    println!(
        "{n} unknowns, {iterations} iterations: {:.1} ms ({}), residual {residual:.1e}",
        seconds * 1e3,
        common::places(&rt)
    );
    common::check(residual < 10.0 * TOLERANCE, "it did not converge. Is the matrix symmetric and positive definite?")
}
