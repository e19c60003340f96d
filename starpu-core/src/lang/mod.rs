//! What the body of a codelet names. Each item is plain Rust, which gives the direct call its meaning.

mod loops;
mod plain;
mod scalar;
pub mod witness;

pub use loops::{Axis, Parallel, Space, groups, groups_unchecked, lanes, parallel, parallel_unchecked};
pub use plain::Plain;
pub use scalar::{Real, Scalar, ScalarKind};
