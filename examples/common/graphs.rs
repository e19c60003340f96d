//! Inria's Mirage machine, with the figures that StarPU 1.4 ships for it, and task graphs to simulate on it.

#![allow(dead_code, reason = "each program uses its own part")]

#[path = "cholesky.rs"]
mod cholesky;

use cholesky::Step;
use starpu::policy::Link;
use starpu::simulation::{Accelerator, Graph, Kernel, Platform};

/// The bytes in a tile of 960 x 960 in `f32`.
pub const TILE: usize = 960 * 960 * 4;
const CUBE: f64 = 960.0 * 960.0 * 960.0;

const POTRF: Kernel = Kernel { name: "potrf", operations: CUBE / 3.0, on_cpu: 18.85e-3, on_device: 5.47e-3 };
const TRSM: Kernel = Kernel { name: "trsm", operations: CUBE, on_cpu: 45.65e-3, on_device: 6.41e-3 };
const SYRK: Kernel = Kernel { name: "syrk", operations: CUBE, on_cpu: 43.89e-3, on_device: 1.41e-3 };
const GEMM: Kernel = Kernel { name: "gemm", operations: 2.0 * CUBE, on_cpu: 87.78e-3, on_device: 2.82e-3 };
const KERNELS: [Kernel; 4] = [POTRF, TRSM, SYRK, GEMM];

/// Mirage has 9 CPU workers and 3 GPUs.
pub fn mirage(cpus: usize, gpus: usize) -> Platform {
    Platform::new(cpus, vec![Accelerator::new(5_600_000_000, Link { latency: 10e-6, bandwidth: 6e9 }); gpus])
}

/// Tasks on numbered tiles: the kernel, what it reads, what it updates, and its priority.
pub struct Tasks {
    pub tiles: usize,
    list: Vec<(Kernel, Vec<usize>, usize, i32)>,
}

impl Tasks {
    pub fn graph(&self, with_priorities: bool) -> Graph {
        let mut graph = Graph::default();
        let tiles: Vec<_> = (0..self.tiles).map(|_| graph.data(TILE)).collect();
        for (kernel, reads, updated, priority) in &self.list {
            let reads: Vec<_> = reads.iter().map(|&tile| tiles[tile]).collect();
            graph.submit(*kernel, &reads, &[tiles[*updated]], if with_priorities { *priority } else { 0 });
        }
        graph
    }

    /// For each task, the longest chain that starts with it, on a GPU.
    fn chains(&self) -> Vec<f64> {
        // Backwards, for each tile: the chain of its next writer, and the longest of its readers before that.
        let (mut next, mut chains) = (vec![(0.0f64, 0.0f64); self.tiles], Vec::new());
        for (kernel, reads, updated, _) in self.list.iter().rev() {
            let chain = kernel.on_device
                + reads.iter().map(|&tile| next[tile].0).fold(next[*updated].0.max(next[*updated].1), f64::max);
            reads.iter().for_each(|&tile| next[tile].1 = next[tile].1.max(chain));
            next[*updated] = (chain, 0.0);
            chains.push(chain);
        }
        chains.into_iter().rev().collect()
    }

    /// The best priorities that a user could work out: the lengths of those chains.
    fn by_critical_path(mut self) -> Self {
        self.chains().into_iter().zip(&mut self.list).for_each(|(chain, task)| task.3 = (chain * 1e4) as i32);
        self
    }

    /// The longer of the critical path and the best split of the work, where a task can be cut anywhere.
    pub fn bound(&self, platform: &Platform) -> f64 {
        // At any price for a CPU's second, the work costs at least this much. The greatest is at one of the kernels' ratios.
        let at_price = |price: f64| {
            let work: f64 = self.list.iter().map(|task| task.0.on_device.min(price * task.0.on_cpu)).sum();
            work / (platform.devices.len() as f64 + price * platform.cpus as f64)
        };
        self.chains()
            .into_iter()
            .chain(KERNELS.map(|kernel| at_price(kernel.on_device / kernel.on_cpu)))
            .fold(0.0, f64::max)
    }
}

pub fn cholesky(side: usize) -> Tasks {
    let (mut list, at) = (Vec::new(), |i: usize, j: usize| i * (i + 1) / 2 + j);
    let listed = cholesky::each_step(side, |step, priority| {
        list.push(match step {
            Step::Potrf(k) => (POTRF, vec![], at(k, k), priority),
            Step::Trsm(k, i) => (TRSM, vec![at(k, k)], at(i, k), priority),
            Step::Syrk(k, i) => (SYRK, vec![at(i, k)], at(i, i), priority),
            Step::Gemm(k, i, j) => (GEMM, vec![at(i, k), at(j, k)], at(i, j), priority),
        });
        Ok(())
    });
    listed.map(|()| Tasks { tiles: at(side, 0), list }).expect("listing cannot fail")
}

pub fn product(side: usize) -> Tasks {
    let at = |matrix: usize, i: usize, j: usize| (matrix * side + i) * side + j;
    let list = starpu::parallel((0..side, 0..side, 0..side))
        .map(|(k, j, i)| (GEMM, vec![at(0, i, k), at(1, k, j)], at(2, i, j), 0));
    Tasks { tiles: 3 * side * side, list: list.collect() }.by_critical_path()
}

/// Each step makes a row of tiles from each tile and its two neighbours in the row before.
pub fn stencil(width: usize, steps: usize) -> Tasks {
    let near = |i: usize, step: usize| (i.saturating_sub(1)..width.min(i + 2)).map(|i| step % 2 * width + i).collect();
    let list =
        starpu::parallel((0..width, 0..steps)).map(|(i, step)| (TRSM, near(i, step), (step + 1) % 2 * width + i, 0));
    Tasks { tiles: 2 * width, list: list.collect() }.by_critical_path()
}

pub fn random(tiles: usize, tasks: usize, seed: u64) -> Tasks {
    let mut rng = fastrand::Rng::with_seed(seed);
    let task =
        |_| (KERNELS[rng.usize(..4)], (0..rng.usize(..3)).map(|_| rng.usize(..tiles)).collect(), rng.usize(..tiles), 0);
    Tasks { tiles, list: (0..tasks).map(task).collect() }.by_critical_path()
}
