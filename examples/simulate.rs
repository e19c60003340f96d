//! The real policies, in simulated time.

mod common;
#[path = "common/graphs.rs"]
mod graphs;

use clap::Parser;
use graphs::{Tasks, mirage};
use starpu::policy::{NAMES, named};
use starpu::simulation::Platform;

/// Simulates a tiled Cholesky factorization on 9 cores and 3 GPUs, and prints each policy's time over the lower bound.
#[derive(Parser)]
struct Args {
    /// Fail unless the default policy is within 1.35 of the bound at 16 tiles and 1.10 at 32, and never behind dmdas.
    #[arg(long)]
    check: bool,
    /// Also set the default policy against dmdas on other graphs and platforms.
    #[arg(long)]
    more: bool,
    /// Leave out the larger sizes.
    #[arg(long, conflicts_with = "check")]
    quick: bool,
}

/// The default policy gets no priorities, and the others do.
fn seconds(platform: &Platform, tasks: &Tasks, policy: &str) -> starpu::Result<f64> {
    Ok(platform.run(&tasks.graph(policy != NAMES[0]), named(policy)?)?.seconds)
}

fn row(title: &str, precision: usize, cells: &[f64]) {
    println!("| {title:<14} |{}", cells.iter().map(|cell| format!(" {cell:>8.precision$} |")).collect::<String>());
}

fn more() -> starpu::Result<()> {
    println!(
        "\nThe default policy's time over that of dmdas:\n\n|                |   Mirage |  64 + 8  | 30% noise | 1/4 memory |\n|---|---:|---:|---:|---:|"
    );
    let mut graphs = vec![
        ("cholesky".to_owned(), graphs::cholesky(24)),
        ("gemm".to_owned(), graphs::product(12)),
        ("stencil".to_owned(), graphs::stencil(64, 30)),
    ];
    graphs.extend([50, 200, 800].map(|tiles| (format!("random, {tiles}"), graphs::random(tiles, 2000, 1))));
    for (name, tasks) in graphs {
        let mut platforms = [mirage(9, 3), mirage(64, 8), mirage(9, 3), mirage(9, 3)];
        platforms[2].noise = 0.3;
        platforms[3].devices.iter_mut().for_each(|device| device.memory = tasks.tiles * graphs::TILE / 4);
        let ratio = |platform| Ok(seconds(platform, &tasks, NAMES[0])? / seconds(platform, &tasks, "dmdas")?);
        row(&name, 3, &platforms.iter().map(ratio).collect::<starpu::Result<Vec<_>>>()?);
    }
    Ok(())
}

fn main() -> starpu::Result<()> {
    let (args, platform) = (Args::parse(), mirage(9, 3));
    let sides = &[8, 16, 24, 32][..if args.quick { 2 } else { 4 }];
    let graphs: Vec<_> = sides.iter().map(|&side| graphs::cholesky(side)).collect();
    row("tiles a side", 0, &sides.iter().map(|&side| side as f64).collect::<Vec<_>>());
    println!("|---|{}", "---:|".repeat(sides.len()));
    row("bound, ms", 0, &graphs.iter().map(|tasks| 1e3 * tasks.bound(&platform)).collect::<Vec<_>>());
    let mut table = Vec::new();
    for policy in NAMES {
        let ratios = graphs.iter().map(|tasks| Ok(seconds(&platform, tasks, policy)? / tasks.bound(&platform)));
        table.push(ratios.collect::<starpu::Result<Vec<_>>>()?);
        row(policy, 3, &table[table.len() - 1]);
    }
    if args.more {
        more()?;
    }
    let (default, dmdas) = (&table[0], &table[NAMES.len() - 1]);
    let is_good =
        || default[1] <= 1.35 && default[3] <= 1.10 && default.iter().zip(dmdas).all(|(ours, theirs)| ours <= theirs);
    common::check(!args.check || is_good(), "the default policy misses its targets")
}
