//! Says how each check and each write was classified.

use super::apply::needs;
use super::reductions::Notes;
use super::survey::Findings;
use super::writes::Write;
use crate::ir::*;

/// `notes` are those on variables, which were classified earlier.
pub fn report(tables: &Tables, body: &Block, findings: &Findings, mut notes: Notes) -> String {
    collect(tables, body, findings, false, &mut notes);
    notes.sort_by_key(|(at, _)| (at.file, at.line));
    let mut lines: Vec<_> =
        notes.iter().map(|(at, note)| format!("{}:{}: {note}\n", tables.files[at.file], at.line)).collect();
    lines.dedup();
    lines.concat()
}

fn collect(tables: &Tables, block: &Block, findings: &Findings, in_loop: bool, notes: &mut Notes) {
    for stmt in block {
        notes.extend(describe(tables, stmt, findings, in_loop).map(|note| (stmt.at, note)));
        let in_loop = in_loop || matches!(stmt.kind, Kind::Parallel(_));
        stmt.kind.blocks().for_each(|inner| collect(tables, inner, findings, in_loop, notes));
    }
}

fn describe(tables: &Tables, stmt: &Stmt, findings: &Findings, in_loop: bool) -> Option<String> {
    let name = |value: &Expr| {
        value.as_var().map(|var| tables.vars[var].name.clone()).filter(|name| !name.is_empty()).unwrap_or("(..)".into())
    };
    match &stmt.kind {
        Kind::Parallel(_) if !in_loop => {
            let conditions = findings.solver.describe(&needs(stmt, findings).0, &name);
            (!conditions.is_empty()).then(|| format!("launch check: {}", conditions.join(", ")))
        }
        Kind::Check(_, site, _) => {
            let kept = if in_loop { "kept" } else { "serial" };
            let verdict =
                findings.checks.get(&stmt.id).map_or(kept, |needs| if needs.is_empty() { "proved" } else { "hoisted" });
            Some(format!("{}: {verdict}", tables.sites[*site].what))
        }
        Kind::Assign(Target::Memory(access), ..) => {
            let rank = |write: &Write| match write {
                Write::Disjoint(needs) | Write::MaybeAtomic(needs)
                    if findings.solver.describe(needs, &name).is_empty() =>
                {
                    (0, "disjoint")
                }
                Write::MaybeAtomic(_) => (1, "disjoint if the launch check passes, else atomic"),
                Write::Disjoint(_) => (2, "disjoint if the launch check passes, else in order"),
                Write::Trusted => (3, "unchecked"),
                Write::Atomic => (4, "atomic"),
                Write::Reduction(..) => (5, "reduction"),
            };
            let (_, verdict) = findings.writes.get(&stmt.id)?.iter().map(rank).max()?;
            Some(format!("write to `{}`: {verdict}", tables.buffers[access.buffer].name))
        }
        _ => None,
    }
}
