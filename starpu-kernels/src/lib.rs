//! Linear algebra for the `starpu` crate, which re-exports this as `starpu::kernels`.
//!
//! Each kernel is a codelet: submit it with `name::task(..)`, call it from another codelet, or call it directly. Shapes
//! that do not fit fail a task, and make a direct call panic. Each target sums in its own order, so results agree to
//! rounding, and not bit for bit.

// With no device, only the hand-written versions are left.
#![cfg_attr(not(feature = "cuda"), allow(dead_code, unused_imports))]

// Generated code names `::starpu`, and that crate depends on this one.
extern crate self as starpu;

#[cfg(feature = "cuda")]
mod cublas;
mod product;
mod share;
mod sparse;
mod tiling;
mod triangular;
mod vectors;

pub use product::{Op, gemm, gemv};
pub use sparse::{read_matrix_market, spmv};
use starpu_core::*;
use starpu_macros::link as __link;
pub use tiling::{Batch, Format, Tiling, from_tiles, gemm_batch, to_tiles};
pub use triangular::{Side, potrf, syrk, trsm};
pub use vectors::{axpy, dot, nrm2, scal};
