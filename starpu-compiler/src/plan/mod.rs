//! Prepares checked IR for the printers.

pub mod cost;
pub mod kernels;
pub mod split;
pub mod tidy;
