//! Dense and sparse linear algebra codelets for the starpu crate.
