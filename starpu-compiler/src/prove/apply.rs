//! Acts on the verdicts: drops proved checks, and gives each parallel loop its versions.

use std::collections::BTreeSet;

use super::reductions::when_set;
use super::solver::{Needs, merge};
use super::survey::Findings;
use super::writes::Write;
use crate::ir::*;
use crate::prim::Prim;

pub fn run(tables: &mut Tables, block: &mut Block, findings: &Findings) {
    for mut stmt in std::mem::take(block) {
        match &stmt.kind {
            Kind::Check(..) if findings.checks.contains_key(&stmt.id) => {}
            Kind::Parallel(_) => block.extend(versions(tables, stmt, findings)),
            _ => {
                stmt.kind.blocks_mut().for_each(|inner| run(tables, inner, findings));
                block.push(stmt);
            }
        }
    }
}

/// What the fast version of a loop needs, and what it needs to run in parallel at all.
pub fn needs(stmt: &Stmt, findings: &Findings) -> (Needs, Needs) {
    let (mut fast, mut order) = (Vec::new(), Vec::new());
    each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
        fast = findings.checks.get(&stmt.id).into_iter().fold(std::mem::take(&mut fast), merge);
        for write in findings.writes.get(&stmt.id).into_iter().flatten() {
            match write {
                Write::Disjoint(needs) => order = merge(std::mem::take(&mut order), needs),
                Write::MaybeAtomic(needs) => fast = merge(std::mem::take(&mut fast), needs),
                _ => {}
            }
        }
    });
    (merge(fast, &order), order)
}

fn versions(tables: &mut Tables, stmt: Stmt, findings: &Findings) -> Block {
    let (fast, order) = needs(&stmt, findings);
    let mut version = |stmt: &Stmt, in_order: Option<Expr>| {
        let mut block = vec![stmt.clone()];
        Version { tables, findings, in_order, pending: Vec::new(), depth: 0 }.block(&mut block);
        block
    };
    let quick = version(&stmt, None);
    if fast.is_empty() {
        return quick;
    }
    let checked = version(&stmt, Some(findings.solver.condition(&order).not()));
    vec![tables.stmt(stmt.at, Kind::If(findings.solver.condition(&fast), quick, checked))]
}

/// A scalar in memory that a loop accumulates into through a variable.
struct Deferred {
    depth: u8,
    access: Access,
    op: Op,
    total: VarId,
    /// Says whether any iteration got as far as the accumulation, and so whether the access is in bounds.
    reached: Option<VarId>,
    is_atomic: bool,
}

struct Version<'v> {
    tables: &'v mut Tables,
    findings: &'v Findings,
    /// `None` in the fast version.
    in_order: Option<Expr>,
    pending: Vec<Deferred>,
    depth: u8,
}

impl Version<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(block) {
            match stmt.kind {
                Kind::Check(..)
                    if self
                        .findings
                        .checks
                        .get(&stmt.id)
                        .is_some_and(|needs| needs.is_empty() || self.in_order.is_none()) => {}
                Kind::Assign(Target::Memory(_), ..) => self.write(stmt, block),
                Kind::Parallel(_) => self.parallel(stmt, block),
                _ => {
                    stmt.kind.blocks_mut().for_each(|inner| self.block(inner));
                    block.push(stmt);
                }
            }
        }
    }

    fn write(&mut self, stmt: Stmt, into: &mut Block) {
        let Kind::Assign(Target::Memory(access), op, value) = stmt.kind.clone() else {
            unreachable!("called on stores")
        };
        let verdicts = self.findings.writes.get(&stmt.id).map_or(&[][..], Vec::as_slice);
        let is_atomic = |write: &Write| {
            matches!(write, Write::Atomic) || matches!(write, Write::MaybeAtomic(_)) && self.in_order.is_some()
        };
        // The outermost reduction takes in those within it.
        let Some(at) = verdicts.iter().rposition(|write| matches!(write, Write::Reduction(..))) else {
            return into.push(if verdicts.iter().any(is_atomic) {
                Stmt { kind: Kind::Atomic(access, op, value), ..stmt }
            } else {
                stmt
            });
        };
        let (Write::Reduction(depth, access), Some(merger)) = (verdicts[at].clone(), op.and_then(Op::merger)) else {
            unreachable!("found above")
        };
        let is_atomic = verdicts[at..].iter().any(is_atomic);
        let known =
            self.pending.iter().position(|known| known.depth == depth && known.access == access && known.op == merger);
        let at = known.unwrap_or_else(|| {
            let name = self.tables.buffers[access.buffer].name.clone();
            let total = self.tables.var(&format!("{name}_part"), value.ty, true);
            let reached = (!self.tables.is_always_there(&access) || depth > 1)
                .then(|| self.tables.var(&format!("{name}_is_reached"), Prim::Bool, true));
            self.pending.push(Deferred { depth, access, op: merger, total, reached, is_atomic: false });
            self.pending.len() - 1
        });
        self.pending[at].is_atomic |= is_atomic;
        let Deferred { total, reached, .. } = self.pending[at];
        into.push(Stmt { kind: Kind::Assign(Target::Var(total), op, value), ..stmt });
        into.extend(
            reached.map(|flag| {
                self.tables.stmt(stmt.at, Kind::Assign(Target::Var(flag), Some(Op::Or), Expr::truth(true)))
            }),
        );
    }

    fn parallel(&mut self, mut stmt: Stmt, into: &mut Block) {
        let Kind::Parallel(each) = &mut stmt.kind else { unreachable!("called on parallel loops") };
        let plan = &self.findings.loops[&stmt.id];
        self.depth += 1;
        self.block(&mut each.body);
        each.per_lane.clone_from(&plan.per_lane);
        match &self.in_order {
            Some(in_order) => (each.in_order, each.fallback) = (in_order.clone(), true),
            // A lane's number, which its registers go by, follows from the order of the axes.
            None if each.kind == Parallelism::Lanes => {}
            None => each.axes = plan.order.iter().map(|&axis| each.axes[axis].clone()).collect(),
        }
        let (depth, mut after) = (self.depth, Vec::new());
        for Deferred { access, op, total, reached, is_atomic, .. } in
            self.pending.extract_if(.., |deferred| deferred.depth == depth)
        {
            let (ty, tables) = (self.tables.vars[total].ty, &mut *self.tables);
            let result = tables.var("", ty, false);
            let before = [Kind::Declare(total), Kind::Assign(Target::Var(total), None, op.identity(ty))];
            into.extend(before.into_iter().chain(reached.map(Kind::Declare)).map(|kind| tables.stmt(stmt.at, kind)));
            each.reductions.extend([(total, op)].into_iter().chain(reached.map(|flag| (flag, Op::Or))));
            let value = tables.read(result);
            let update = if is_atomic {
                Kind::Atomic(access, Some(op), value)
            } else {
                Kind::Assign(Target::Memory(access), Some(op), value)
            };
            after.push(tables.stmt(stmt.at, Kind::Let(result, tables.read(total))));
            match reached {
                Some(flag) => after.extend(when_set(tables, stmt.at, flag, update)),
                None => after.push(tables.stmt(stmt.at, update)),
            }
        }
        self.depth -= 1;
        into.push(stmt);
        into.append(&mut after);
    }
}

