//! Walks a codelet, and reaches a verdict on each check and on each write in a parallel loop.

use std::collections::HashMap;
use std::rc::Rc;

use super::poly::Poly;
use super::solver::{Fact, Needs, Solver, Source, Value};
use super::values::Values;
use super::writes::{self, Write};
use crate::error::Result;
use crate::ir::*;

/// One access to memory from inside a parallel loop.
pub struct Touch {
    pub id: StmtId,
    pub at: Place,
    pub access: Access,
    /// `None` for a read. Otherwise the operation, and the value.
    pub write: Option<(Option<Op>, Expr)>,
    pub coordinates: Vec<Value>,
    pub facts: Vec<Rc<Fact>>,
    /// The variable and the start of each loop round it.
    pub loops: Vec<(Poly, Poly)>,
    pub branches: Vec<Branch>,
    /// The access as it can be computed outside each parallel loop round it, outermost first.
    pub outside: Vec<Option<Access>>,
}

/// One side of an `if`: the statement, the side, and the parallel loops that its condition varies with.
pub type Branch = (StmtId, bool, u8);

#[derive(Default)]
pub struct LoopPlan {
    /// The axes, in the order that makes the most accesses contiguous.
    pub order: Vec<usize>,
    pub per_lane: Vec<(BufferId, usize)>,
}

pub struct Findings {
    pub solver: Solver,
    /// The checks that are proved, or hoisted if they have needs.
    pub checks: HashMap<StmtId, Needs>,
    /// For each write, a verdict for each parallel loop that shares its buffer, innermost first.
    pub writes: HashMap<StmtId, Vec<Write>>,
    pub loops: HashMap<StmtId, LoopPlan>,
}

/// The counter and the count of each axis of a loop.
type Axes = Vec<(Poly, Expr)>;

struct Survey<'t> {
    values: Values<'t>,
    wanted: Vec<bool>,
    /// The parallel loops round each array's declaration.
    declared_at: HashMap<BufferId, u8>,
    loops: Vec<(Poly, Poly)>,
    branches: Vec<Branch>,
    touches: Vec<Touch>,
    /// The counters and counts of the `lanes` loop that each touch is in.
    lanes: Vec<(std::ops::Range<usize>, Axes)>,
    checks: HashMap<StmtId, Needs>,
    writes: HashMap<StmtId, Vec<Write>>,
    plans: HashMap<StmtId, LoopPlan>,
}

pub fn run(tables: &Tables, body: &Block) -> Result<Findings> {
    let (declared_at, loops, touches, lanes, checks, writes, plans) = Default::default();
    let mut survey = Survey {
        values: Values::new(tables),
        wanted: wanted(tables, body),
        declared_at,
        loops,
        branches: Vec::new(),
        touches,
        lanes,
        checks,
        writes,
        plans,
    };
    survey.values.ceilings = ceilings(body);
    survey.block(body)?;
    Ok(Findings { solver: survey.values.solver, checks: survey.checks, writes: survey.writes, loops: survey.plans })
}

/// The variables that an index or a condition depends on.
fn wanted(tables: &Tables, body: &Block) -> Vec<bool> {
    let (mut wanted, mut stmts) = (vec![false; tables.vars.len()], Vec::new());
    each_stmt(body, &mut |stmt| stmts.push(&stmt.kind));
    for kind in stmts.into_iter().rev() {
        let exprs = match kind {
            Kind::Let(_, value) if let Node::Load(access) = &*value.node => access.exprs().collect(),
            Kind::Let(var, _) | Kind::Assign(Target::Var(var), ..)
                if !wanted[*var] || tables.vars[*var].ty.is_float() =>
            {
                Vec::new()
            }
            Kind::Assign(Target::Memory(access), ..) => access.exprs().collect(),
            Kind::Check(condition, ..) => vec![condition],
            _ => kind.exprs(),
        };
        exprs
            .into_iter()
            .for_each(|expr| expr.each(&mut |expr| expr.as_var().into_iter().for_each(|var| wanted[var] = true)));
    }
    wanted
}

