//! Finds and calls NVRTC for the `starpu` crate.
//!
//! The attributes use it during `cargo build`, and the runtime uses it for kernels that the build could not compile.

mod compile;
mod find;
pub mod store;

pub use compile::{Compiled, Nvrtc};
pub use find::{find, find_for_build};

/// The oldest architecture that NVRTC 13 takes. Drivers compile its PTX for newer ones.
pub const PORTABLE: &str = "compute_75";
