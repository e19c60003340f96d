//! Estimates the work of a task, and of one iteration of each parallel loop.

use std::collections::{HashMap, HashSet};

use super::lanes::Plans;
use crate::ir::*;
use crate::prim::Prim;

/// The turns assumed of a loop whose length cannot be foreseen.
pub const GUESS: f64 = 16.0;
/// Operations that one thread of a device makes in the time of a launch.
const LAUNCH: f64 = 1000.0;

/// What a cost counts.
#[derive(Clone, Copy)]
pub enum Measure<'p> {
    /// Every operation.
    Work,
    /// The same, where a vector operation counts once.
    OnOneCore(&'p Plans),
    /// Those that must follow each other, however many threads there are.
    Span,
}

/// Simple operations, as an `f64` expression.
pub struct Cost {
    pub operations: Expr,
    /// Whether no loop's length was guessed.
    pub bounded: bool,
    /// Calls of other codelets, each with the number of times that it is made.
    pub calls: Vec<(Expr, Call)>,
}

fn number(value: f64) -> Expr {
    Expr::float(value, Prim::F64)
}

/// The cost of an expression's last step.
pub fn own_weight(expr: &Expr) -> f64 {
    const QUICK: [&str; 9] =
        ["abs", "floor", "ceil", "trunc", "copysign", "mul_add", "count_ones", "leading_zeros", "trailing_zeros"];
    match &*expr.node {
        Node::Op(Op::Math(name), _) if QUICK.contains(name) => 1.0,
        Node::Op(Op::Div | Op::Rem | Op::Math("sqrt" | "round" | "round_ties_even"), _) => 8.0,
        Node::Op(Op::Math(_), _) => 40.0,
        Node::Op(Op::Opaque | Op::Input(_), _) => 0.0,
        Node::Op(..) | Node::Load(_) => 1.0,
        _ => 0.0,
    }
}

/// The cost of all its steps.
pub fn weight(expr: &Expr) -> f64 {
    let mut total = 0.0;
    expr.each(&mut |expr| total += own_weight(expr));
    total
}

/// Works out expressions ahead of the code that computes them.
pub struct Foresight<'t> {
    tables: &'t Tables,
    measure: Measure<'t>,
    /// Variables of the code in question, with their values if those can be foreseen.
    inner: HashMap<VarId, Option<Expr>>,
    /// Those whose value is only typical.
    typical: HashSet<VarId>,
    definitions: HashMap<VarId, Expr>,
}

impl<'t> Foresight<'t> {
    pub fn new(tables: &'t Tables, measure: Measure<'t>) -> Self {
        Self { tables, measure, inner: HashMap::new(), typical: HashSet::new(), definitions: HashMap::new() }
    }

    fn foresee(&self, expr: &Expr) -> Option<Expr> {
        let value = |var| self.inner.get(&var).cloned().unwrap_or_else(|| Some(self.tables.read(var)));
        if expr.any(|node| matches!(node, Node::Load(_))) { None } else { expr.substitute(&value) }
    }

    /// The value of an expression in terms of what is defined outside the code that has been costed.
    pub fn exactly(&self, expr: &Expr) -> Option<Expr> {
        self.foresee(expr).filter(|_| !self.is_typical(expr))
    }

    fn is_typical(&self, expr: &Expr) -> bool {
        expr.any(|node| matches!(node, Node::Var(var) if self.typical.contains(var)))
    }

    fn turns(&mut self, var: VarId, start: &Expr, end: &Expr, cost: &mut Cost) -> Expr {
        let ends = self.foresee(start).zip(self.foresee(end));
        let is_fixed = || Sum::of(end, &self.definitions).beyond(&Sum::of(start, &self.definitions)).is_some();
        cost.bounded &= ends.is_some() && (!self.is_typical(start) && !self.is_typical(end) || is_fixed());
        let count = ends.map(|(start, end)| (Expr::op(Op::Count, Prim::Usize, vec![start.clone(), end]), start));
        self.inner.insert(var, count.as_ref().map(|(count, start)| start.advance(&count.div(&Expr::index(2)))));
        self.typical.insert(var);
        count.map_or(number(GUESS), |(count, _)| count.cast(Prim::F64))
    }

