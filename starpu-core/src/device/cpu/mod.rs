//! The CPU workers, and the parallel loops that they share.

pub mod atomic;
mod copies;
mod isa;
mod lanes;
mod loops;
mod nest;
mod turn;
mod worker;

pub use copies::{Copies, Lent};
pub use isa::Isa;
pub use lanes::{Body, IN_LANES, Lanes, Mask, Vector, sweep};
pub(crate) use loops::{Loops, enrol, helped, with_runtime};
pub use loops::{available_workers, for_each_chunk};
pub(crate) use nest::total;
pub use nest::{Aligned, Nest, Rows};
pub use turn::turn;
pub(crate) use worker::{Counters, SEARCH, run_worker};
