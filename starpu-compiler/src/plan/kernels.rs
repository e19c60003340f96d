//! Builds the body of each kernel: its loops over threads, its barriers, its reductions and its ways to fail.

use std::collections::BTreeSet;

use super::shortcuts;
use crate::ir::*;
use crate::prim::Prim;

/// The most blocks in a launch that reduces, and the most threads in a block that is no work-group. The runtime's
/// `geometry` keeps to both.
pub const MAX_PARTS: u64 = 1024;
const BLOCK: u64 = 256;
/// A thread that can fail looks for others' failures after this many iterations.
const PATIENCE: u64 = 64;
/// The bytes at the start of a histogram that each block counts in shared memory.
const SHARED_BINS: u64 = 4096;

#[derive(Default)]
pub struct Built {
    pub body: Block,
    /// The size of a work-group.
    pub lanes: Option<u64>,
    /// Arrays in shared memory.
    pub shared: Vec<BufferId>,
    /// Those of them that are in registers instead, where a group has more than one thread.
    pub per_lane: Vec<(BufferId, usize)>,
    pub fallible: bool,
    /// Whether no iteration depends on another through memory.
    pub independent: bool,
    /// Whether each block has work to do at its end, so that there should be few.
    pub merges: bool,
    /// An `if` of which only CUDA gets the first branch, and the iterations that a thread takes at once there.
    pub shortcut: Option<(StmtId, u64)>,
}

impl Built {
    pub fn threads(&self) -> u64 {
        self.lanes.unwrap_or(BLOCK)
    }
}

/// A reduction: each block leaves its part, and the next kernel merges those into `total`.
pub struct Partial {
    pub var: VarId,
    pub op: Op,
    pub parts: BufferId,
    pub total: VarId,
}

struct Builder<'t> {
    tables: &'t mut Tables,
    at: Place,
    built: Built,
    /// Where a thread goes when it has failed.
    exit: Label,
}

fn has_check(block: &Block) -> bool {
    block.iter().any(|stmt| stmt.contains(&|kind| matches!(kind, Kind::Check(..))))
}

fn builder(tables: &mut Tables, at: Place) -> Builder<'_> {
    Builder { exit: tables.id(), tables, at, built: Built::default() }
}

pub fn serial(tables: &mut Tables, mut body: Block, at: Place) -> Built {
    let mut this = builder(tables, at);
    this.checks(&mut body, this.exit, None);
    let body = vec![this.stmt(Kind::Block(this.exit, body))];
    Built { body, ..this.built }
}

/// A loop in which the threads along an axis share the numbers below `end`.
pub(super) fn over_threads(var: VarId, end: &Expr, axis: usize, body: Block) -> For {
    let [start, step] = [Thread::Global(axis), Thread::Globals(axis)].map(|what| Expr::thread(what).cast(end.ty));
    For { var, start, end: end.clone(), step: Some(step), body }
}

/// What the host must work out before the launch is added to `host`.
pub fn parallel(tables: &mut Tables, mut each: Parallel, partials: &[Partial], at: Place, host: &mut Block) -> Built {
    let (mut this, is_groups) = (builder(tables, at), each.kind == Parallelism::Groups);
    let histograms = super::scatter::scattered(this.tables, &each);
    (this.built.lanes, this.built.per_lane) = (is_groups.then(|| each.group_size()), each.per_lane.clone());
    this.built.independent =
        each.in_order.is(0) && !each.body.iter().any(|stmt| stmt.contains(&|kind| matches!(kind, Kind::Atomic(..))));
    let (mut kernel, mut body, mut merges) =
        (this.start_reductions(&each.reductions), std::mem::take(&mut each.body), Vec::new());
    // Three of these, and the trees of reductions, fit the shared memory of any device.
    for histogram in histograms.into_iter().take(3) {
        merges.push(this.count_in_shared_memory(histogram, &mut body, &mut kernel));
    }
    this.built.merges = !merges.is_empty() || !partials.is_empty();
    if is_groups {
        let outer = each.reductions.iter().map(|reduction| reduction.0).collect();
        let failed = has_check(&body).then(|| this.shared("failed", Prim::U32, 1));
        if let Some(flag) = failed {
            kernel.extend([
                this.leader(Kind::Assign(Target::Memory(first(flag)), None, Expr::int(0, Prim::U32))),
                this.stmt(Kind::Barrier),
            ]);
        }
        body = this.group(body, &outer, failed);
    } else if has_check(&body) {
        this.checks(&mut body, this.exit, None);
        let turns = this.tables.var("turns", Prim::Usize, true);
        kernel.push(this.stmt(Kind::Declare(turns)));
        let stop = this.when(Expr::thread(Thread::Failed), [Kind::Break(this.exit)]);
        let is_due = this.tables.read(turns).rem(&Expr::index(PATIENCE)).equals(&Expr::index(0));
        body.splice(
            ..0,
            [Kind::Assign(Target::Var(turns), Some(Op::Add), Expr::index(1)), this.when(is_due, [stop])]
                .map(|kind| this.stmt(kind)),
        );
    }
    let shortcut = shortcuts::find(this.tables, &each, &body, at, host);
    if shortcut.is_some() {
        body = shortcuts::folded(this.tables, body);
    }
    for (axis, (var, end)) in each.axes.iter().enumerate() {
        let mut turns = over_threads(*var, end, axis, body);
        if is_groups {
            (turns.start, turns.step) = (Expr::thread(Thread::Group(axis)), Some(Expr::thread(Thread::Groups(axis))));
        }
        body = vec![this.stmt(Kind::For(Box::new(turns)))];
    }
    if let Some(shortcut) = shortcut {
        body = vec![this.stmt(Kind::If(shortcut.when, shortcut.body, body))];
        this.built.shortcut = Some((body[0].id, shortcut.width));
    }
    kernel.push(this.stmt(Kind::Block(this.exit, body)));
    kernel.extend(merges.into_iter().flatten());
    for Partial { var, op, parts, .. } in partials {
        let total = this.combine(*var, *op, &mut kernel);
        kernel.push(this.leader(Kind::Assign(
            Target::Memory(Access::element(*parts, Expr::thread(Thread::Block))),
            None,
            total,
        )));
    }
    Built { body: kernel, ..this.built }
}

