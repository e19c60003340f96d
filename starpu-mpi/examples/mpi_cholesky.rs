//! The task loop of the `cholesky` example, on a matrix that is spread over the ranks.

#[path = "../../examples/common/cholesky.rs"]
mod cholesky;

use std::time::Instant;

use clap::Parser;
use starpu::{Error, ErrorKind};
use starpu_mpi::World;

/// Factors a symmetric positive definite matrix in double precision, and checks the residual. Start it with mpirun.
#[derive(Parser)]
struct Args {
    /// The side of the matrix [default: 4096]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    size: Option<u32>,
    /// The side of a tile [default: 256]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    tile: Option<u32>,
    /// Run the tasks on cpu, cuda or opencl. Unset, each rank's runtime chooses.
    #[arg(long)]
    target: Option<starpu::Target>,
    /// Use a small matrix.
    #[arg(long)]
    quick: bool,
}

fn main() -> starpu::Result<()> {
    let (args, world) = (Args::parse(), World::new()?);
    let (n, tile) = if args.quick { (300, 64) } else { (4096, 256) };
    let (n, tile) = (args.size.unwrap_or(n) as usize, args.tile.unwrap_or(tile) as usize);
    // A step reads one column of tiles, so a rank has no use for more copies than that.
    world.set_cache_limit(world.size() * n.next_multiple_of(tile) * tile * size_of::<f64>());
    let a = world.block_cyclic(n, n, tile, |i, j| cholesky::element(n, i, j));
    world.wait_all()?;

    let start = Instant::now();
    cholesky::each_step(a.grid().0, |step, priority| {
        let task = step.task(|i, j| &a[(i, j)]).priority(priority);
        world.submit(if let Some(target) = args.target { task.on(target) } else { task })
    })?;
    world.wait_all()?;
    let (seconds, sent) = (start.elapsed().as_secs_f64(), world.traffic().bytes as f64 / 1e6);

    let Some(factor) = a.gather(0)? else { return Ok(()) };
    let (residual, rate) = (cholesky::residual(world.runtime(), factor.view())?, (n as f64).powi(3) / 3e9 / seconds);
    println!(
        "size {n}, tile {tile}, {} ranks: {:.1} ms, {rate:.1} GFLOP/s, {sent:.1} MB sent by rank 0, residual {residual:.1e}",
        world.size(),
        seconds * 1e3
    );
    if residual < 1e-14 { Ok(()) } else { Err(Error::new(ErrorKind::Task, "wrong result: the residual is too large")) }
}
