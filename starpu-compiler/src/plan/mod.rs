//! Prepares checked IR for the printers.

pub mod cost;
pub mod kernels;
pub mod lanes;
pub mod scatter;
mod shortcuts;
pub mod split;
pub mod tidy;
