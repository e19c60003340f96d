//! Cuts a loop's body into lane loops, and the uniform code between them.
//!
//! A lane that jumps while others do not is *parked*: its `state` holds the label until the code reaches that block's
//! end, and is 0 while it is active. A parked lane touches no memory and makes no check. Uniform code that does
//! either, or that loops, runs only if some lane is active.

use std::collections::BTreeSet;

use super::crossing::{self, Arrays};
use super::{Survey, repeat};
use crate::ir::*;
use crate::prim::Prim;

struct Fission<'t> {
    tables: &'t mut Tables,
    survey: Survey,
    at: Place,
    /// The lanes in a block, and whether a lane has an iteration at all.
    width: u64,
    is_there: Expr,
    state: VarId,
    /// The lane loop that is being gathered: whole steps, and the statements of the next step for the active lanes.
    steps: Block,
    step: Block,
    /// The buffer that it stores to. Such a loop does nothing else, so that nothing in it can alias.
    stores: Option<BufferId>,
    /// The labels at which lanes may be parked, and whether those may be all lanes.
    parked: BTreeSet<Label>,
    may_be_idle: bool,
    /// Whether any lane may have been parked when `step` began.
    is_masked: bool,
}

/// `count` of the `width` lanes have an iteration. The arrays in `arrays` are left for the caller to declare.
pub fn cut(
    tables: &mut Tables,
    mut survey: Survey,
    body: Block,
    (count, width): (&Expr, u64),
    at: Place,
    arrays: &mut Arrays,
) -> Block {
    let (state, mut out) = (tables.var("state", Prim::U32, true), Vec::new());
    survey.varying.insert(state);
    let (steps, (step, stores, parked, may_be_idle, is_masked)) =
        (vec![tables.stmt(at, Kind::Declare(state))], Default::default());
    let is_there = tables.read(survey.lane).lt(count);
    let mut fission =
        Fission { tables, survey, at, width, is_there, state, steps, step, stores, parked, may_be_idle, is_masked };
    fission.block(body, &mut out);
    fission.flush(&mut out);
    crossing::carry(fission.tables, &fission.survey, &mut out, arrays);
    out
}

fn code(label: Label) -> Expr {
    Expr::int(label as i128, Prim::U32)
}

