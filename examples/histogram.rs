//! Counts bytes: a scattered accumulation in a loop, and a reduction across tasks.

mod common;

use clap::Parser;
use starpu::prelude::*;

#[codelet(reduce(counts = sum))]
fn count(bytes: &[u8], counts: &mut [u32]) {
    for i in parallel(0..bytes.len()) {
        counts[bytes[i] as usize] += 1;
    }
}

/// Counts how often each byte occurs in random data.
#[derive(Parser)]
struct Args {
    /// The number of bytes [default: 100000000]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=u64::from(u32::MAX)))]
    size: Option<usize>,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { size, common } = Args::parse();
    let (n, mut rng) = (common.size(size, 100_000_000, 1_000_000), fastrand::Rng::with_seed(1));
    let (bytes, mut wanted): (Vec<_>, _) = ((0..n).map(|_| rng.u8(..128) + rng.u8(..=128)).collect(), [0; 256]);
    let direct = common::time_direct(|| count(&bytes, &mut wanted));

    let rt = Runtime::new()?;
    let (parts, counts) = (rt.register(bytes).split(4), rt.temporary(256));
    let seconds = common::best_of(3, &rt, || {
        counts.discard();
        parts.iter().try_for_each(|part| common.submit(&rt, count::task(part, &counts)).map(drop))
    })?;
    let counts = counts.read()?;
    let bars: Vec<u32> = counts.chunks(16).map(|bins| bins.iter().sum()).collect();
    for (k, bar) in bars.iter().enumerate() {
        println!("{:3}.. {}", 16 * k, "#".repeat(400 * *bar as usize / n.max(1)));
    }
    common::report(&rt, &format!("{n} bytes"), seconds, direct);
    common::check(*counts == wanted, "a count differs from the direct call's")
}