/// Finds the arguments whose first use is a loop that stores to them on every iteration.
///
/// The stores are disjoint and in bounds, so as many iterations as elements leave none out.
pub fn overwrites(tables: &Tables, body: &Block, findings: &Findings) -> Vec<(usize, Expr)> {
    let (mut found, mut touched) = (Vec::new(), BTreeSet::new());
    for stmt in until_a_jump(body) {
        let mut read = BTreeSet::new();
        each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
            stmt.kind.each_buffer(&mut |buffer, reads| read.extend(reads.then_some(buffer)))
        });
        if let Kind::Parallel(each) = &stmt.kind {
            let disjoint = |store: &&Stmt| {
                findings.writes.get(&store.id).is_some_and(|all| {
                    all.iter().all(|write| matches!(write, Write::Disjoint(_) | Write::MaybeAtomic(_)))
                })
            };
            let stores = until_a_jump(&each.body).into_iter().filter(disjoint);
            let stores: Vec<_> = stores
                .filter_map(|store| {
                    if let Kind::Assign(Target::Memory(access), None, _) = &store.kind { Some(access) } else { None }
                })
                .collect();
            for access in
                stores.iter().filter(|access| !touched.contains(&access.buffer) && !read.contains(&access.buffer))
            {
                let Buffer { space: Space::Data { view, .. }, element, .. } = &tables.buffers[access.buffer] else {
                    continue;
                };
                let is_whole = |other: &&&Access| {
                    (other.buffer, &other.row, &other.column) == (access.buffer, &access.row, &access.column)
                        && other.coordinates().skip(1 + other.column.iter().len()).all(Expr::is_literal)
                };
                let fields: std::collections::HashSet<_> =
                    stores.iter().filter(is_whole).map(|other| &other.path).collect();
                if fields.len() as u64 == tables.leaf_count(element) && found.iter().all(|(known, _)| known != view) {
                    let size = ["rows", "cols"]
                        .map(|field| Expr::op(Op::Input(Input::Shape(*view, field)), Prim::Usize, Vec::new()));
                    let terms = [(1, each.axes.iter().map(|axis| axis.1.clone()).collect()), (-1, size.to_vec())];
                    let enough = Expr::op(
                        Op::NonNegative,
                        Prim::Bool,
                        terms.map(|(scale, factors)| Expr::op(Op::Term(scale), Prim::I64, factors)).to_vec(),
                    );
                    found.push((*view, enough.and(&findings.solver.condition(&needs(stmt, findings).0))));
                }
            }
        }
        each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
            stmt.kind.each_buffer(&mut |buffer, _| _ = touched.insert(buffer))
        });
    }
    found
}

/// The statements that are sure to run, unless the task fails.
fn until_a_jump(block: &Block) -> Vec<&Stmt> {
    let mut sure = Vec::new();
    for stmt in block {
        let jumps = !stmt.exits().is_empty();
        match &stmt.kind {
            Kind::Block(_, inner) if std::ptr::eq(stmt, &block[block.len() - 1]) => sure.extend(until_a_jump(inner)),
            _ if jumps => break,
            _ => sure.push(stmt),
        }
    }
    sure
}
