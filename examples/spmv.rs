//! `y = A x` for a sparse matrix, in blocks of rows.

mod common;

use std::path::PathBuf;

use clap::Parser;
use starpu::prelude::*;

#[codelet(target = "cpu,cuda,opencl")]
fn spmv(a: CsrRef<f32>, x: &[f32], y: &mut [f32]) {
    assert_eq!((a.rows(), a.cols()), (y.len(), x.len()));
    let (columns, values) = (a.columns(), a.values());
    for row in parallel(0..a.rows()) {
        let mut sum = 0.0;
        for entry in a.row_range(row) {
            sum += values[entry] * x[columns[entry] as usize];
        }
        y[row] = sum;
    }
}

/// Multiplies a sparse matrix by a vector of 2s, and checks every entry.
#[derive(Parser)]
struct Args {
    /// Rows of the tridiagonal matrix [default: 4194304]
    #[arg(long, conflicts_with = "matrix", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=1 << 30))]
    size: Option<usize>,
    /// Blocks of rows, each of which is a task.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    blocks: u16,
    /// A Matrix Market file to use instead.
    #[arg(long, value_name = "FILE.mtx")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    common: common::Common,
}

/// 5 on the diagonal, and 1 on either side.
fn tridiagonal(n: usize) -> starpu::Result<Csr<f32>> {
    let (mut row_ptr, mut columns, mut values) = (vec![0], Vec::with_capacity(3 * n), Vec::with_capacity(3 * n));
    for row in 0..n {
        for column in row.saturating_sub(1)..n.min(row + 2) {
            columns.push(column as u32);
            values.push(if column == row { 5.0 } else { 1.0 });
        }
        row_ptr.push(columns.len() as u32);
    }
    Csr::new(n, n, row_ptr, columns, values)
}

fn main() -> starpu::Result<()> {
    let Args { size, blocks, matrix, common } = Args::parse();
    let a = matrix
        .map_or_else(|| tridiagonal(common.size(size, 4_194_304, 65_536)), starpu::kernels::read_matrix_market)?;
    let (x, mut wanted) = (vec![2.0; a.cols()], vec![0.0; a.rows()]);
    spmv(a.view(), &x, &mut wanted);

    let rt = Runtime::new()?;
    let (a, x, y) = (rt.register(a), rt.register(x), rt.temporary(wanted.len()));
    let blocks: Vec<_> = a.split(blocks.into()).into_iter().zip(y.split(blocks.into())).collect();
    let seconds = common::best_of(10, &rt, || {
        blocks.iter().try_for_each(|(a, y)| common.submit(&rt, spmv::task(a, &x, y)).map(drop))
    })?;
    for (k, (a, y)) in blocks.iter().enumerate() {
        let before = rt.stats();
        common::time(&rt, || common.submit(&rt, spmv::task(a, &x, y)).map(drop))?;
        let place =
            Target::ALL.into_iter().find(|&target| rt.stats().tasks(target) > before.tasks(target)).expect("it ran");
        println!("block {k}: rows {}..{} ran on {place}", a.offset(), a.offset() + a.rows());
    }

    let y = y.read()?;
    println!("y = {:?}", &y[..y.len().min(16)]);
    let bytes = 8 * a.entries() + 8 * a.rows() + 4 * a.cols();
    println!(
        "{} rows, {} entries: {:.3} ms, {:.1} GB/s (best of 10)",
        a.rows(),
        a.entries(),
        seconds * 1e3,
        bytes as f64 / seconds / 1e9
    );
    let wrong = y.iter().zip(&wanted).position(|(got, wanted)| got != wanted && !(got.is_nan() && wanted.is_nan()));
    common::check(wrong.is_none(), format_args!("row {wrong:?} differs from the direct call"))
}
