//! Rewrites what LLVM would not vectorize as it stands.

use std::collections::{HashMap, HashSet};

use super::{Survey, WIDEST, repeat};
use crate::ir::*;
use crate::prim::Prim;

/// A larger array for each lane would not stay in the first-level cache.
const PRIVATE_BYTES: u64 = 512;

/// Gives each lane a copy of the body's arrays, interleaved with the others'. Fails if one cannot have that.
pub fn private_arrays(tables: &mut Tables, body: &mut Block, lane: VarId) -> Option<()> {
    let (mut declared, mut copies) = (Vec::new(), HashMap::new());
    each_stmt(body, &mut |stmt| declared.extend(if let Kind::Array(array) = stmt.kind { Some(array) } else { None }));
    for array in declared {
        let (Buffer { name, mut element, space, .. }, bytes) = (tables.buffers[array].clone(), tables.bytes(array));
        while let Layout::Array(item, _) = element {
            element = *item;
        }
        let (Layout::Scalar(ty), Space::Local { .. }, ..=PRIVATE_BYTES) = (&element, space, bytes) else { return None };
        let (ty, scalars) = (*ty, bytes / ty.bytes());
        copies.insert(array, (tables.buffer(&name, element, Space::Local { length: scalars * WIDEST }), ty, scalars));
    }
    let own = |tables: &Tables, copy, scalar: Expr| {
        Access::element(copy, scalar.mul(&Expr::index(WIDEST)).add(&tables.read(lane)))
    };
    let moved = |tables: &Tables, access: &Access| {
        let (&(copy, ..), mut layout) = (copies.get(&access.buffer)?, &tables.buffers[access.buffer].element);
        let mut scalar = access.position().mul(&Expr::index(tables.leaf_count(layout)));
        for step in &access.path {
            let Step::Index(index) = step else { unreachable!("it holds no struct") };
            layout = tables.step(layout, step);
            scalar = scalar.add(&index.mul(&Expr::index(tables.leaf_count(layout))));
        }
        Some(own(tables, copy, scalar))
    };
    let mut is_possible = true;
    rewrite(body, &mut |mut stmt, into| {
        for expr in stmt.kind.exprs_mut() {
            *expr = expr.map(&mut |expr| match &*expr.node {
                Node::Load(access) if let Some(access) = moved(tables, access) => Expr::load(access, expr.ty),
                _ => expr,
            });
        }
        match &mut stmt.kind {
            Kind::Array(array) => *array = copies[array].0,
            Kind::Assign(Target::Memory(access), ..) if let Some(own) = moved(tables, access) => *access = own,
            Kind::Fill(array, value) if let Some(&(copy, _, scalars)) = copies.get(array) => {
                let scalar = tables.var("scalar", Prim::Usize, false);
                let store = Kind::Assign(Target::Memory(own(tables, copy, tables.read(scalar))), None, value.clone());
                let store = vec![tables.stmt(stmt.at, store)];
                stmt = repeat(tables, stmt.at, (scalar, Expr::index(scalars)), store);
            }
            Kind::Fill(..) | Kind::Bind(..) | Kind::Parallel(_) => is_possible = false,
            _ => {}
        }
        into.push(stmt);
    });
    is_possible.then_some(())
}

/// Spells out each index, so that LLVM sees its stride, and puts `starpu_core`'s branch-free functions in the place of
/// std's. Returns the `if`s that call std's after all, for the rare argument that the others answer with a NaN.
pub fn expressions(tables: &mut Tables, survey: &Survey, body: &mut Block, fused: VarId) -> HashSet<StmtId> {
    let mut this =
        Rewriter { fused: tables.read(fused), tables, survey, indices: HashMap::new(), rare: HashSet::new() };
    this.block(body);
    this.rare
}

struct Rewriter<'r> {
    tables: &'r mut Tables,
    survey: &'r Survey,
    fused: Expr,
    indices: HashMap<VarId, Expr>,
    rare: HashSet<StmtId>,
}

impl Rewriter<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(block) {
            let (at, mut added) = (stmt.at, HashSet::new());
            for expr in stmt.kind.exprs_mut() {
                *expr = expr.map(&mut |expr| self.expr(expr, at, &mut added, block));
            }
            stmt.kind.blocks_mut().for_each(|inner| self.block(inner));
            match &stmt.kind {
                Kind::Let(var, value)
                    if self.survey.varies(value) && self.survey.is_linear(value) && value.size() < 100 =>
                {
                    self.indices.insert(*var, value.clone());
                }
                _ => block.push(stmt),
            }
        }
    }

    /// `added` are the varying variables that this has put before the statement.
    fn expr(&mut self, expr: Expr, at: Place, added: &mut HashSet<VarId>, into: &mut Block) -> Expr {
        let varies =
            || self.survey.varies(&expr) || expr.any(|node| matches!(node, Node::Var(var) if added.contains(var)));
        let lanewise = |name, args: &[Expr]| {
            Expr::op(Op::Lanewise(name), expr.ty, [args, std::slice::from_ref(&self.fused)].concat())
        };
        match &*expr.node {
            Node::Var(var) if let Some(index) = self.indices.get(var) => index.clone(),
            Node::Op(Op::Cast, args) if args[0].ty.is_float() && expr.ty.is_int() && varies() => {
                Expr::op(Op::Lanewise("saturate"), expr.ty, args.clone())
            }
            Node::Op(Op::Math(name @ ("exp" | "ln" | "tanh")), args) if varies() => lanewise(name, args),
            Node::Op(Op::Math(name @ ("sin" | "cos" | "powf")), args) if varies() => {
                let (quick, tables) = (lanewise(name, args), &mut *self.tables);
                let [first, result, last] = [false, true, false].map(|mutable| tables.var(name, expr.ty, mutable));
                let (guess, again) =
                    (tables.read(first), tables.stmt(at, Kind::Assign(Target::Var(result), None, expr.clone())));
                let kinds = [
                    Kind::Let(first, quick),
                    Kind::Declare(result),
                    Kind::Assign(Target::Var(result), None, guess.clone()),
                    Kind::If(guess.equals(&guess).not(), vec![again], Vec::new()),
                    Kind::Let(last, tables.read(result)),
                ];
                into.extend(kinds.map(|kind| tables.stmt(at, kind)));
                self.rare.insert(into[into.len() - 2].id);
                added.insert(last);
                tables.read(last)
            }
            _ => expr,
        }
    }
}
