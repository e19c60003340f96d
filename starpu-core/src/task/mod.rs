//! Tasks: what they are, which must wait for which, and how they end.
//!
//! A task goes `submit` -> `graph` (dependencies) -> `dispatch` (ready, run, finished). Guards, joins and the freeing
//! of memory are nodes of the same graph, so everything takes effect in submission order.

mod builder;
mod closure;
mod codelet;
pub(crate) mod commute;
mod dispatch;
mod edges;
pub(crate) mod failure;
pub(crate) mod graph;
pub(crate) mod history;
pub(crate) mod lease;
pub(crate) mod node;
mod private;
mod submit;
pub(crate) mod throttle;
mod values;
pub(crate) mod wait;

pub(crate) use builder::Request;
pub use builder::{Task, TaskId};
pub use closure::{Arguments, Mut, Outcome};
pub(crate) use codelet::{Access, CpuBody};
pub use codelet::{Codelet, Estimate, Mode, Model, Param, View, fault, is_nonnegative, shape_of};
pub use private::{Max, Min, Product, Reducer, Sum};
pub use values::{Pack, Slot};
