//! Fetches two neighbouring 32-bit scalars with one gather, as an interpolation or a struct's fields want them.

use std::collections::HashMap;

use super::{Spread, Survey};
use crate::ir::*;
use crate::prim::Prim;

/// A sum of multiples of expressions, and a constant, in wrapping arithmetic.
#[derive(Default)]
struct Sum {
    terms: HashMap<Expr, u64>,
    constant: u64,
}

impl Sum {
    fn add(&mut self, expr: &Expr, times: u64, values: &HashMap<VarId, Expr>) {
        match &*expr.node {
            Node::Int(value) => self.constant = self.constant.wrapping_add(times.wrapping_mul(*value as u64)),
            Node::Var(var) if let Some(value) = values.get(var) => self.add(value, times, values),
            Node::Op(Op::Add, args) => args.iter().for_each(|arg| self.add(arg, times, values)),
            Node::Op(Op::Mul, args) if let Some(k) = args.iter().position(Expr::is_literal) => {
                let factor = args[k].as_int().expect("an index is an integer") as u64;
                self.add(&args[1 - k], times.wrapping_mul(factor), values)
            }
            _ => {
                let count = self.terms.entry(expr.clone()).or_default();
                *count = count.wrapping_add(times);
            }
        }
    }
}

/// A gather whose value nothing has used yet, so that it may move down to its neighbour.
struct Gather {
    stmt: StmtId,
    var: VarId,
    load: Expr,
    buffer: BufferId,
    index: Sum,
}

/// How far an index is followed back through variables, which bounds the work for each.
const DEPTH: usize = 6;

pub fn pair_gathers(tables: &mut Tables, survey: &Survey, block: &mut Block) {
    let (mut open, mut values, mut depths) = (Vec::<Gather>::new(), HashMap::new(), HashMap::new());
    for mut stmt in std::mem::take(block) {
        stmt.kind.blocks_mut().for_each(|inner| pair_gathers(tables, survey, inner));
        let mut depth = 0;
        stmt.kind.each_read(&mut |var| {
            open.retain(|gather| gather.var != var);
            depth = depth.max(depths.get(&var).map_or(0, |depth| depth + 1));
        });
        match &stmt.kind {
            Kind::Let(var, load)
                if let Node::Load(access) = &*load.node
                    && load.ty.bytes() == 4
                    && matches!(survey.spread(tables, access), Spread::Anywhere) =>
            {
                let mut index = Sum::default();
                index.add(&tables.offset(access, 4), 1, &values);
                let new = Gather { stmt: stmt.id, var: *var, load: load.clone(), buffer: access.buffer, index };
                let is_neighbour = |old: &Gather| {
                    (old.buffer, &old.index.terms) == (new.buffer, &new.index.terms)
                        && old.index.constant.abs_diff(new.index.constant) == 1
                };
                if let Some(old) = open.iter().position(is_neighbour).map(|k| open.remove(k)) {
                    block.retain(|stmt| stmt.id != old.stmt);
                    let pair = if old.index.constant < new.index.constant { [old, new] } else { [new, old] };
                    block.extend(together(tables, pair).map(|kind| tables.stmt(stmt.at, kind)));
                    continue;
                }
                open.push(new);
            }
            Kind::Let(var, value) if value.ty == Prim::Usize && depth < DEPTH => {
                values.insert(*var, value.clone());
                depths.insert(*var, depth);
            }
            Kind::Let(..) | Kind::Check(..) => {}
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
