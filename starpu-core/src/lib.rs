//! The task runtime of the `starpu` crate. Depend on that one: it re-exports what programs need from here.
//!
//! Work flows one way: `task` infers dependencies, `sched` places and orders, `data` moves, and `device` runs.

// What only a back end uses stays, and is not linked.
#![cfg_attr(not(all(feature = "cuda", feature = "opencl")), allow(unused))]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("starpu needs a 64-bit target, since `usize` has 64 bits on every device");

mod config;
mod data;
mod device;
mod error;
pub mod extend;
mod lang;
mod runtime;
mod sched;
mod scope;
pub mod simulation;
mod stats;
mod sync;
mod target;
mod task;
mod trace;

pub use config::Builder;
pub use data::{
    Csr, CsrHandle, CsrRef, Handle, Kind, KindMut, Matrix, MatrixHandle, MatrixMut, MatrixRef, ReadGuard, Register,
    Tiles, Variable, VariableHandle, VectorHandle, WriteGuard,
};
pub use device::cpu::{Isa, available_workers, for_each_chunk};
pub use device::{DeviceInfo, native};
pub use error::{Error, ErrorKind, Result};
pub use lang::{
    Axis, Parallel, Plain, Real, Scalar, ScalarKind, Space, groups, groups_unchecked, lanes, parallel,
    parallel_unchecked,
};
pub use num_complex::Complex;
pub use runtime::Runtime;
pub use scope::Scope;
pub use stats::Stats;
pub use target::Target;
pub use task::{Arguments, Codelet, Mut, Outcome, Task, TaskId};

pub use trace::Record;

/// Scheduling policies, and what they know.
pub mod policy {
    pub use crate::sched::{Job, Link, Machine, NAMES, Policy, Timing, named};
}

/// What generated code calls. It is not part of the interface, and changes with the compiler.
#[doc(hidden)]
pub mod __private {
    pub use std::mem::MaybeUninit;

    pub use crate::device::cpu::{
        Aligned, Body, Copies, IN_LANES, Lanes, Lent, Mask, Nest, Rows, Vector, atomic, sweep, turn,
    };
    pub use crate::device::{DeviceCode, Kernel, KernelArg, Launcher, Needs, Program, Shape, Tuning};
    pub use crate::lang::witness::*;
    pub use crate::task::{
        Estimate, Max, Min, Mode, Model, Pack, Param, Product, Reducer, Slot, Sum, View, fault, is_nonnegative,
        shape_of,
    };
    pub use crate::{__absent as absent, Isa, Result};
}
