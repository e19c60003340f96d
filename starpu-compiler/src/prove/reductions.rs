//! Classifies each write that a parallel loop makes to a variable from outside it.

use std::collections::BTreeSet;

use super::writes::{Accumulation, accumulation, race};
use crate::error::Result;
use crate::ir::*;
use crate::prim::Prim;

pub type Notes = Vec<(Place, String)>;

pub fn find(tables: &mut Tables, block: &mut Block, notes: &mut Notes) -> Result<()> {
    find_within(tables, block, &BTreeSet::new(), notes)
}

/// `taken` are the variables that an enclosing loop reduces.
fn find_within(tables: &mut Tables, block: &mut Block, taken: &BTreeSet<VarId>, notes: &mut Notes) -> Result<()> {
    for mut stmt in std::mem::take(block) {
        let (mut taken, mut after) = (taken.clone(), Vec::new());
        if let Kind::Parallel(each) = &mut stmt.kind {
            for var in &assigned_vars(&each.body) - &taken {
                let (at, how) = classify(tables, &each.body, var)?;
                let name = tables.vars[var].name.clone();
                notes.push((at, format!("write to `{name}`: reduction")));
                let reduction = match how {
                    Accumulation::With(op) => (var, op),
                    Accumulation::Constant(value) => {
                        let flag = tables.var(&format!("{name}_is_set"), Prim::Bool, true);
                        rewrite(&mut each.body, &mut |mut stmt, into| {
                            if matches!(stmt.kind, Kind::Assign(Target::Var(assigned), ..) if assigned == var) {
                                stmt.kind = Kind::Assign(Target::Var(flag), Some(Op::Or), Expr::truth(true));
                            }
                            into.push(stmt);
                        });
                        block.push(tables.stmt(at, Kind::Declare(flag)));
                        after.extend(when_set(tables, at, flag, Kind::Assign(Target::Var(var), None, value)));
                        (flag, Op::Or)
                    }
                };
                taken.insert(reduction.0);
                each.reductions.push(reduction);
            }
        }
        stmt.kind.blocks_mut().try_for_each(|inner| find_within(tables, inner, &taken, notes))?;
        block.push(stmt);
        block.append(&mut after);
    }
    Ok(())
}

/// `if flag { action }`
pub fn when_set(tables: &mut Tables, at: Place, flag: VarId, action: Kind) -> [Stmt; 2] {
    let (copy, action) = (tables.var("", Prim::Bool, false), tables.stmt(at, action));
    [Kind::Let(copy, tables.read(flag)), Kind::If(tables.read(copy), vec![action], Vec::new())]
        .map(|kind| tables.stmt(at, kind))
}

fn classify(tables: &Tables, body: &Block, var: VarId) -> Result<(Place, Accumulation)> {
    let (mut writes, mut read) = (Vec::new(), None);
    each_stmt(body, &mut |stmt| match &stmt.kind {
        Kind::Assign(Target::Var(assigned), op, value) if *assigned == var => {
            writes.push((stmt.at, accumulation(*op, value)))
        }
        Kind::Let(_, value) if value.as_var() == Some(var) => _ = read.get_or_insert((stmt.at, false)),
        _ => {}
    });
    let (at, how) = writes.remove(0);
    let clash = read.or(writes.iter().find(|other| other.1 != how).map(|other| (other.0, true)));
    how.filter(|_| clash.is_none()).map(|how| (at, how)).ok_or_else(|| race(&tables.vars[var].name, at, clash, true))
}
