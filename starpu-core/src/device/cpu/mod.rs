//! The CPU workers, and the parallel loops that they share.

pub mod atomic;
mod copies;
mod isa;
pub mod lanewise;
mod loops;
mod nest;
mod worker;

pub use copies::Copies;
pub use isa::Isa;
pub(crate) use loops::{Loops, enrol, helped, with_runtime};
pub use loops::{available_workers, for_each_chunk};
pub(crate) use nest::total;
pub use nest::{Aligned, Nest, Row, sweep};
pub(crate) use worker::{Counters, SEARCH, run_worker};
