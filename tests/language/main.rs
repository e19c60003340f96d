//! The codelet language, on every target against the direct call.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "kernels are written this way")]
#![allow(clippy::chunks_exact_to_as_chunks, reason = "codelets have no `as_chunks`")]

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod checks;
mod control;
mod faults;
mod groups;
mod idioms;
mod lanes;
mod numbers;
mod options;
mod parallel;
mod sharing;
