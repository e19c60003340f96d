//! The trailing update of a tiled factorization, three ways.

mod common;
#[path = "common/schur.rs"]
mod schur;

use clap::{Parser, ValueEnum};
use common::widen;
use starpu::ScalarKind;
use starpu::kernels::{Batch, Format, from_tiles, gemm, gemm_batch, to_tiles};
use starpu::prelude::*;

/// Times `C = alpha op(A) op(B) + beta C` in tiles of the inner size: as one batched call, as a task for each tile,
/// and as one large product. It checks all three.
#[derive(Parser)]
struct Args {
    /// Single, double, complex or double complex.
    #[arg(long = "type", value_enum, default_value_t = Type::D)]
    kind: Type,
    /// What is done to A first.
    #[arg(long, value_enum, default_value_t = Trans::N)]
    trans_a: Trans,
    /// What is done to B first.
    #[arg(long, value_enum, default_value_t = Trans::N)]
    trans_b: Trans,
    /// Such as 2 or 1.5-2i. A real type drops the imaginary part.
    #[arg(long, default_value = "-1+0.5i", allow_hyphen_values = true)]
    alpha: Complex<f64>,
    /// As alpha.
    #[arg(long, default_value = "1", allow_hyphen_values = true)]
    beta: Complex<f64>,
    /// The sizes of one run. May be repeated [default: 2048,2048 with k = 32, 64 and 128]
    #[arg(long, value_name = "M,N,K", value_parser = dimensions)]
    dim: Vec<[usize; 3]>,
    /// Round the leading dimensions up to a multiple of this.
    #[arg(long, default_value_t = 1, value_parser = common::positive())]
    align: usize,
    /// Tiles as views of one column-major matrix, or each contiguous.
    #[arg(long, value_enum, default_value_t = Layout::Tile)]
    format: Layout,
    #[command(flatten)]
    common: common::Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Type {
    S,
    D,
    C,
    Z,
}

#[derive(Clone, Copy, ValueEnum)]
enum Trans {
    N,
    T,
    C,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    Lapack,
    Tile,
}

fn dimensions(text: &str) -> Result<[usize; 3], &'static str> {
    let sizes: Option<Vec<_>> =
        text.split(',').map(|size| size.trim().parse().ok().filter(|size| (1..=1 << 20).contains(size))).collect();
    sizes.and_then(|sizes| sizes.try_into().ok()).ok_or("give three sizes from 1 to 1048576, as in 2048,2048,32")
}

fn norm<T: Scalar>(x: MatrixRef<T>, element: impl Fn((usize, usize)) -> Complex<f64>) -> f64 {
    parallel((0..x.rows(), 0..x.cols())).map(|at| element(at).norm_sqr()).sum::<f64>().sqrt()
}

