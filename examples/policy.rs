//! A scheduling policy of one's own, tried in simulation beside the built-in ones.

#[path = "common/graphs.rs"]
mod graphs;

use starpu::policy::{Job, Machine, Policy, named};

/// Each worker takes the job with the longest chain behind it, of those that it runs at a tenth of the best speed or better.
#[derive(Default)]
struct Choosy(Vec<Job>);

impl Policy for Choosy {
    fn push(&mut self, job: Job, _: &Machine) {
        self.0.push(job);
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        let suits = |job: Job| {
            let mut times = (0..machine.workers()).filter_map(|other| machine.time(job, other));
            machine.time(job, worker).is_some_and(|own| times.all(|other| own <= 10.0 * other))
        };
        let chain = |&at: &usize| machine.critical_path(self.0[at]);
        let best = (0..self.0.len()).filter(|&at| suits(self.0[at])).max_by(|a, b| chain(a).total_cmp(&chain(b)))?;
        Some(self.0.swap_remove(best))
    }
}

fn main() -> starpu::Result<()> {
    // For real tasks: `Runtime::builder().policy(Choosy::default())`.
    let (platform, graph) = (graphs::mirage(9, 3), graphs::cholesky(16).graph(false));
    for (name, policy) in
        [("choosy", Box::new(Choosy::default()) as _), ("eager", named("eager")?), ("lookahead", named("lookahead")?)]
    {
        let outcome = platform.run(&graph, policy as Box<dyn Policy>)?;
        println!(
            "{name:<10} {:6.0} ms, with {:?} tasks on the CPU and on each GPU",
            outcome.seconds * 1e3,
            outcome.tasks
        );
    }
    Ok(())
}