/// Makes a serial kernel one of a block, which first merges the parts that `blocks` blocks left.
pub fn merge_before(tables: &mut Tables, serial: Built, partials: &[Partial], blocks: VarId, at: Place) -> Built {
    let (mut this, mut kernel) = (Builder { built: serial, ..builder(tables, at) }, Vec::new());
    for &Partial { op, parts, total, .. } in partials {
        let ty = this.tables.vars[total].ty;
        let var = this.tables.var("merged", ty, true);
        kernel.extend(this.start_reductions(&[(var, op)]));
        let take = |this: &mut Builder<'_>, k: Expr| {
            vec![this.stmt(Kind::Assign(Target::Var(var), Some(op), Expr::load(Access::element(parts, k), ty)))]
        };
        kernel.push(this.over_lanes(this.tables.read(blocks), take));
        let merged = this.combine(var, op, &mut kernel);
        kernel.push(this.stmt(Kind::Let(total, merged)));
    }
    let rest = std::mem::take(&mut this.built.body);
    kernel.push(this.stmt(Kind::If(Expr::thread(Thread::Lane).equals(&Expr::index(0)), rest, Vec::new())));
    Built { body: kernel, ..this.built }
}

fn first(buffer: BufferId) -> Access {
    Access::element(buffer, Expr::index(0))
}

