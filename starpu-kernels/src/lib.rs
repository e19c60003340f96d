//! Linear algebra for the `starpu` crate, which re-exports this as `starpu::kernels`.
//!
//! Each kernel is a codelet: submit it with `name::task(..)`, call it from another codelet, or call it directly.

// Generated code names `::starpu`, and that crate depends on this one.
extern crate self as starpu;

mod matrix_market;
mod product;

pub use matrix_market::read_matrix_market;
pub use product::{Op, gemm};

use starpu_core::*;
use starpu_macros::link as __link;
