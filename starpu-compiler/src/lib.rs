//! The codelet compiler of the starpu crate.
