//! Fetches two neighbouring 32-bit scalars with one gather, as an interpolation or a struct's fields want them.

use std::collections::HashMap;

use super::{Spread, Survey};
use crate::ir::*;
use crate::prim::Prim;

/// A gather whose value nothing has used yet, so that it may move down to its neighbour.
struct Gather {
    stmt: StmtId,
    var: VarId,
    load: Expr,
    buffer: BufferId,
    index: Sum,
}

pub fn pair_gathers(tables: &mut Tables, survey: &Survey, block: &mut Block) {
    let (mut open, mut values) = (Vec::<Gather>::new(), HashMap::new());
    for mut stmt in std::mem::take(block) {
        stmt.kind.blocks_mut().for_each(|inner| pair_gathers(tables, survey, inner));
        stmt.kind.each_read(&mut |var| open.retain(|gather| gather.var != var));
        match &stmt.kind {
            Kind::Let(var, load)
                if let Node::Load(access) = &*load.node
                    && load.ty.bytes() == 4
                    && matches!(survey.spread(tables, access), Spread::Anywhere) =>
            {
                let index = Sum::of(&tables.offset(access, 4), &values);
                let new = Gather { stmt: stmt.id, var: *var, load: load.clone(), buffer: access.buffer, index };
                let is_neighbour =
                    |old: &Gather| old.buffer == new.buffer && matches!(new.index.beyond(&old.index), Some(1 | -1));
                if let Some(old) = open.iter().position(is_neighbour).map(|k| open.remove(k)) {
                    block.retain(|stmt| stmt.id != old.stmt);
                    let pair = if new.index.beyond(&old.index) == Some(1) { [old, new] } else { [new, old] };
                    block.extend(together(tables, pair).map(|kind| tables.stmt(stmt.at, kind)));
                    continue;
                }
                open.push(new);
            }
            Kind::Let(var, value) => _ = values.insert(*var, value.clone()),
            Kind::Check(..) => {}
            // Anything else may change a variable or memory.
            _ => (open, values) = Default::default(),
        }
        block.push(stmt);
    }
}

fn together(tables: &mut Tables, [low, high]: [Gather; 2]) -> [Kind; 3] {
    let both = tables.var("pair", Prim::U64, false);
    let half = |gather: &Gather, bits: Expr| {
        let (bits, ty) = (bits.cast(Prim::U32), gather.load.ty);
        Kind::Let(gather.var, if ty.is_float() { Expr::op(Op::Bits, ty, vec![bits]) } else { bits.cast(ty) })
    };
    [
        Kind::Let(both, Expr::op(Op::WithNext, Prim::U64, vec![low.load.clone()])),
        half(&low, tables.read(both)),
        half(&high, tables.read(both).binary(Op::Shr, &Expr::int(32, Prim::U64))),
    ]
}