impl Builder<'_> {
    fn stmt(&mut self, kind: Kind) -> Stmt {
        self.tables.stmt(self.at, kind)
    }

    fn when<const N: usize>(&mut self, condition: Expr, kinds: [Kind; N]) -> Kind {
        Kind::If(condition, kinds.map(|kind| self.stmt(kind)).into(), Vec::new())
    }

    /// A statement that only the first thread of a block runs.
    fn leader(&mut self, kind: Kind) -> Stmt {
        let kind = self.when(Expr::thread(Thread::Lane).equals(&Expr::index(0)), [kind]);
        self.stmt(kind)
    }

    fn define(&mut self, name: &str, value: Expr, into: &mut Block) -> Expr {
        if value.is_literal() {
            return value;
        }
        let var = self.tables.var(name, value.ty, false);
        into.push(self.stmt(Kind::Let(var, value)));
        self.tables.read(var)
    }

    fn shared(&mut self, name: &str, ty: Prim, length: u64) -> BufferId {
        let (element, space) = (Layout::Scalar(ty), Space::Local { length });
        // No name of the user's has a space in it.
        let name = format!("group {name}");
        let known = self.built.shared.iter().copied().find(|&buffer| {
            (&self.tables.buffers[buffer].name, &self.tables.buffers[buffer].element) == (&name, &element)
        });
        known.unwrap_or_else(|| {
            self.built.shared.push(self.tables.buffer(&name, element, space));
            self.built.shared[self.built.shared.len() - 1]
        })
    }

    /// A loop in which the threads of a block share the numbers below `end`.
    fn over_lanes(&mut self, end: Expr, body: impl FnOnce(&mut Self, Expr) -> Block) -> Stmt {
        let var = self.tables.var("lane", Prim::Usize, false);
        let (start, step, body) =
            (Expr::thread(Thread::Lane), Some(Expr::thread(Thread::Lanes)), body(self, self.tables.read(var)));
        self.stmt(Kind::For(Box::new(For { var, start, end, step, body })))
    }

    /// Turns each check into a report and a jump, with `flag` raised for the rest of the group.
    fn checks(&mut self, block: &mut Block, exit: Label, flag: Option<BufferId>) {
        rewrite(block, &mut |stmt, into| {
            let Kind::Check(condition, site, values) = stmt.kind else { return into.push(stmt) };
            self.built.fallible = true;
            let raise = flag.map(|flag| Kind::Atomic(first(flag), None, Expr::int(1, Prim::U32)));
            let failure = [Kind::Fail(site, values)].into_iter().chain(raise).chain([Kind::Break(exit)]);
            let failure = failure.map(|kind| self.tables.stmt(stmt.at, kind)).collect();
            into.push(Stmt { kind: Kind::If(condition.not(), failure, Vec::new()), ..stmt });
        });
    }

    /// Sends accumulations into the first elements of a buffer to a copy in shared memory. Returns the code that merges it.
    fn count_in_shared_memory(
        &mut self,
        (buffer, ty, op): (BufferId, Prim, Op),
        body: &mut Block,
        before: &mut Block,
    ) -> [Stmt; 2] {
        let (length, identity) = (SHARED_BINS / ty.bytes(), op.identity(ty));
        let bins = self.shared(&format!("{} {buffer}", self.tables.buffers[buffer].name), ty, length);
        before.extend([Kind::Fill(bins, identity.clone()), Kind::Barrier].map(|kind| self.stmt(kind)));
        rewrite(body, &mut |stmt, into| match &stmt.kind {
            Kind::Atomic(access, op, value) if access.buffer == buffer => {
                let near = vec![self.stmt(Kind::Atomic(Access::element(bins, access.position()), *op, value.clone()))];
                into.push(self.stmt(Kind::If(access.position().lt(&Expr::index(length)), near, vec![stmt])));
            }
            _ => into.push(stmt),
        });
        // A bin that has changed is in bounds.
        let bits = |value: &Expr| {
            if ty.is_float() { Expr::op(Op::Bits, ty.unsigned(), vec![value.clone()]) } else { value.clone() }
        };
        let merge = self.over_lanes(Expr::index(length), |this, k| {
            let mut turn = Vec::new();
            let part = this.define("part", Expr::load(Access::element(bins, k.clone()), ty), &mut turn);
            let merge = this.when(
                bits(&part).equals(&bits(&identity)).not(),
                [Kind::Atomic(Access::element(buffer, k), Some(op), part)],
            );
            turn.push(this.stmt(merge));
            turn
        });
        [self.stmt(Kind::Barrier), merge]
    }

    fn start_reductions(&mut self, reductions: &[(VarId, Op)]) -> Block {
        let start = |&(var, op): &(VarId, Op)| {
            [Kind::Declare(var), Kind::Assign(Target::Var(var), None, op.identity(self.tables.vars[var].ty))]
        };
        reductions.iter().flat_map(start).collect::<Vec<_>>().into_iter().map(|kind| self.stmt(kind)).collect()
    }

    /// Merges every thread's `var` in a fixed tree, and gives each thread the result. Shuffles make its first levels.
    fn combine(&mut self, var: VarId, op: Op, into: &mut Block) -> Expr {
        let (ty, bits, threads) = (self.tables.vars[var].ty, Expr::thread(Thread::WarpBits), self.built.threads());
        let (tree, level, lane) = (
            self.shared("tree", ty, threads),
            self.tables.var("level", Prim::Usize, false),
            Expr::thread(Thread::Lane),
        );
        let (slot, distance) =
            (|at: &Expr| Access::element(tree, at.clone()), Expr::index(1).binary(Op::Shl, &self.tables.read(level)));
        let levels = |this: &mut Self, start: Expr, end: Expr, body: Vec<Kind>| {
            let body = body.into_iter().map(|kind| this.stmt(kind)).collect();
            Kind::For(Box::new(For { var: level, start, end, step: None, body }))
        };
        let other = Expr::op(Op::Shuffle, ty, vec![self.tables.read(var), distance.cast(Prim::U32)]);
        let theirs = self.tables.var("theirs", ty, false);
        let exchange =
            vec![Kind::Let(theirs, other), Kind::Assign(Target::Var(var), Some(op), self.tables.read(theirs))];
        let partner = lane.add(&distance);
        let merge = Kind::Assign(Target::Memory(slot(&lane)), Some(op), Expr::load(slot(&partner), ty));
        let leads = lane.and(&distance.add(&distance).sub(&Expr::index(1))).equals(&Expr::index(0));
        let merge = self.when(leads.and(&partner.lt(&Expr::thread(Thread::Lanes))), [merge]);
        let steps = [
            levels(self, Expr::index(0), bits.clone(), exchange),
            Kind::Assign(Target::Memory(slot(&lane)), None, self.tables.read(var)),
            Kind::Barrier,
            levels(self, bits, Expr::index(threads.next_power_of_two().ilog2().into()), vec![merge, Kind::Barrier]),
        ];
        into.extend(steps.map(|kind| self.stmt(kind)));
        let total = self.define("total", Expr::load(first(tree), ty), into);
        into.push(self.stmt(Kind::Barrier));
        total
    }

    /// The code of a group. Every thread computes its scalars alike, and the first makes its writes.
    fn group(&mut self, block: Block, reduced: &BTreeSet<VarId>, failed: Option<BufferId>) -> Block {
        let mut into = Vec::new();
        for mut stmt in block {
            self.at = stmt.at;
            let in_memory = match stmt.kind {
                Kind::Array(buffer) => {
                    self.built.shared.push(buffer);
                    continue;
                }
                Kind::Parallel(each) => {
                    self.lanes(*each, failed, &mut into);
                    continue;
                }
                Kind::Assign(Target::Var(var), ..) if reduced.contains(&var) => {
                    stmt = self.leader(stmt.kind);
                    false
                }
                Kind::Assign(Target::Memory(_), ..) | Kind::Atomic(..) => {
                    stmt = self.leader(stmt.kind);
                    true
                }
                Kind::Fill(..) => true,
                Kind::Let(_, ref value) => {
                    matches!(&*value.node, Node::Load(access) if !self.tables.buffers[access.buffer].space.is_constant())
                }
                Kind::Check(..) => {
                    let mut alone = vec![stmt];
                    self.checks(&mut alone, self.exit, None);
                    into.append(&mut alone);
                    continue;
                }
                _ => {
                    stmt.kind
                        .blocks_mut()
                        .for_each(|inner| *inner = self.group(std::mem::take(inner), reduced, failed));
                    false
                }
            };
            into.push(stmt);
            into.extend(in_memory.then(|| self.stmt(Kind::Barrier)));
        }
        into
    }

    fn lanes(&mut self, each: Parallel, failed: Option<BufferId>, into: &mut Block) {
        let Parallel { axes, mut body, reductions, in_order, .. } = each;
        let (failed, skip) = (failed.filter(|_| has_check(&body)), self.tables.id());
        self.checks(&mut body, skip, failed);
        let so_far: Vec<_> =
            reductions.iter().map(|&(var, _)| self.define("before", self.tables.read(var), into)).collect();
        into.extend(
            self.start_reductions(&reductions).into_iter().filter(|stmt| !matches!(stmt.kind, Kind::Declare(_))),
        );

        let count = self.define("lanes", axes.iter().fold(Expr::index(1), |count, axis| count.mul(&axis.1)), into);
        let turn = |this: &mut Self, mut lane: Expr| {
            let mut turn = Vec::new();
            for (axis, (var, count)) in axes.iter().enumerate() {
                turn.push(
                    this.stmt(Kind::Let(*var, if axis + 1 == axes.len() { lane.clone() } else { lane.rem(count) })),
                );
                lane = lane.div(count);
            }
            turn.push(this.stmt(Kind::Block(skip, body)));
            turn
        };
        if in_order.is(0) {
            into.extend([self.over_lanes(count, turn), self.stmt(Kind::Barrier)]);
        } else {
            // In order, the lanes take one turn each, on the thread that would have run them anyway.
            let (var, me, width) =
                (self.tables.var("turn", Prim::Usize, false), Expr::thread(Thread::Lane), Expr::thread(Thread::Lanes));
            let (round, mut body) = (self.tables.read(var), Vec::new());
            let lane = self.define("lane", in_order.select(&round, &round.mul(&width).add(&me)), &mut body);
            let turn = turn(self, lane.clone());
            body.extend(
                [Kind::If(lane.rem(&width).equals(&me).and(&lane.lt(&count)), turn, Vec::new()), Kind::Barrier]
                    .map(|kind| self.stmt(kind)),
            );
            let end = self.define("turns", in_order.select(&count, &count.div(&width).add(&Expr::index(1))), into);
            into.push(self.stmt(Kind::For(Box::new(For { var, start: Expr::index(0), end, step: None, body }))));
        }
        if let Some(flag) = failed {
            let any = self.define("any_failed", Expr::load(first(flag), Prim::U32), into);
            let leave = self.when(any.equals(&Expr::int(1, Prim::U32)), [Kind::Break(self.exit)]);
            into.extend([Kind::Barrier, leave].map(|kind| self.stmt(kind)));
        }
        for (&(var, op), before) in reductions.iter().zip(so_far) {
            let total = self.combine(var, op, into);
            into.push(self.stmt(Kind::Assign(Target::Var(var), None, before.binary(op, &total))));
        }
    }
}
