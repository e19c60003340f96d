//! The CPU workers, and the parallel loops that they share.

pub mod atomic;
mod isa;
mod loops;
mod nest;
mod worker;

pub use isa::Isa;
pub(crate) use loops::{Loops, with_runtime};
pub use loops::{available_workers, for_each_chunk};
pub(crate) use nest::total;
pub use nest::{Nest, Row};
pub(crate) use worker::{Counters, run_worker};
