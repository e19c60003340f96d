//! Scheduling: where a task runs, and in which order ready tasks start.

mod cores;
mod place;
pub(crate) mod queues;
pub(crate) mod ranked;
pub(crate) mod signal;
mod sleep;

pub(crate) use place::Place;
