//! SGEMM over the shapes of Baidu's DeepBench training set.

mod common;
#[path = "common/shapes.rs"]
mod shapes;

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use shapes::Shape;
use starpu::kernels::gemm;
use starpu::prelude::*;

/// Times `C += op(A) op(B)` in single precision on DeepBench's 160 shapes, with the data already in place.
#[derive(Parser)]
struct Args {
    /// Only the shapes whose `m,n,k,a_t,b_t` holds this text, as in `,16,` or `t,n`. May be repeated.
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Repeat each shape as often as DeepBench does, and not for about a quarter of a second.
    #[arg(long)]
    full: bool,
    /// Write the table to this file too.
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    common: common::Common,
}

/// The seconds that a product takes, and how many were timed.
fn time(rt: &Runtime, args: &Args, shape: Shape) -> starpu::Result<(f64, usize)> {
    let (Shape { m, n, k, op_a, op_b }, mut rng) = (shape, fastrand::Rng::with_seed(1));
    let [a, b, c] = shape.stored().map(|(rows, cols)| Matrix::from_fn(rows, cols, |_, _| rng.f32()));
    let samples = common::samples(&mut rng, (m, n), 16, |i, j| {
        (f64::from(c[(i, j)]), common::entry((op_a, a.view()), (op_b, b.view()), i, j).re)
    });
    let [a, b, c] = [a, b, c].map(|matrix| rt.register(matrix));
    let run = |repeats: usize| {
        let submit = |_| args.common.submit(rt, gemm::task(op_a, op_b, 1.0, &a, &b, 1.0, &c)).map(drop);
        common::time(rt, || (0..repeats).try_for_each(submit))
    };

    let first = run(1)?;
    let result = c.read()?;
    for (at, (before, product)) in samples {
        let (got, wanted) = (f64::from(result[at]), before + product);
        common::check(
            (got - wanted).abs() <= 2e-3 * wanted,
            format_args!("C{at:?} of {shape} is {got}, not {wanted}"),
        )?;
    }
    drop(result);
    // A device tries each variant of its kernel on a new shape's first products.
    let warm = if args.common.target == Some(Target::Cpu) || first > 0.25 { first } else { run(12)? / 12.0 };
    let original = (1e11 / (m * n * k) as f64).ceil().max(10.0) as usize;
    let repeats = if args.full { original } else { original.min((0.25 / warm).ceil() as usize) };
    Ok((run(repeats)? / repeats as f64, repeats))
}

fn main() -> starpu::Result<()> {
    let args = Args::parse();
    let is_wanted = |(_, shape): &(usize, Shape)| {
        (args.filter.is_empty() || args.filter.iter().any(|text| shape.to_string().contains(text)))
            && (!args.common.quick || shape.m * shape.n * shape.k <= 1 << 22)
    };
    let wanted: Vec<_> = shapes::deepbench().enumerate().filter(is_wanted).collect();
    if wanted.is_empty() {
        return Err(starpu::Error::new(starpu::ErrorKind::Invalid, "no shape passes `--filter` and `--quick`"));
    }
    let (rt, mut csv, progress) =
        (Runtime::new()?, common::create(args.csv.as_deref())?, common::progress(wanted.len()));
    let mut print = |line: &str| {
        progress.suspend(|| println!("{}", line.split(',').map(|cell| format!("{cell:>10}")).collect::<String>()));
        writeln!(csv, "{line}")
    };
    print("m,n,k,a_t,b_t,precision,time_us,tflops,repeats,index")?;
    for (index, shape) in wanted {
        let (seconds, repeats) = time(&rt, &args, shape)?;
        print(&format!("{shape},f32,{:.1},{:.4},{repeats},{index}", seconds * 1e6, shape.flop() / seconds / 1e12))?;
        progress.inc(1);
    }
    Ok(())
}
