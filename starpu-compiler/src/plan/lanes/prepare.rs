//! Rewrites a loop's body into the few forms that the printer knows in lanes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Survey;
use crate::ir::*;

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

/// Puts each variable that grows evenly from lane to lane in the place of its uses, so that they show their steps.
pub fn spell_out_indices(survey: &Survey, body: &mut Block) {
    fn walk(survey: &Survey, block: &mut Block, indices: &mut HashMap<VarId, Expr>) {
        block.retain_mut(|stmt| {
            for expr in stmt.kind.exprs_mut() {
                *expr = expr.map(&mut |expr| expr.as_var().and_then(|var| indices.get(&var).cloned()).unwrap_or(expr));
            }
            stmt.kind.blocks_mut().for_each(|inner| walk(survey, inner, indices));
            let Kind::Let(var, value) = &stmt.kind else { return true };
            let is_index = survey.varies(value) && value.size() < 100 && survey.step(value).is_some();
            indices.extend(is_index.then(|| (*var, value.clone())));
            !is_index
        });
    }
    walk(survey, body, &mut HashMap::new());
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
