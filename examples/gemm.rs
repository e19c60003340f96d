//! `C = 4 A B + 2 C`, over a range of sizes.

mod common;

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use starpu::kernels::gemm;
use starpu::prelude::*;

#[codelet(model = "gemm")]
fn multiply(a: MatrixRef<f32>, b: MatrixRef<f32>, c: MatrixMut<f32>) {
    gemm(Op::N, Op::N, 4.0, a, b, 2.0, c);
}

/// Times single-precision matrix products of size 64 to 4096, and prints `size GFLOP/s` lines.
#[derive(Parser)]
struct Args {
    /// Write the lines to this file too.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { output, common } = Args::parse();
    let mut output = common::create(output.as_deref())?;
    let sizes: Vec<usize> = if common.quick { vec![64, 128, 256] } else { (64..=4096).step_by(512).collect() };
    let (rt, mut rng, progress) = (Runtime::new()?, fastrand::Rng::with_seed(1), common::progress(sizes.len()));
    for n in sizes {
        let [a, b, c] = [(); 3].map(|()| Matrix::from_fn(n, n, |_, _| rng.f32()));
        let samples = common::samples(&mut rng, (n, n), 200, |i, j| {
            4.0 * common::entry((Op::N, a.view()), (Op::N, b.view()), i, j).re + 2.0 * f64::from(c[(i, j)])
        });
        let [a, b, c] = [a, b, c].map(|matrix| rt.register(matrix));
        [&a, &b, &c].into_iter().for_each(Handle::pin);
        common.submit(&rt, multiply::task(&a, &b, &c))?;
        let first = c.read()?;
        for ((i, j), wanted) in samples {
            let got = f64::from(first[(i, j)]);
            common::check(
                (got - wanted).abs() <= 1e-4 * wanted,
                format_args!("C({i}, {j}) is {got}, not {wanted}, at size {n}"),
            )?;
        }
        drop(first);

        let seconds = common::best_of(10, &rt, || common.submit(&rt, multiply::task(&a, &b, &c)).map(drop))?;
        let line = format!("{n} {:.1}", 2.0 * (n as f64).powi(3) / seconds / 1e9);
        progress.suspend(|| println!("{line}"));
        writeln!(output, "{line}")?;
        progress.inc(1);
    }
    Ok(())
}
