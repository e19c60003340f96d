//! Gravity between all pairs of bodies: a generic codelet, and two tasks a step.

mod common;

use clap::Parser;
use starpu::prelude::*;

/// Each body is its position, then its mass.
#[codelet]
fn accelerate<T: Real>(dt: T, bodies: &[[T; 4]], velocities: &mut [[T; 3]]) {
    let softening = T::from_f64(1e-4);
    for i in parallel(0..bodies.len()) {
        let [x, y, z, _] = bodies[i];
        let mut pull = [T::ZERO; 3];
        for &[ox, oy, oz, mass] in bodies {
            let (dx, dy, dz) = (ox - x, oy - y, oz - z);
            let squared = dx * dx + dy * dy + dz * dz + softening;
            let strength = mass / (squared * squared.sqrt());
            pull = [pull[0] + dx * strength, pull[1] + dy * strength, pull[2] + dz * strength];
        }
        for axis in 0..3 {
            velocities[i][axis] += dt * pull[axis];
        }
    }
}

#[codelet]
fn drift<T: Real>(dt: T, velocities: &[[T; 3]], bodies: &mut [[T; 4]]) {
    for (i, axis) in parallel((0..bodies.len(), 0..3)) {
        bodies[i][axis] += dt * velocities[i][axis];
    }
}

/// Simulates a cloud of bodies under gravity.
#[derive(Parser)]
struct Args {
    /// The number of bodies [default: 8192]
    #[arg(long)]
    size: Option<usize>,
    /// Time steps.
    #[arg(long, default_value_t = 10)]
    steps: usize,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { size, steps, common } = Args::parse();
    let (n, dt, mut rng) = (common.size(size, 8192, 512), 1e-3f32, fastrand::Rng::with_seed(1));
    let mut wanted: Vec<_> = (0..n).map(|_| [rng.f32(), rng.f32(), rng.f32(), 1.0 / n as f32]).collect();

    let rt = Runtime::new()?;
    let (bodies, velocities) = (rt.register(wanted.clone()), rt.temporary(n));
    let seconds = common::time(&rt, || {
        for _ in 0..steps {
            common.submit(&rt, accelerate::task(dt, &bodies, &velocities))?;
            common.submit(&rt, drift::task(dt, &velocities, &bodies))?;
        }
        Ok(())
    })?;

    let mut velocities = vec![[0.0; 3]; n];
    let direct = common::time_direct(|| {
        for _ in indicatif::ProgressIterator::progress_with(0..steps, common::progress(steps)) {
            accelerate(dt, &wanted, &mut velocities);
            drift(dt, &velocities, &mut wanted);
        }
    });
    common::report(&rt, &format!("{n} bodies, {steps} steps"), seconds, direct);
    common::check(bodies.into_inner()? == wanted, "a position differs from the direct call's")
}
