//! Scheduling: where a task runs, and in which order ready tasks start.
//!
//! `place` decides at submission where that is easy. The CPU's workers then share their tasks by stealing (`queues`).
//! Other tasks go to the `scheduler`, where a `planner` asks a policy once they are ready. Policies see a `machine`,
//! whose predictions come from `timings`.

mod cores;
mod lookahead;
mod machine;
mod place;
mod planner;
mod policies;
pub(crate) mod queues;
pub(crate) mod ranked;
mod scheduler;
pub(crate) mod signal;
mod site;
mod sleep;
mod store;
mod timings;

pub use machine::{Job, Machine};
pub(crate) use place::{Place, Placement};
pub(crate) use planner::Planner;
pub use policies::{NAMES, Policy, named};
pub(crate) use scheduler::Scheduler;
pub use site::Link;
pub(crate) use site::Site;
pub use store::Timing;
pub(crate) use timings::Demand;
