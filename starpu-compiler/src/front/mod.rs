//! The front end: from a `syn` tree to a typed tree (`hir`) with every name resolved.
//!
//! Whatever is outside the language is refused here, on the user's own tokens. Mutability and lifetimes are left to
//! rustc, which checks the function as written.

mod calls;
mod control;
mod exprs;
pub mod hir;
mod infer;
pub mod items;
mod macros;
pub mod methods;
pub mod names;
pub mod paths;
mod patterns;
pub mod types;
pub mod witness;
