//! Data: the containers, the handles to them, and which memory holds each region.

pub(crate) mod coherence;
mod csr;
mod foreign;
mod guard;
mod handle;
mod kinds;
mod matrix;
mod matrix_view;
mod memo;
pub(crate) mod region;
mod register;
pub(crate) mod root;

pub use csr::{Csr, CsrRef};
pub use guard::{ReadGuard, WriteGuard};
pub use handle::{CsrHandle, Handle, MatrixHandle, Tiles, VariableHandle, VectorHandle};
pub(crate) use handle::{Owner, pieces};
pub use kinds::{Kind, KindMut, Variable};
pub use matrix::Matrix;
pub use matrix_view::{MatrixMut, MatrixRef};
pub use register::Register;
pub(crate) use register::{Registered, register};
