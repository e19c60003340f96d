//! The codelet and device attributes of the starpu crate.
