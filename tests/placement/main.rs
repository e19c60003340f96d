//! Policies, timings and simulation.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/common/graphs.rs"]
mod graphs;

mod policies;
mod simulation;
mod timings;

use starpu::prelude::*;

#[codelet(model = "busy work")]
fn churn(rounds: u32, x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        x[i] = (0..rounds).fold(x[i], |value, _| (value ^ value >> 13).wrapping_mul(0x9e37_79b9));
    }
}