/// Finds the variables that are only set to constants and divided, like the stride of a reduction tree.
fn ceilings(body: &Block) -> HashMap<VarId, i128> {
    let (mut copies, mut ceilings) = (HashMap::new(), HashMap::new());
    each_stmt(body, &mut |stmt| match &stmt.kind {
        Kind::Let(copy, value) => copies.extend(value.as_var().map(|original| (*copy, original))),
        Kind::Assign(Target::Var(var), op, value) => {
            let is_own = |operand: &Expr| operand.as_var().and_then(|copy| copies.get(&copy)) == Some(var);
            let most = match &*value.node {
                Node::Int(constant @ 0..) if op.is_none() && value.ty.is_int() => Some(*constant),
                Node::Op(Op::Div | Op::Shr, args)
                    if op.is_none() && is_own(&args[0]) && args[1].as_int().is_some_and(|by| by > 0) =>
                {
                    Some(0)
                }
                _ => None,
            };
            let known = ceilings.entry(*var).or_insert(Some(0));
            *known = known.zip(most).map(|(known, most)| most.max(known));
        }
        _ => {}
    });
    ceilings.into_iter().filter_map(|(var, ceiling)| Some((var, ceiling?))).collect()
}

fn diverges(block: &Block) -> bool {
    block.last().is_some_and(|last| match &last.kind {
        Kind::Break(_) | Kind::Loop(_) => true,
        Kind::Check(condition, ..) => condition.is(0),
        Kind::If(_, then, otherwise) => diverges(then) && diverges(otherwise),
        _ => false,
    })
}

