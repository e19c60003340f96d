#![doc = include_str!("../README.md")]

pub use starpu_core::{
    Arguments, Axis, Builder, Codelet, Complex, Csr, CsrHandle, CsrRef, DeviceInfo, Error, ErrorKind, Handle, Isa,
    Kind, KindMut, Matrix, MatrixHandle, MatrixMut, MatrixRef, Mut, Outcome, Parallel, Plain, ReadGuard, Real, Record,
    Register, Result, Runtime, Scalar, ScalarKind, Scope, Space, Stats, Target, Task, TaskId, Tiles, Variable,
    VariableHandle, VectorHandle, WriteGuard, available_workers, extend, for_each_chunk, groups, groups_unchecked,
    lanes, native, parallel, parallel_unchecked, policy, simulation,
};
pub use starpu_kernels as kernels;
pub use starpu_macros::{codelet, device};

/// All that an ordinary program needs.
pub mod prelude {
    pub use crate::kernels::Op;
    pub use crate::{
        Complex, Csr, CsrHandle, CsrRef, Handle, Matrix, MatrixHandle, MatrixMut, MatrixRef, Mut, Real, Runtime,
        Scalar, Target, Task, TaskId, VariableHandle, VectorHandle, codelet, device, groups, groups_unchecked, lanes,
        parallel, parallel_unchecked,
    };
}

/// The NVRTC library that compiled the CUDA kernels during the build, if the build found one.
pub const BUILD_NVRTC: Option<&str> = match env!("STARPU_NVRTC_LIBRARY") {
    path if path.is_empty() => None,
    path => Some(path),
};

#[doc(hidden)]
pub use starpu_core::__private;
#[doc(hidden)]
pub use starpu_macros::link as __link;

/// Runs the code in the manual as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/language.md")]
    struct Language;
    #[doc = include_str!("../docs/runtime.md")]
    struct Runtime;
    #[doc = include_str!("../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../docs/tutorial.md")]
    struct Tutorial;
}
