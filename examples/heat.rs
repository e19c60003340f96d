//! Heat spreading over a plate: a time loop inside one codelet, which swaps two buffers.

mod common;

use clap::Parser;
use starpu::prelude::*;

/// Leaves the result in `now` if `steps` is even, and in `next` if not.
#[codelet]
fn diffuse<'a>(n: usize, steps: usize, mut now: &'a mut [f32], mut next: &'a mut [f32]) {
    next.copy_from_slice(now);
    for _ in 0..steps {
        for (row, col) in parallel((1..n - 1, 1..n - 1)) {
            let at = row * n + col;
            next[at] = now[at] + 0.2 * (now[at - 1] + now[at + 1] + now[at - n] + now[at + n] - 4.0 * now[at]);
        }
        std::mem::swap(&mut now, &mut next);
    }
}

/// Simulates a square plate whose top edge is kept hot.
#[derive(Parser)]
struct Args {
    /// Points along a side [default: 1024]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(2..=65_536))]
    size: Option<usize>,
    /// Time steps [default: 200]
    #[arg(long)]
    steps: Option<usize>,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { size, steps, common } = Args::parse();
    let (n, steps) = (common.size(size, 1024, 128), common.size(steps, 200, 50));
    let start: Vec<f32> = (0..n * n).map(|at| if at < n { 100.0 } else { 20.0 }).collect();

    let rt = Runtime::new()?;
    let plates = [rt.register(start.clone()), rt.temporary(n * n)];
    let seconds = common::time(&rt, || common.submit(&rt, diffuse::task(n, steps, &plates[0], &plates[1])).map(drop))?;

    let (mut even, mut odd) = (start, vec![0.0; n * n]);
    let direct = common::time_direct(|| diffuse(n, steps, &mut even, &mut odd));
    common::report(&rt, &format!("{n} x {n} points, {steps} steps"), seconds, direct);
    common::check(*plates[steps % 2].read()? == [even, odd][steps % 2], "a temperature differs from the direct call's")
}
