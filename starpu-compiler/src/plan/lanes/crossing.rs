//! Carries the lanes' variables from one step to another, and through arrays from one lane loop to another.
//!
//! Each lane loop loads and stores them for every lane, active or not, so that LLVM can keep the arrays in registers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Survey, WIDEST};
use crate::ir::*;

/// The array of each variable that has one.
pub type Arrays = BTreeMap<VarId, BufferId>;

pub fn carry(tables: &mut Tables, survey: &Survey, body: &mut Block, arrays: &mut Arrays) {
    let mentioned = |stmts: &[Stmt]| {
        let mut vars = BTreeSet::new();
        each_stmt(stmts, &mut |stmt| {
            stmt.kind.each_mention(&mut |var| _ = vars.insert(var));
            vars.extend(stmt.kind.defines());
        });
        vars.into_iter().filter(|var| *var != survey.lane && survey.varying.contains(var)).collect::<Vec<_>>()
    };
    // For each variable: how many lane loops and how many steps use it. One from outside counts as used by all.
    let (mut uses, mut own) = (HashMap::<VarId, (u32, u32)>::new(), BTreeSet::new());
    each_stmt(body, &mut |stmt| match &stmt.kind {
        Kind::For(each) if each.var == survey.lane => {
            mentioned(&each.body).into_iter().for_each(|var| uses.entry(var).or_default().0 += 1);
            each.body.chunks(1).flat_map(mentioned).for_each(|var| uses.entry(var).or_default().1 += 1);
        }
        kind => own.extend(kind.defines()),
    });
    uses.iter_mut().filter(|(var, _)| !own.contains(var)).for_each(|(_, uses)| *uses = (u32::MAX, u32::MAX));

    rewrite(body, &mut |mut stmt, into| {
        if let Kind::For(each) = &mut stmt.kind
            && each.var == survey.lane
        {
            let (shared, mut defined) =
                (mentioned(&each.body).into_iter().filter(|var| uses[var].1 > 1), BTreeSet::new());
            rewrite(&mut each.body, &mut |inner, into| match inner.kind {
                Kind::Declare(var) if uses.get(&var).is_some_and(|uses| uses.1 > 1) => _ = defined.insert(var),
                Kind::Let(var, value) if uses.get(&var).is_some_and(|uses| uses.1 > 1) => {
                    defined.insert(var);
                    into.push(Stmt { kind: Kind::Assign(Target::Var(var), None, value), ..inner });
                }
                _ => into.push(inner),
            });
            let (assigned, mut before, mut after) = (assigned_vars(&each.body), Vec::new(), Vec::new());
            for var in shared {
                before.push(Kind::Declare(var));
                if uses[&var].0 > 1 {
                    let Var { name, ty, .. } = tables.vars[var].clone();
                    let array = *arrays
                        .entry(var)
                        .or_insert_with(|| tables.buffer(&name, Layout::Scalar(ty), Space::Local { length: WIDEST }));
                    let (slot, is_new) = (Access::element(array, tables.read(survey.lane)), defined.contains(&var));
                    before
                        .extend((!is_new).then(|| Kind::Assign(Target::Var(var), None, Expr::load(slot.clone(), ty))));
                    after.extend(
                        (is_new || assigned.contains(&var))
                            .then(|| Kind::Assign(Target::Memory(slot), None, tables.read(var))),
                    );
                }
            }
            each.body.splice(..0, before.into_iter().map(|kind| tables.stmt(stmt.at, kind)));
            each.body.extend(after.into_iter().map(|kind| tables.stmt(stmt.at, kind)));
        }
        into.push(stmt);
    });
}
