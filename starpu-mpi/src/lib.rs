//! Runs the tasks of the `starpu` crate on several machines, over MPI.
//!
//! Every rank runs the same program, and submits the same tasks to a [`World`]. Each piece of data has an owner. A task
//! runs on the rank that owns what it writes, and what it reads is sent there.
//!
//! ```
//! use starpu::prelude::*;
//! use starpu_mpi::World;
//!
//! #[codelet]
//! fn add(x: &[f64], y: &mut [f64]) {
//!     for i in parallel(0..y.len()) {
//!         y[i] += x[i];
//!     }
//! }
//!
//! let world = World::new()?;
//! let x = world.vector(0, 1000, |i| i as f64);
//! let y = world.vector(world.size() - 1, 1000, |_| 1.0);
//! world.submit(add::task(&x, &y))?; // the last rank runs it, once rank 0 has sent it x
//! assert_eq!(y.read()?[999], 1000.0); // every rank gets the result
//! # Ok::<(), starpu::Error>(())
//! ```

mod cache;
mod data;
mod directory;
mod matrix;
mod message;
mod post;
mod wire;
mod world;

pub use data::Distributed;
pub use matrix::BlockCyclic;
pub use world::{Traffic, World};