impl Fission<'_> {
    fn stmt(&mut self, kind: Kind) -> Stmt {
        self.tables.stmt(self.at, kind)
    }

    fn is_active(&self, is_masked: bool) -> Expr {
        self.is_there.and(&if is_masked { self.tables.read(self.state).equals(&code(0)) } else { Expr::truth(true) })
    }

    /// Whether a uniform statement reads what another statement could change.
    fn is_ordered(&self, kind: &Kind) -> bool {
        let is_mutable = |node: &Node| matches!(node, Node::Var(var) if self.tables.vars[*var].mutable);
        kind.exprs().into_iter().any(|expr| expr.any(|node| matches!(node, Node::Load(_)) || is_mutable(node)))
    }

    /// Whether LLVM can turn the whole statement into selects.
    fn is_flat(&self, stmt: &Stmt) -> bool {
        let mut is_flat = stmt.exits().iter().all(|label| self.survey.divergent.contains(label));
        each_stmt(std::slice::from_ref(stmt), &mut |Stmt { id, kind, .. }| {
            is_flat &= match kind {
                Kind::Let(..) => !self.survey.is_uniform(kind) || !self.is_ordered(kind),
                Kind::Declare(_) | Kind::Assign(Target::Var(_), ..) => !self.survey.is_uniform(kind),
                Kind::If(..) | Kind::Block(..) | Kind::Break(_) => !self.survey.rare.contains(id),
                _ => false,
            }
        });
        is_flat
    }

    fn block(&mut self, block: Block, out: &mut Block) {
        let mut rest = block.into_iter();
        while let Some(stmt) = rest.next() {
            let is_uniform = self.survey.is_uniform(&stmt.kind);
            let reads = stmt.kind.exprs().into_iter().any(|expr| expr.any(|node| matches!(node, Node::Load(_))));
            let needs_a_lane = match stmt.kind {
                Kind::For(_) | Kind::Loop(_) => true,
                Kind::Check(..) => is_uniform,
                _ => is_uniform && reads,
            };
            if needs_a_lane && self.may_be_idle {
                let any = self.any(Expr::truth(true), out);
                self.may_be_idle = false;
                let body = self.apart([stmt].into_iter().chain(rest).collect());
                self.may_be_idle = true;
                return out.push(self.stmt(Kind::If(any, body, Vec::new())));
            } else if !is_uniform {
                self.varying(stmt, out);
                continue;
            }
            // The rest goes ahead of the lane loop that is being gathered.
            if reads && self.stores.is_some() || matches!(stmt.kind, Kind::Check(..) | Kind::Break(_)) {
                self.flush(out);
            }
            out.push(stmt);
        }
    }

    /// A block whose last lane loop ends with it.
    fn apart(&mut self, block: Block) -> Block {
        let mut out = Vec::new();
        self.block(block, &mut out);
        self.flush(&mut out);
        out
    }

    fn varying(&mut self, mut stmt: Stmt, out: &mut Block) {
        let (was_idle, loses_lanes) = (self.may_be_idle, self.survey.loses_lanes(&stmt));
        let (parts_lanes, is_flat) = (self.survey.parts_lanes(&stmt.kind), self.is_flat(&stmt));
        match stmt.kind {
            _ if is_flat => self.gather(stmt, None, out),
            Kind::Assign(Target::Memory(Access { buffer, .. }), ..) | Kind::Atomic(Access { buffer, .. }, ..) => {
                self.gather(stmt, Some(buffer), out);
            }
            Kind::Check(ref passes, ..) => self.rarely(passes.not(), stmt, out),
            Kind::If(ref is_needed, ..) if self.survey.rare.contains(&stmt.id) => {
                self.rarely(is_needed.clone(), stmt, out)
            }
            Kind::If(condition, then, otherwise) if parts_lanes => {
                let blocks = self.branch_as_blocks(&condition, then, otherwise);
                self.block(blocks, out);
            }
            Kind::For(each) if parts_lanes => {
                let blocks = self.range_as_loop(*each);
                self.block(blocks, out);
            }
            Kind::Block(label, body) if parts_lanes => {
                self.block(body, out);
                self.resume(label, out);
            }
            Kind::For(_) | Kind::Loop(_) if loses_lanes => self.repeat_while_active(stmt, out),
            _ => {
                self.flush(out);
                for inner in stmt.kind.blocks_mut() {
                    self.may_be_idle = was_idle;
                    *inner = self.apart(std::mem::take(inner));
                }
                out.push(stmt);
            }
        }
        self.may_be_idle = was_idle || loses_lanes;
    }

    fn divergent_label(&mut self) -> Label {
        let label = self.tables.id();
        self.survey.divergent.insert(label);
        label
    }

    fn leave_unless(&mut self, condition: &Expr, label: Label) -> Stmt {
        let leave = vec![self.stmt(Kind::Break(label))];
        self.stmt(Kind::If(condition.not(), leave, Vec::new()))
    }

    fn branch_as_blocks(&mut self, condition: &Expr, mut then: Block, otherwise: Block) -> Block {
        let (skip, end) = (self.divergent_label(), self.divergent_label());
        then.insert(0, self.leave_unless(condition, skip));
        then.extend((!otherwise.is_empty()).then(|| self.stmt(Kind::Break(end))));
        let both = [self.stmt(Kind::Block(skip, then))].into_iter().chain(otherwise).collect();
        vec![self.stmt(Kind::Block(end, both))]
    }

    fn range_as_loop(&mut self, For { var, start, end, body, .. }: For) -> Block {
        let (next, done) = (self.tables.var("next", start.ty, true), self.divergent_label());
        self.survey.varying.insert(next);
        let head = [
            self.stmt(Kind::Let(var, self.tables.read(next))),
            self.leave_unless(&self.tables.read(var).lt(&end), done),
            self.stmt(Kind::Assign(Target::Var(next), Some(Op::Add), Expr::int(1, start.ty))),
        ];
        let turns = vec![self.stmt(Kind::Loop(head.into_iter().chain(body).collect()))];
        let kinds = [Kind::Declare(next), Kind::Assign(Target::Var(next), None, start), Kind::Block(done, turns)];
        kinds.map(|kind| self.stmt(kind)).into()
    }

    /// A loop that also ends when it has parked every lane.
    fn repeat_while_active(&mut self, mut stmt: Stmt, out: &mut Block) {
        self.flush(out);
        self.parked.extend(stmt.exits().into_iter().filter(|label| self.survey.divergent.contains(label)));
        let (done, body) = (self.tables.id(), stmt.kind.blocks_mut().next().expect("a loop has a body"));
        self.block(std::mem::take(body), body);
        let any = self.any(Expr::truth(true), body);
        body.push(self.leave_unless(&any, done));
        out.push(self.stmt(Kind::Block(done, vec![stmt])));
    }

    /// Runs a statement that cannot be vectorized, only in a block where some lane needs it.
    fn rarely(&mut self, is_needed: Expr, stmt: Stmt, out: &mut Block) {
        let (any, mut body) = (self.any(is_needed, out), Vec::new());
        self.gather(stmt, None, &mut body);
        self.flush(&mut body);
        out.push(self.stmt(Kind::If(any, body, Vec::new())));
    }

    /// Ends the lane loop, which also finds whether a condition holds in any active lane.
    fn any(&mut self, condition: Expr, out: &mut Block) -> Expr {
        let any = self.tables.var("any", Prim::Bool, true);
        out.push(self.stmt(Kind::Declare(any)));
        self.for_all_lanes(
            Kind::Assign(Target::Var(any), Some(Op::Or), self.is_active(!self.parked.is_empty()).and(&condition)),
            out,
        );
        self.flush(out);
        self.tables.read(any)
    }

    fn resume(&mut self, label: Label, out: &mut Block) {
        if self.parked.remove(&label) {
            let state = self.tables.read(self.state);
            let resumed = state.equals(&code(label)).select(&code(0), &state);
            self.for_all_lanes(Kind::Assign(Target::Var(self.state), None, resumed), out);
        }
    }

    fn for_all_lanes(&mut self, kind: Kind, out: &mut Block) {
        if self.stores.is_some() {
            self.flush(out)
        } else {
            self.end_step()
        }
        let stmt = self.stmt(kind);
        self.steps.push(stmt);
    }

    /// Adds a statement for the active lanes.
    fn gather(&mut self, stmt: Stmt, stores: Option<BufferId>, out: &mut Block) {
        if self.stores != stores {
            self.flush(out);
        }
        if self.step.is_empty() {
            self.is_masked = !self.parked.is_empty();
        }
        self.parked.extend(stmt.exits());
        self.stores = stores;
        self.step.push(stmt);
    }

    /// Has each jump out of the step park its lane.
    fn end_step(&mut self) {
        if self.step.is_empty() {
            return;
        }
        let (end, mut step) = (self.tables.id(), std::mem::take(&mut self.step));
        let exits: BTreeSet<_> = step.iter().flat_map(Stmt::exits).collect();
        rewrite(&mut step, &mut |stmt, into| match stmt.kind {
            Kind::Break(label) if exits.contains(&label) => {
                into.extend(
                    [Kind::Assign(Target::Var(self.state), None, code(label)), Kind::Break(end)]
                        .map(|kind| self.stmt(kind)),
                );
            }
            _ => into.push(stmt),
        });
        step.insert(0, self.leave_unless(&self.is_active(self.is_masked), end));
        let step = self.stmt(Kind::Block(end, step));
        self.steps.push(step);
    }

    fn flush(&mut self, out: &mut Block) {
        self.end_step();
        self.stores = None;
        if !self.steps.is_empty() {
            out.push(repeat(
                self.tables,
                self.at,
                (self.survey.lane, Expr::index(self.width)),
                std::mem::take(&mut self.steps),
            ));
        }
    }
}
