//! What a hand-written device version receives: `#[codelet(cuda = path)]` or `#[codelet(opencl = path)]`.
//!
//! The function takes a [`Cuda`] or an [`OpenCl`], then the codelet's parameters, with a [`DeviceData`] for each data
//! parameter, and returns `Result<()>`. It enqueues work on the task's stream or queue, and need not wait for it.
//! If it returns [`decline`], the compiled body runs instead.
//!
//! It is `unsafe`, and its author promises that the work touches only those arguments, writes only the `&mut` ones,
//! and stays in bounds and ends whatever they hold: it may start on the output of a task that turns out to fail.

use std::marker::PhantomData;

#[cfg(feature = "cuda")]
pub use cudarc;
#[cfg(feature = "cuda")]
use cudarc::cublas::sys::cublasHandle_t;
#[cfg(feature = "cuda")]
use cudarc::driver::sys::{CUdeviceptr, CUstream};
#[cfg(feature = "opencl")]
pub use opencl3;
#[cfg(feature = "opencl")]
use opencl3::command_queue::CommandQueue;
#[cfg(feature = "opencl")]
use opencl3::context::Context;
#[cfg(feature = "opencl")]
use opencl3::types::cl_mem;

use super::backend::Stream;
use crate::task::View;
use crate::{Csr, Error, ErrorKind, Kind, Matrix, Result};

/// The error that has the compiled body run in place of a hand-written version, which must have enqueued nothing.
pub fn decline() -> Error {
    Error::new(ErrorKind::Declined, "the hand-written version declined")
}

/// The CUDA device of a task. Its context is current.
#[cfg(feature = "cuda")]
pub struct Cuda<'a> {
    pub(super) backend: &'a super::cuda::Cuda,
    pub(super) stream: Stream,
}

#[cfg(feature = "cuda")]
impl Cuda<'_> {
    /// The task's stream.
    pub fn stream(&self) -> CUstream {
        self.backend.stream(self.stream)
    }

    /// A cuBLAS handle that is bound to the task's stream.
    ///
    /// # Errors
    /// [`decline`] if cuBLAS is not installed or cannot start, so that `?` falls back to the compiled body.
    pub fn cublas(&self) -> Result<cublasHandle_t> {
        self.backend.cublas(self.stream).ok_or_else(decline)
    }
}

/// The OpenCL device of a task.
#[cfg(feature = "opencl")]
pub struct OpenCl<'a> {
    pub(super) backend: &'a super::opencl::OpenCl,
    pub(super) stream: Stream,
}

#[cfg(feature = "opencl")]
impl OpenCl<'_> {
    /// The task's queue, which runs in order.
    pub fn queue(&self) -> &CommandQueue {
        &self.backend.queues[self.stream]
    }

    /// The device's context.
    pub fn context(&self) -> &Context {
        &self.backend.context
    }
}

/// An argument in device memory: `DeviceData<[T]>`, `DeviceData<Matrix<T>>`, `DeviceData<Csr<T>>` or
/// `DeviceData<Variable<T>>`. For a CSR, the methods common to all kinds describe its values.
pub struct DeviceData<'a, K: ?Sized> {
    views: &'a [View],
    kind: PhantomData<K>,
}

impl<'a, K: Kind + ?Sized> DeviceData<'a, K> {
    /// Takes the kind's views off the front of `views`.
    #[doc(hidden)]
    pub fn take(views: &mut &'a [View]) -> Self {
        Self { views: views.split_off(..K::PARTS).expect("a view for each part"), kind: PhantomData }
    }

    fn view(&self) -> &View {
        &self.views[K::PARTS - 1]
    }

    /// On CUDA, the address of the first element.
    #[cfg(feature = "cuda")]
    pub fn address(&self) -> CUdeviceptr {
        (self.view().base.addr() + self.view().offset) as CUdeviceptr
    }

    /// On OpenCL, the buffer. It is null if the argument is empty.
    #[cfg(feature = "opencl")]
    pub fn buffer(&self) -> cl_mem {
        self.view().base.cast()
    }

    /// On OpenCL, the elements in the buffer before the first.
    pub fn offset(&self) -> usize {
        self.view().offset / size_of::<K::Element>().max(1)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view().rows * self.view().cols
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: Send + Sync + 'static> DeviceData<'_, Matrix<T>> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.view().rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.view().cols
    }

    /// The distance between the starts of two columns, on this device.
    pub fn ld(&self) -> usize {
        self.view().ld
    }
}

impl<'a, T: Send + Sync + 'static> DeviceData<'a, Csr<T>> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.views[0].rows - 1
    }

    /// The number of columns.
    #[expect(clippy::misnamed_getters, reason = "the view's own `cols` is 1")]
    pub fn cols(&self) -> usize {
        self.views[1].tag
    }

    /// The row pointers. Subtract [`first_entry`](Self::first_entry) to index the columns and the values.
    pub fn row_ptr(&self) -> DeviceData<'a, [u32]> {
        DeviceData::take(&mut &self.views[..1])
    }

    /// The first row pointer, which is not 0 in a block of rows.
    pub fn first_entry(&self) -> usize {
        self.views[2].tag
    }

    /// The column of each entry.
    pub fn columns(&self) -> DeviceData<'a, [u32]> {
        DeviceData::take(&mut &self.views[1..])
    }
}