    /// The cost of a block, which is one iteration of a loop with these counters, if there are any.
    pub fn cost(&mut self, block: &Block, counters: &[(VarId, Expr)]) -> Cost {
        let mut cost = Cost { operations: number(0.0), bounded: true, calls: Vec::new() };
        counters.iter().for_each(|(var, count)| _ = self.turns(*var, &Expr::index(0), count, &mut cost));
        cost.operations = self.block(block, &number(1.0), &mut cost);
        cost
    }

    fn block(&mut self, block: &Block, times: &Expr, cost: &mut Cost) -> Expr {
        let (mut straight, mut loops) = (0.0, Vec::new());
        for stmt in block {
            straight += stmt.kind.exprs().into_iter().map(weight).sum::<f64>()
                + f64::from(u8::from(!matches!(stmt.kind, Kind::Let(..))));
            let turns = match &stmt.kind {
                Kind::Let(var, value) => {
                    self.typical.extend(self.is_typical(value).then_some(*var));
                    self.inner.insert(*var, self.foresee(value));
                    self.definitions.insert(*var, value.clone());
                    continue;
                }
                Kind::Declare(var) => {
                    self.inner.insert(*var, None);
                    continue;
                }
                Kind::Fill(buffer, _) => {
                    straight += self.tables.bytes(*buffer) as f64 / 16.0;
                    continue;
                }
                Kind::Atomic(..) => {
                    straight += 4.0;
                    continue;
                }
                Kind::Call(_) => {
                    let mut call = stmt.kind.clone();
                    cost.bounded &= !call.exprs().into_iter().any(|arg| self.is_typical(arg));
                    match (
                        call.exprs_mut().into_iter().try_for_each(|arg| self.foresee(arg).map(|value| *arg = value)),
                        call,
                    ) {
                        (Some(()), Kind::Call(call)) => cost.calls.push((times.clone(), *call)),
                        _ => (cost.bounded, straight) = (false, straight + 1e6),
                    }
                    continue;
                }
                Kind::For(each) => self.turns(each.var, &each.start, &each.end, cost),
                Kind::Parallel(each) if each.fallback => continue,
                Kind::Parallel(each) => {
                    let counts = each.axes.iter().map(|(var, count)| self.turns(*var, &Expr::index(0), count, cost));
                    let turns = counts.reduce(|a, b| a.mul(&b)).expect("a loop has an axis");
                    match self.measure {
                        Measure::OnOneCore(plans) if let Some(plan) = plans.get(&stmt.id) => {
                            turns.mul(&number(plan.gain.recip()))
                        }
                        Measure::Work | Measure::OnOneCore(_) => turns,
                        Measure::Span => {
                            straight += if each.kind == Parallelism::Lanes { 10.0 } else { LAUNCH };
                            number(1.0)
                        }
                    }
                }
                Kind::Loop(_) => {
                    cost.bounded = false;
                    number(GUESS)
                }
                _ => number(1.0),
            };
            for inner in stmt.kind.blocks() {
                let inner = self.block(inner, &times.mul(&turns), cost);
                let inner = if matches!(stmt.kind, Kind::If(..) | Kind::Block(..)) {
                    inner
                } else {
                    turns.mul(&inner.add(&number(1.0)))
                };
                match inner.as_float() {
                    Some(known) => straight += known,
                    None => loops.push(inner),
                }
            }
        }
        loops.iter().fold(number(straight), |sum, more| sum.add(more))
    }
}

/// Whether the code ends whatever its data holds: no loop's length comes from the data, bar a CSR's rows.
pub fn always_ends(tables: &Tables, body: &Block) -> bool {
    fn depends(expr: &Expr, on: &[bool]) -> bool {
        match &*expr.node {
            Node::Var(var) => on[*var],
            Node::Load(_) => true,
            Node::Op(op, args) => *op != Op::Opaque && args.iter().any(|arg| depends(arg, on)),
            _ => false,
        }
    }
    let (mut on_data, mut ends): (Vec<_>, _) = (tables.vars.iter().map(|var| var.mutable).collect(), true);
    each_stmt(body, &mut |stmt| match &stmt.kind {
        Kind::Let(var, value) => on_data[*var] = depends(value, &on_data),
        Kind::Loop(_) => ends = false,
        Kind::For(_) | Kind::Parallel(_) | Kind::Call(_) => {
            ends &= !stmt.kind.exprs().into_iter().any(|bound| depends(bound, &on_data))
        }
        _ => {}
    });
    ends
}