impl Survey<'_> {
    fn block(&mut self, block: &Block) -> Result<()> {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    /// Runs `work` on `body`, and forgets what it learned, and what `body` may have changed.
    fn scope(&mut self, body: &Block, repeats: bool, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut contents = self.values.contents.clone();
        if !contents.is_empty() {
            assigned_vars(body).iter().for_each(|var| drop(contents.remove(var)));
        }
        if repeats {
            self.values.contents.clone_from(&contents);
        }
        let Self { values: Values { solver, meanings, .. }, loops, branches, .. } = self;
        let before = (solver.facts.len(), solver.usual.clone(), meanings.len(), loops.len(), branches.len());
        work(self)?;
        self.values.solver.facts.truncate(before.0);
        (self.values.solver.usual, self.values.contents) = (before.1, contents);
        if self.values.depth == 0 {
            self.values.meanings.truncate(before.2);
        }
        self.loops.truncate(before.3);
        self.branches.truncate(before.4);
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match &stmt.kind {
            Kind::Let(var, value) => {
                if let Node::Load(access) = &*value.node {
                    self.touch(stmt, access, None);
                }
                self.values.define(*var, value, self.wanted[*var]);
            }
            Kind::Assign(Target::Var(var), None, value) if self.wanted[*var] => {
                _ = self.values.contents.insert(*var, value.clone())
            }
            Kind::Assign(Target::Var(var), ..) | Kind::Declare(var) => _ = self.values.contents.remove(var),
            Kind::Assign(Target::Memory(access), op, value) => self.touch(stmt, access, Some((*op, value.clone()))),
            Kind::Array(buffer) => _ = self.declared_at.insert(*buffer, self.values.depth),
            Kind::Assume(fact) => {
                self.values.assume(fact, true, Source::Structure);
                self.note_usual();
            }
            Kind::Check(condition, site, _) => {
                let proof = self.values.prove(condition);
                if proof.as_ref().is_none_or(|needs| !needs.is_empty()) {
                    let is_assertion = self.values.tables.sites[*site].what == "assertion";
                    self.values.assume(condition, true, if is_assertion { Source::Branch } else { Source::Check });
                }
                self.checks.extend(proof.map(|needs| (stmt.id, needs)));
            }
            Kind::If(condition, then, otherwise) => {
                for (truth, branch) in
                    [(true, then), (false, otherwise)].into_iter().filter(|(_, branch)| !branch.is_empty())
                {
                    self.scope(branch, false, |this| {
                        this.values.assume(condition, truth, Source::Branch);
                        this.branches.push((stmt.id, truth, this.values.level(condition)));
                        this.block(branch)
                    })?;
                }
                if diverges(then) != diverges(otherwise) {
                    self.values.assume(condition, diverges(otherwise), Source::Branch);
                    self.branches.push((stmt.id, diverges(otherwise), self.values.level(condition)));
                }
            }
            Kind::Block(_, body) => self.scope(body, false, |this| this.block(body))?,
            Kind::Loop(body) => self.scope(body, true, |this| this.block(body))?,
            Kind::For(each) => self.scope(&each.body, true, |this| {
                let (start, end) = (this.values.exact(&each.start), this.values.exact(&each.end));
                this.count(each.var, &start, &end);
                this.block(&each.body)
            })?,
            Kind::Parallel(each) => self.scope(&each.body, true, |this| this.parallel(stmt.id, each))?,
            _ => {}
        }
        Ok(())
    }

    /// Enters a loop of `var` from `start` up to `end`.
    fn count(&mut self, var: VarId, start: &Value, end: &Value) -> Poly {
        let counter = Value::from(self.values.forget(var));
        for (low, high, gap) in [(start, end, 1), (start, &counter, 0), (&counter, end, 1)] {
            self.values.learn(high.with(low, |high, low| (high - low).plus(-gap)), Source::Structure);
        }
        self.loops.push((counter.poly.clone(), start.poly.clone()));
        self.note_usual();
        counter.poly
    }

    fn note_usual(&mut self) {
        if self.values.depth > 0 {
            self.values.solver.usual = self.values.if_loops_are_long(&self.values.solver.facts, &self.loops, |_| 1);
        }
    }

    fn touch(&mut self, stmt: &Stmt, access: &Access, write: Option<(Option<Op>, Expr)>) {
        let (depth, declared) = (self.values.depth, self.declared_at.get(&access.buffer).copied().unwrap_or(0));
        // An array of a group is recorded even outside its lanes, since that keeps it out of registers.
        if depth == 0 || declared == 2 {
            return;
        }
        let coordinates = access.coordinates().map(|coordinate| self.values.exact(coordinate)).collect();
        let outside = (1..=depth).map(|depth| {
            let mut outside = access.clone();
            let computed =
                outside.exprs_mut().try_for_each(|index| self.values.outside(index, depth).map(|value| *index = value));
            computed.map(|()| outside)
        });
        let outside = if write.is_some() { outside.collect() } else { Vec::new() };
        let (facts, loops) = (self.values.solver.facts.clone(), self.loops.clone());
        self.touches.push(Touch {
            id: stmt.id,
            at: stmt.at,
            access: access.clone(),
            write,
            coordinates,
            facts,
            loops,
            branches: self.branches.clone(),
            outside,
        });
    }

    fn parallel(&mut self, id: StmtId, each: &Parallel) -> Result<()> {
        // A mutable variable that the loop only reads is a constant for its length.
        let (tables, mut changing) = (self.values.tables, assigned_vars(&each.body));
        each_stmt(&each.body, &mut |stmt| match &stmt.kind {
            Kind::Declare(var) => _ = changing.insert(*var),
            Kind::Let(_, value)
                if let Some(var) = value.as_var()
                    && tables.vars[var].mutable
                    && !changing.contains(&var)
                    && !self.values.contents.contains_key(&var) =>
            {
                self.values.forget(var);
                self.values.contents.insert(var, tables.read(var));
            }
            _ => {}
        });
        let (counts, first): (Vec<_>, _) =
            (each.axes.iter().map(|axis| self.values.exact(&axis.1)).collect(), self.touches.len());
        self.values.depth += 1;
        let counters: Vec<_> =
            each.axes.iter().zip(&counts).map(|(axis, count)| self.count(axis.0, &Value::default(), count)).collect();
        self.block(&each.body)?;
        let depth = self.values.depth;
        self.values.depth -= 1;

        let is_shared =
            |touch: &&Touch| self.declared_at.get(&touch.access.buffer).is_none_or(|&declared| declared < depth);
        let is_alone = each.axes.iter().all(|axis| axis.1.is(1));
        let shared: Vec<_> = self.touches[first..].iter().filter(is_shared).filter(|_| !is_alone).collect();
        for (write, verdict) in writes::classify(&mut self.values, &shared, (depth, &counters), each.trusted)? {
            self.writes.entry(write).or_default().push(verdict);
        }
        let mut plan = LoopPlan { order: contiguous_order(&shared, &counters), per_lane: Vec::new() };
        if each.kind == Parallelism::Lanes {
            self.lanes.push((
                first..self.touches.len(),
                counters.into_iter().zip(each.axes.iter().map(|axis| axis.1.clone())).collect(),
            ));
        } else {
            let arrays =
                self.declared_at.iter().filter(|(_, declared)| **declared == 1 && each.kind == Parallelism::Groups);
            plan.per_lane = arrays
                .filter_map(|(&buffer, _)| Some((buffer, self.lane_indices(buffer, each.group_size())?)))
                .collect();
            plan.per_lane.sort_unstable();
            self.touches.clear();
            self.lanes.clear();
        }
        self.plans.insert(id, plan);
        Ok(())
    }

    /// How many leading indices of a group's array choose the lane, if every access has them choose its own.
    fn lane_indices(&self, buffer: BufferId, size: u64) -> Option<usize> {
        let Buffer { element, space, .. } = &self.values.tables.buffers[buffer];
        let nested = std::iter::successors(Some(element), |layout| {
            if let Layout::Array(item, _) = layout { Some(&**item) } else { None }
        });
        let lengths =
            nested.filter_map(|layout| if let Layout::Array(_, length) = layout { Some(*length) } else { None });
        let lengths: Vec<u64> = space.length().into_iter().chain(lengths).collect();
        let indices = (1..=lengths.len()).find(|&count| lengths[..count].iter().product::<u64>() == size)?;
        let mut touches = self.touches.iter().enumerate().filter(|(_, touch)| touch.access.buffer == buffer).peekable();
        touches.peek()?;
        for (at, touch) in touches {
            let axes = &self.lanes.iter().find(|lanes| lanes.0.contains(&at))?.1;
            let mut lane = (Poly::default(), 1);
            for (counter, count) in axes {
                lane = (&lane.0 + &counter.times(lane.1), lane.1.checked_mul(count.as_int()?)?);
            }
            let chosen = touch.coordinates[..indices].iter().zip(&lengths);
            let flat = chosen.into_iter().try_fold(Poly::default(), |flat, (index, &length)| {
                index.needs.is_empty().then(|| &flat.times(length.into()) + &index.poly)
            })?;
            (flat == lane.0 && lane.1 <= size.into()).then_some(())?;
        }
        Some(indices)
    }
}

/// Puts first the axis along which the most accesses step by one element.
fn contiguous_order(touches: &[&Touch], counters: &[Poly]) -> Vec<usize> {
    let score = |counter: &Poly| {
        let (sym, mut score) = (counter.symbols().next().expect("a counter is an unknown"), 0);
        for touch in touches {
            let steps = |coordinate: &Value| coordinate.poly.coefficient(sym).as_constant().map(i128::abs);
            let is_contiguous = steps(&touch.coordinates[0]) == Some(1)
                && touch.coordinates[1..].iter().all(|other| steps(other) == Some(0));
            score += usize::from(is_contiguous) * if touch.write.is_some() { 3 } else { 2 };
        }
        score
    };
    let mut order: Vec<_> = (0..counters.len()).collect();
    order.sort_by_cached_key(|&axis| std::cmp::Reverse(score(&counters[axis])));
    order
}
