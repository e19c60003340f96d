//! Finds the buffers that a parallel loop only accumulates into, at scattered places, as a histogram does.
//!
//! Each worker or block can do that in a copy of its own, and merge the copy once.

use std::collections::BTreeMap;

use crate::ir::*;
use crate::prim::Prim;

/// Each such buffer, with its element and the operation that merges two copies.
pub fn scattered(tables: &Tables, each: &Parallel) -> Vec<(BufferId, Prim, Op)> {
    let (mut found, mut has_alias) = (BTreeMap::new(), false);
    each_stmt(&each.body, &mut |stmt| {
        let mut note = |buffer: BufferId, op: Option<Op>| {
            has_alias |= tables.buffers[buffer].space == Space::Alias;
            found
                .entry(buffer)
                .and_modify(|known: &mut Option<Op>| *known = known.filter(|_| *known == op))
                .or_insert(op);
        };
        let mut uses = Vec::new();
        stmt.kind.each_buffer(&mut |buffer, _| uses.push(buffer));
        // A statement's own buffer comes last.
        if let Kind::Atomic(_, op, _) = stmt.kind {
            note(uses.pop().expect("an atomic has a buffer"), op.and_then(Op::merger));
        }
        uses.into_iter().for_each(|buffer| note(buffer, None));
    });
    let is_possible = !has_alias && !each.fallback && each.kind != Parallelism::Groups;
    let scalars = found.into_iter().filter_map(|(buffer, op)| match tables.buffers[buffer].element {
        Layout::Scalar(ty) if is_possible && ty != Prim::Bool => Some((buffer, ty, op?)),
        _ => None,
    });
    scalars.collect()
}
