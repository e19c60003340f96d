//! The codelet compiler of the `starpu` crate. It is pure: tokens in, tokens out.
//!
//! | Step | Module | Result |
//! |---|---|---|
//! | resolve names and infer types | `front` | a typed tree |
//! | inline and take apart | `lower` | the IR, in `ir` |
//! | bounds and races | `prove` | fewer checks, and versions of each parallel loop |
//! | cost, kernels and host code | `plan` | IR that is ready to print |
//! | print | `back` | Rust and C |
//! | wrap up | `expand` | what the attributes expand to |

mod back;
mod compile;
mod error;
mod expand;
mod front;
mod ir;
mod limits;
mod lower;
mod plan;
mod prim;
mod prove;

pub use expand::{Emitted, Images, Toolkit, codelet, device, emit, link};
