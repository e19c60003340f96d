//! Rewrites a loop's body into the few forms that the printer knows in lanes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Survey;
use crate::ir::*;
use crate::prim::Prim;

/// Turns each `for` whose ends vary into a `loop` that lanes leave one by one.
pub fn open_loops(tables: &mut Tables, survey: &Survey, body: &mut Block) {
    rewrite(body, &mut |stmt, into| {
        let is_parting = survey.parts_lanes(&stmt.kind);
        let (at, For { var, start, end, body, .. }) = match stmt.kind {
            Kind::For(each) if is_parting => (stmt.at, *each),
            _ => return into.push(stmt),
        };
        let (next, label, counter) = (tables.var("next", start.ty, true), tables.id(), tables.read(var));
        let (leave, current) = (vec![tables.stmt(at, Kind::Break(label))], tables.read(next));
        let mut stmt = |kind| tables.stmt(at, kind);
        let head = [
            stmt(Kind::Let(var, current)),
            stmt(Kind::If(counter.lt(&end).not(), leave, Vec::new())),
            stmt(Kind::Assign(Target::Var(next), Some(Op::Add), Expr::int(1, start.ty))),
        ];
        let whole = vec![
            stmt(Kind::Declare(next)),
            stmt(Kind::Assign(Target::Var(next), None, start)),
            stmt(Kind::Loop(head.into_iter().chain(body).collect())),
        ];
        into.push(stmt(Kind::Block(label, whole)));
    });
}

fn replace_vars(stmt: &mut Stmt, values: &HashMap<VarId, Expr>) {
    for expr in stmt.kind.exprs_mut() {
        *expr = expr.map(&mut |expr| expr.as_var().and_then(|var| values.get(&var).cloned()).unwrap_or(expr));
    }
}

/// Puts each variable that grows evenly from lane to lane in the place of its uses, so that they show their steps.
pub fn spell_out_indices(survey: &Survey, body: &mut Block) {
    fn walk(survey: &Survey, block: &mut Block, indices: &mut HashMap<VarId, Expr>) {
        block.retain_mut(|stmt| {
            replace_vars(stmt, indices);
            stmt.kind.blocks_mut().for_each(|inner| walk(survey, inner, indices));
            let Kind::Let(var, value) = &stmt.kind else { return true };
            let is_index = survey.varies(value) && value.size() < 100 && survey.step(value).is_some();
            indices.extend(is_index.then(|| (*var, value.clone())));
            !is_index
        });
    }
    walk(survey, body, &mut HashMap::new());
}

/// The `u32` that a 64-bit index is widened from, if it fits one. Lanes hold twice as many of those.
pub fn narrowed(index: &Expr) -> Option<Expr> {
    let Node::Op(Op::Cast, args) = &*index.node else { return None };
    let is_widened =
        matches!(index.ty, Prim::Usize | Prim::U64) && matches!(args[0].ty, Prim::U8 | Prim::U16 | Prim::U32);
    is_widened.then(|| args[0].cast(Prim::U32))
}

/// Has each use of a variable that is [widened](narrowed) show it.
pub fn widen_late(tables: &mut Tables, block: &mut Block, widened: &mut HashMap<VarId, Expr>) {
    for stmt in block {
        replace_vars(stmt, widened);
        stmt.kind.blocks_mut().for_each(|inner| widen_late(tables, inner, widened));
        if let Kind::Let(var, value) = &stmt.kind
            && let Some(narrow) = narrowed(value)
        {
            let own = tables.var("narrow", Prim::U32, false);
            widened.insert(*var, tables.read(own).cast(value.ty));
            stmt.kind = Kind::Let(own, narrow);
        }
    }
}

/// Reuses a value that is at hand. LLVM cannot, where the second load has a mask and the first has none.
pub fn reuse_values(tables: &Tables, body: &mut Block) {
    fn walk(tables: &Tables, block: &mut Block, known: &mut HashMap<Expr, VarId>, same: &mut HashMap<VarId, Expr>) {
        let mut own = Vec::new();
        block.retain_mut(|stmt| {
            replace_vars(stmt, same);
            stmt.kind.blocks_mut().for_each(|inner| walk(tables, inner, known, same));
            let Kind::Let(var, value) = &stmt.kind else { return true };
            let may_change = value.any(|node| match node {
                Node::Var(var) => tables.vars[*var].mutable,
                Node::Load(access) => !tables.buffers[access.buffer].space.is_constant(),
                _ => false,
            });
            if let Some(&earlier) = known.get(value) {
                same.insert(*var, tables.read(earlier));
                return false;
            } else if !may_change {
                known.insert(value.clone(), *var);
                own.push(value.clone());
            }
            true
        });
        own.iter().for_each(|value| _ = known.remove(value));
    }
    walk(tables, body, &mut HashMap::new(), &mut HashMap::new());
}

/// Where both branches of an `if` end by storing to one place, stores once after it, which needs no mask.
pub fn merge_stores(tables: &mut Tables, body: &mut Block) {
    rewrite(body, &mut |mut stmt, into| {
        let mut after = Vec::new();
        if let Kind::If(_, then, otherwise) = &mut stmt.kind {
            for (one, other) in then.iter_mut().rev().zip(otherwise.iter_mut().rev()) {
                let (Kind::Assign(first, None, value), Kind::Assign(second, None, _)) =
                    (&mut one.kind, &mut other.kind)
                else {
                    break;
                };
                // What both branches name is defined before them.
                if first != second || matches!(first, Target::Var(_)) {
                    break;
                }
                let [chosen, copy] = [true, false].map(|mutable| tables.var("", value.ty, mutable));
                let place = std::mem::replace(first, Target::Var(chosen));
                *second = Target::Var(chosen);
                into.push(tables.stmt(one.at, Kind::Declare(chosen)));
                let kinds = [Kind::Assign(place, None, tables.read(copy)), Kind::Let(copy, tables.read(chosen))];
                after.extend(kinds.map(|kind| tables.stmt(one.at, kind)));
            }
        }
        into.push(stmt);
        into.extend(after.into_iter().rev());
    });
}

/// Finds what the body reads from outside, other than the `given` variables. The task's inputs get variables too.
pub fn capture(tables: &mut Tables, body: &mut Block, mut given: HashSet<VarId>) -> BTreeMap<VarId, Expr> {
    let (mut captures, mut inputs) = (BTreeMap::new(), HashMap::new());
    each_stmt(body, &mut |stmt| given.extend(stmt.kind.defines()));
    rewrite(body, &mut |mut stmt, into| {
        for expr in stmt.kind.exprs_mut() {
            *expr = expr.map(&mut |expr| {
                let var = match *expr.node {
                    Node::Var(var) if !given.contains(&var) => var,
                    Node::Op(Op::Input(_), _) => {
                        *inputs.entry(expr.clone()).or_insert_with(|| tables.var("input", expr.ty, false))
                    }
                    _ => return expr,
                };
                captures.insert(var, expr);
                tables.read(var)
            });
        }
        into.push(stmt);
    });
    captures
}