fn run<T: Scalar>(rt: &Runtime, args: &Args, [m, n, k]: [usize; 3]) -> starpu::Result<()> {
    let [op_a, op_b] = [args.trans_a, args.trans_b].map(|trans| [Op::N, Op::T, Op::C][trans as usize]);
    let batch = Batch { op_a, op_b, m, n, k, tile: k, format: [Format::Lapack, Format::Tile][args.format as usize] };
    let ([alpha, beta], mut rng) =
        ([args.alpha, args.beta].map(|z| T::from_parts(z.re, z.im)), fastrand::Rng::with_seed(1));
    let mut random = |(rows, cols): (usize, usize)| {
        let ld = rows.next_multiple_of(args.align);
        let elements = (0..ld * cols).map(|_| T::from_parts(rng.f64(), rng.f64())).collect();
        Matrix::from_padded(rows, cols, ld, elements).expect("it is long enough")
    };
    let inputs = batch.tilings().map(|tiling| random((tiling.rows, tiling.cols)));
    let storage = batch.tilings().map(|tiling| random(tiling.storage()));
    let submit = |task: Task<'_>| args.common.submit(rt, task).map(drop);

    // BLAS++'s bound on the error.
    let [a, b, c] = inputs.each_ref().map(|x| norm(x.view(), |at| widen(x[at])));
    let scale = (k as f64 + 2.0).sqrt() * widen(alpha).norm() * a * b + 2.0 * widen(beta).norm() * c;
    let is_complex = matches!(T::KIND, ScalarKind::C32 | ScalarKind::C64);
    let roundoff =
        if matches!(T::KIND, ScalarKind::F32 | ScalarKind::C32) { f32::EPSILON.into() } else { f64::EPSILON } / 2.0;
    let limit = roundoff * if is_complex { 8f64.sqrt() } else { 1.0 };
    let rate = |seconds: f64| if is_complex { 8.0 } else { 2.0 } * (m * n * k) as f64 / seconds / 1e9;

    let [a, b, c] = inputs.clone().map(|x| rt.register(x));
    let whole = || submit(gemm::task(op_a, op_b, alpha, &a, &b, beta, &c));
    whole()?;
    let reference = c.read().map(|c| Matrix::from_fn(m, n, |i, j| c[(i, j)]))?;
    let exact = |i, j| {
        let product = common::entry((op_a, inputs[0].view()), (op_b, inputs[1].view()), i, j);
        widen(alpha) * product + widen(beta) * widen(inputs[2][(i, j)])
    };
    for (at, wanted) in common::samples(&mut rng, (m, n), 100, exact) {
        let most = 4.0 * limit * (k as f64 + 2.0) * (k as f64 * widen(alpha).norm() + widen(beta).norm());
        common::check(
            (widen(reference[at]) - wanted).norm() <= most,
            format_args!("C{at:?} is {}, not {wanted}", reference[at]),
        )?;
    }
    let runs = if args.common.quick { 2 } else { 20 };
    let reference_rate = rate(common::best_of(runs, rt, whole)?);

    let mut row = format!("{m:>7}{n:>7}{k:>6}");
    for is_batched in [true, false] {
        let plain = inputs.clone().map(|x| rt.register(x));
        let mut stored = plain.clone();
        if batch.format == Format::Tile {
            stored = storage.clone().map(|x| rt.register(x));
            plain.iter().zip(&stored).try_for_each(|(plain, tiles)| submit(to_tiles::task(k, plain, tiles)))?;
        }
        let ([a, b, c], tiles) = (&stored, schur::tiles(batch, stored.each_ref()));
        let update = || match is_batched {
            true => submit(gemm_batch::task(batch, alpha, a, b, beta, c)),
            false => tiles.iter().try_for_each(|tiles| submit(schur::task(batch, alpha, beta, tiles))),
        };
        update()?;
        if batch.format == Format::Tile {
            submit(from_tiles::task(k, c, &plain[2]))?;
        }
        let off = plain[2].read().map(|got| norm(got.view(), |at| widen(got[at]) - widen(reference[at])))?;
        let error = if off == 0.0 { 0.0 } else { off / scale };
        common::check(
            error < limit,
            format_args!("the error at {m},{n},{k} is {error:.1e}, and the limit {limit:.1e}"),
        )?;
        row += &format!("{:>11.1}{error:>10.1e}", rate(common::best_of(runs, rt, update)?));
    }
    println!("{row}{reference_rate:>11.1}");
    Ok(())
}

fn main() -> starpu::Result<()> {
    let (args, rt) = (Args::parse(), Runtime::new()?);
    let defaults = if args.common.quick { vec![[100, 70, 32]] } else { [32, 64, 128].map(|k| [2048, 2048, k]).into() };
    let run = [run::<f32>, run::<f64>, run::<Complex<f32>>, run::<Complex<f64>>][args.kind as usize];
    println!("      m      n     k      batch     error     stream     error  reference  (GFLOP/s)");
    if args.dim.is_empty() { &defaults } else { &args.dim }.iter().try_for_each(|&sizes| run(&rt, &args, sizes))
}
