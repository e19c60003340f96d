//! Proves that checks pass and that parallel iterations do not race.
//!
//! Integers become polynomials over unknowns (`values`). Wrapping arithmetic agrees with them modulo 2^width, so a
//! polynomial that is shown to lie in its type's range *is* the value. The `solver` shows a polynomial to be 0 or more
//! by eliminating unknowns, innermost first. If only launch-time values remain, that is a condition for the launch.
//!
//! `survey` walks the code and reaches a verdict on each check and each write, with `races` for the pairs of
//! accesses. `apply` then gives each parallel loop a fast version and, if that has conditions, one to fall back on.

mod apply;
#[cfg(test)]
mod brute_force;
mod poly;
mod races;
mod reductions;
mod report;
mod solver;
mod survey;
mod values;
mod writes;

use crate::error::Result;
use crate::ir::{Block, Expr, Tables};

pub struct Proved {
    /// How each write and each check was classified.
    pub report: String,
    /// Views that are overwritten wholly, each under a condition.
    pub overwrites: Vec<(usize, Expr)>,
}

pub fn prove(tables: &mut Tables, body: &mut Block) -> Result<Proved> {
    let mut notes = Vec::new();
    reductions::find(tables, body, &mut notes)?;
    let findings = survey::run(tables, body)?;
    let overwrites = apply::overwrites(tables, body, &findings);
    let report = report::report(tables, body, &findings, notes);
    apply::run(tables, body, &findings);
    Ok(Proved { report, overwrites })
}
