//! Integers as polynomials, and conditions as facts.

use std::collections::HashMap;
use std::rc::Rc;

use super::poly::{PRIME, Poly, Sym};
use super::solver::{Fact, Needs, Solver, Source, Symbol, Value, merge};
use crate::ir::{Access, Expr, Node, Op, Tables, VarId};
use crate::prim::Prim;

/// An integer modulo 2^width.
#[derive(Clone)]
struct Residue {
    value: Value,
    /// Whether it is known to lie in its type's range, and so to be the integer itself.
    fits: bool,
}

#[derive(Clone, Default)]
pub struct Binding {
    /// What it was defined as, unless it is an unknown of its own.
    definition: Option<Expr>,
    residue: Option<Residue>,
    /// The parallel loops round its definition, and those that it varies with.
    depth: u8,
    level: u8,
}

/// What an unknown stands for, so that the same thing is the same unknown.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Meaning {
    Wrapped(Value, Prim),
    Op(Op, Prim, Vec<Value>),
    Constant(Access),
}

pub struct Values<'t> {
    pub tables: &'t Tables,
    pub solver: Solver,
    bindings: Vec<Binding>,
    /// The most that each of these mutable variables ever holds. None is ever negative.
    pub ceilings: HashMap<VarId, i128>,
    /// Each with the parallel loops round the place where it was made.
    pub meanings: Vec<(Meaning, Sym, u8)>,
    /// What mutable variables are known to hold, in terms of immutable ones.
    pub contents: HashMap<VarId, Expr>,
    /// The parallel loops round the present statement.
    pub depth: u8,
}

impl<'t> Values<'t> {
    pub fn new(tables: &'t Tables) -> Self {
        let bindings = vec![Binding::default(); tables.vars.len()];
        Self {
            tables,
            solver: Solver::new(),
            bindings,
            ceilings: HashMap::new(),
            meanings: Vec::new(),
            contents: HashMap::new(),
            depth: 0,
        }
    }

    /// The parallel loops that a value varies with.
    pub fn level(&self, expr: &Expr) -> u8 {
        let mut level = 0;
        expr.each(&mut |expr| match &*expr.node {
            Node::Var(var) => level = level.max(self.bindings[*var].level),
            Node::Load(access) if !self.tables.buffers[access.buffer].space.is_constant() => level = self.depth,
            _ => {}
        });
        level
    }

    /// The same value, as it can be computed safely just outside the parallel loop at `depth`.
    pub fn outside(&self, expr: &Expr, depth: u8) -> Option<Expr> {
        fn expand(this: &Values<'_>, expr: &Expr, depth: u8, fuel: &std::cell::Cell<u32>) -> Option<Expr> {
            fuel.set(fuel.get().checked_sub(1)?);
            let may_fail = expr.any(|node| match node {
                Node::Load(access) => {
                    !this.tables.is_always_there(access) || !this.tables.buffers[access.buffer].space.is_constant()
                }
                Node::Op(Op::Div | Op::Rem, args) => {
                    args[1].ty.is_int() && args[1].as_int().is_none_or(|divisor| divisor < 1)
                }
                _ => false,
            });
            let resolve = |var: VarId| match &this.bindings[var] {
                binding if binding.depth < depth => Some(this.tables.read(var)),
                binding => expand(this, binding.definition.as_ref()?, depth, fuel),
            };
            if may_fail { None } else { expr.substitute(&resolve) }
        }
        if self.depth < depth { Some(expr.clone()) } else { expand(self, expr, depth, &40.into()) }
    }

    fn unknown(&mut self, ty: Prim, level: u8, origin: Option<Expr>) -> Sym {
        self.solver.symbols.push(Symbol { level, range: ty.range(), origin, ..Symbol::default() });
        let sym = (self.solver.symbols.len() - 1) as Sym;
        assert!(sym < PRIME, "the size limit keeps unknowns few");
        sym
    }

    /// An unknown with this meaning. One made inside a loop may have had it only under another branch's conditions,
    /// so it serves only if the launch would compute it in the same way.
    fn recall(&self, meaning: &Meaning, expr: &Expr) -> Option<Sym> {
        let mut same = self.meanings.iter().rev().take(200).filter(|known| known.0 == *meaning);
        let origin = |sym| &self.solver.symbol(sym).origin;
        same.find(|(_, sym, depth)| *depth == 0 || origin(*sym).is_none() || *origin(*sym) == self.outside(expr, 1))
            .map(|known| known.1)
    }

    /// The unknown that `expr` is, and whether it is new.
    fn unknown_for(&mut self, expr: &Expr, meaning: Option<Meaning>) -> (Sym, bool) {
        if let Some(sym) = meaning.as_ref().and_then(|meaning| self.recall(meaning, expr)) {
            return (sym, false);
        }
        let level = self.level(expr);
        let sym = self.unknown(expr.ty, level, if level == 0 { self.outside(expr, 1) } else { None });
        self.meanings.extend(meaning.map(|meaning| (meaning, sym, self.depth)));
        (sym, true)
    }

    /// Makes a variable an unknown of its own, which varies at the present depth.
    pub fn forget(&mut self, var: VarId) -> Poly {
        let (depth, ty) = (self.depth, self.tables.vars[var].ty);
        let poly = if ty.is_int() {
            Poly::symbol(self.unknown(ty, depth, (depth == 0).then(|| self.tables.read(var))))
        } else {
            Poly::default()
        };
        if let (Some(sym), Some(&ceiling)) = (poly.symbols().next(), self.ceilings.get(&var)) {
            self.solver.symbols[sym as usize].range = (0, ceiling);
        }
        self.bindings[var] = Binding {
            definition: None,
            residue: Some(Residue { value: poly.clone().into(), fits: true }),
            depth,
            level: depth,
        };
        poly
    }

    /// Records a `let`. One that no proof is `wanted` for is not worked out.
    pub fn define(&mut self, var: VarId, value: &Expr, wanted: bool) {
        let ceiling = value.as_var().and_then(|mutable| self.ceilings.get(&mutable)).copied();
        self.ceilings.extend(ceiling.map(|ceiling| (var, ceiling)));
        let value = match (value.as_var(), &*value.node) {
            (Some(mutable), _) if self.tables.vars[mutable].mutable => {
                self.contents.get(&mutable).cloned().or_else(|| {
                    self.contents.insert(mutable, self.tables.read(var));
                    None
                })
            }
            (_, Node::Load(access)) if self.depth == 0 || !self.tables.buffers[access.buffer].space.is_constant() => {
                None
            }
            (_, Node::Op(Op::Input(_), _)) => None,
            _ => Some(value.clone()),
        };
        let Some(value) = value.filter(|_| wanted) else { return drop(self.forget(var)) };
        let residue = value.ty.is_int().then(|| self.residue(&value));
        self.bindings[var] =
            Binding { level: self.level(&value), definition: Some(value.clone()), residue, depth: self.depth };
        if self.depth == 0 && value.ty.is_int() {
            // If it may have wrapped, its unknown is made now, so that all the scopes to come share it.
            self.exact(&self.tables.read(var));
        }
    }

    fn residue(&mut self, expr: &Expr) -> Residue {
        let known = |value: Value| Residue { value, fits: true };
        let args = match &*expr.node {
            Node::Int(value) => return known(Poly::constant(*value).into()),
            Node::Var(var) => {
                return self.bindings[*var].residue.clone().expect("a variable is defined before it is used");
            }
            Node::Load(access) => {
                return known(Poly::symbol(self.unknown_for(expr, Some(Meaning::Constant(access.clone()))).0).into());
            }
            Node::Op(op, args) => (*op, &args[..]),
            Node::Float(_) => unreachable!("only integers have residues"),
        };
        let mut of = |arg: &Expr| self.residue(arg).value;
        let (value, fits) = match args {
            (Op::Add, [a, b]) => (of(a).with(&of(b), |a, b| a + b), false),
            (Op::Sub, [a, b]) => (of(a).with(&of(b), |a, b| a - b), false),
            (Op::Mul, [a, b]) => (of(a).with(&of(b), |a, b| a * b), false),
            (Op::Neg, [a]) => (of(a).map(|a| -a), false),
            (Op::Shl, [a, b]) if let Some(shift) = b.as_int() => {
                (of(a).map(|a| a.times(1 << (shift & i128::from(expr.ty.bits() - 1)))), false)
            }
            (Op::Cast, [a]) if a.ty.is_int() && a.ty.bytes() >= expr.ty.bytes() => {
                let Residue { value, fits } = self.residue(a);
                (value, fits && a.ty.range() == expr.ty.range())
            }
            (Op::Cast, [a]) if a.ty.is_int() => (self.exact(a), expr.ty.is_signed() || !a.ty.is_signed()),
            (op @ (Op::Nth | Op::NthBack), [start, k, step]) => {
                let distance = self.exact(k).with(&self.exact(step), |k, step| k * step);
                (
                    self.exact(start).with(
                        &distance,
                        |start, distance| if op == Op::Nth { start + distance } else { start - distance },
                    ),
                    true,
                )
            }
            (op, args) => (Poly::symbol(self.derived(expr, op, args)).into(), true),
        };
        if value.poly.is_void() {
            known(Poly::symbol(self.unknown_for(expr, None).0).into())
        } else {
            Residue { value, fits }
        }
    }

    /// The integer that `expr` is.
    pub fn exact(&mut self, expr: &Expr) -> Value {
        let Residue { value, fits } = self.residue(expr);
        let meaning = Meaning::Wrapped(value.clone(), expr.ty);
        // What is known at the launch can stand for itself, with no condition. But that would hide a stride.
        let has_stride = self.depth > 0 && value.poly.terms().iter().any(|term| term.0.factors().count() > 1);
        if fits {
            return value;
        } else if let Some(sym) = self.recall(&meaning, expr).filter(|_| !has_stride) {
            return Poly::symbol(sym).into();
        }
        let hoist = has_stride || self.depth > 0 && !self.solver.is_known_at_launch(&value.poly);
        let (least, greatest) = expr.ty.range();
        let below = self.solver.prove(&(-&value.poly).plus(greatest), hoist);
        match below.and_then(|below| Some(merge(below, &self.solver.prove(&value.poly.plus(-least), hoist)?))) {
            Some(needs) => Value { needs: merge(needs, &value.needs), poly: value.poly },
            None => {
                let (sym, is_new) = self.unknown_for(expr, value.needs.is_empty().then_some(meaning));
                // Wrapping only lowers a number that is not negative.
                if is_new && self.depth == 0 && self.solver.is_plain(&value.poly) {
                    let fact = self.solver.fact(value.map(|whole| whole - &Poly::symbol(sym)), Source::Structure);
                    self.solver.symbols[sym as usize].facts.extend(fact);
                }
                Poly::symbol(sym).into()
            }
        }
    }

    /// Learns `at / n < m` where `at < n * m`, for a product that the code has worked out.
    fn bound_quotient(&mut self, quotient: &Value, dividend: &Value, divisor: &Value) {
        let products = self.meanings.iter().rev().take(200).filter_map(|known| match &known.0 {
            Meaning::Wrapped(product, _) => Some(product.poly.divide(&divisor.poly)).filter(|parts| parts.1.is_zero()),
            _ => None,
        });
        for (factor, _) in products.take(4).collect::<Vec<_>>() {
            let room = dividend.with(divisor, |at, n| (&(n * &factor) - at).plus(-1));
            if self.solver.prove(&room.poly, false).is_some() {
                self.learn(quotient.with(&room, |quotient, _| (&factor - quotient).plus(-1)), Source::Structure);
            }
        }
    }

    /// An unknown for an operation that is no polynomial, with what can be said of it.
    fn derived(&mut self, expr: &Expr, op: Op, args: &[Expr]) -> Sym {
        let [a, b] = match (op, args) {
            (Op::Shr, [a, b]) if let Some(shift) = b.as_int() => {
                [self.exact(a), Poly::constant(1 << (shift & i128::from(a.ty.bits() - 1))).into()]
            }
            (Op::And, [a, mask])
                if !a.ty.is_signed()
                    && let Some(mask) = mask.as_int()
                    && (mask + 1).count_ones() == 1
                    && mask < a.ty.range().1 =>
            {
                return self.derived(expr, Op::Rem, &[a.clone(), Expr::int(mask + 1, a.ty)]);
            }
            (Op::Div | Op::Rem | Op::And | Op::Min | Op::Max | Op::Count, [a, b]) => [self.exact(a), self.exact(b)],
            _ => return self.choice(expr, op, args),
        };
        let is_floor = op == Op::Shr || !expr.ty.is_signed();
        let op = if op == Op::Shr && !expr.ty.is_signed() { Op::Div } else { op };
        let quotient = (op == Op::Rem).then(|| self.derived(&args[0].div(&args[1]), Op::Div, args));
        let (sym, is_new) = self.unknown_for(expr, Some(Meaning::Op(op, expr.ty, vec![a.clone(), b.clone()])));
        if !is_new {
            return sym;
        }
        let this = Value::from(Poly::symbol(sym));
        let minus = |a: &Value, b: &Value| a.with(b, |a, b| a - b);
        let less = |a: &Value, b: &Value| b.with(a, |b, a| (b - a).plus(-1));
        // The facts must hold wherever the unknown is met again, so signs are proved with no help from the scope.
        let [dividend_sign, divisor_sign] = [a.clone(), b.map(|b| b.plus(-1))].map(|goal| {
            let scope = std::mem::take(&mut self.solver.facts);
            let proof =
                if is_floor { Some(Vec::new()) } else { self.solver.prove(&goal.poly, false).map(|_| goal.needs) };
            self.solver.facts = scope;
            proof
        });
        let natural = dividend_sign
            .as_ref()
            .zip(divisor_sign.as_ref())
            .map(|(a, b)| Value { needs: merge(a.clone(), b), ..this.clone() });
        let (mut facts, mut cases, mut identity) = (Vec::new(), Vec::new(), None);
        match (op, &natural, quotient) {
            (Op::Div | Op::Shr, Some(this), _) => {
                self.bound_quotient(this, &a, &b);
                let rest = minus(&a, &this.with(&b, |q, b| q * b));
                facts = vec![less(&rest, &b), rest];
                facts.extend((op == Op::Div).then(|| [this.clone(), minus(&a, this)]).into_iter().flatten());
            }
            (Op::Rem, _, Some(quotient)) => {
                facts.extend(divisor_sign.iter().flat_map(|_| [less(&this, &b), less(&this.map(|this| -this), &b)]));
                facts.extend(natural.iter().cloned());
                let zero = minus(&minus(&a, &b.map(|b| b * &Poly::symbol(quotient))), &this);
                facts.extend([zero.clone(), zero.map(|zero| -zero)]);
                identity = Some(zero);
            }
            (Op::And, ..) => {
                for side in [&b, &a]
                    .into_iter()
                    .filter(|side| !expr.ty.is_signed() || side.poly.as_constant().is_some_and(|mask| mask >= 0))
                {
                    facts.extend([minus(side, &this), this.clone()]);
                }
            }
            (Op::Min, ..) => {
                (facts, cases) = (
                    vec![minus(&b, &this), minus(&a, &this)],
                    vec![(a.clone(), minus(&b, &a)), (b.clone(), minus(&a, &b))],
                )
            }
            (Op::Max, ..) => {
                (facts, cases) = (
                    vec![minus(&this, &b), minus(&this, &a)],
                    vec![(a.clone(), minus(&a, &b)), (b.clone(), minus(&b, &a))],
                )
            }
            (Op::Count, ..) => {
                cases = vec![
                    (minus(&b, &a), minus(&b, &a)),
                    (Value { poly: Poly::default(), ..minus(&a, &b) }, minus(&a, &b)),
                ]
            }
            _ => {}
        }
        // An unknown that the launch computes cannot lean on ones that only the loop knows.
        let own = |fact: &Value| self.solver.symbol(sym).origin.is_none() || self.solver.is_known_at_launch(&fact.poly);
        // Either side of a `min` may be the tight one, as either of a branch and a range may.
        let source = |k| if k == 0 && matches!(op, Op::Min | Op::Max) { Source::Branch } else { Source::Structure };
        let facts = facts
            .into_iter()
            .filter(own)
            .enumerate()
            .filter_map(|(k, fact)| self.solver.fact(fact, source(k)))
            .collect();
        let cases = cases
            .into_iter()
            .map(|(value, when)| (value, self.solver.fact(when, Source::Structure).into_iter().collect()))
            .collect();
        let symbol = &mut self.solver.symbols[sym as usize];
        (symbol.facts, symbol.cases, symbol.identity) = (facts, cases, identity);
        sym
    }

    /// An unknown for anything else. That of a selection knows its two cases.
    fn choice(&mut self, expr: &Expr, op: Op, args: &[Expr]) -> Sym {
        let mut cases = Vec::new();
        for (truth, branch) in [true, false].into_iter().zip(args.iter().skip(1)).filter(|_| op == Op::Select) {
            let (before, meanings) = (self.solver.facts.len(), self.meanings.len());
            self.assume(&args[0], truth, Source::Structure);
            cases.push((self.exact(branch), self.solver.facts.split_off(before)));
            self.meanings.truncate(meanings);
        }
        let sym = self.unknown_for(expr, None).0;
        let symbol = &mut self.solver.symbols[sym as usize];
        symbol.cases = cases;
        match (op, args) {
            (Op::Cast, [from]) if from.ty == Prim::Bool => symbol.range = (0, 1),
            (Op::Math(_), [from]) => symbol.range = (0, from.ty.bits().into()),
            _ => {}
        }
        sym
    }

    pub fn learn(&mut self, nonnegative: Value, source: Source) {
        let fact = self.solver.fact(nonnegative, source);
        self.solver.facts.extend(fact);
    }

    /// A condition's operator and operands, seen through variables and negations, with the truth that then applies.
    fn unwrap(&self, condition: &Expr, mut truth: bool) -> Option<(Op, Vec<Expr>, bool)> {
        let mut condition = condition;
        loop {
            match &*condition.node {
                Node::Var(var) => condition = self.bindings[*var].definition.as_ref()?,
                Node::Op(Op::Not, args) => (condition, truth) = (&args[0], !truth),
                Node::Op(op @ (Op::And | Op::Or), args) => return Some((*op, args.clone(), truth)),
                Node::Op(op @ (Op::Eq | Op::Lt | Op::Le), args) if args[0].ty.is_int() => {
                    return Some((*op, args.clone(), truth));
                }
                _ => return None,
            }
        }
    }

    /// What is 0 or more when a comparison has this truth. For `!=` it is either of the two, and for `==` both.
    fn margins(&mut self, op: Op, args: &[Expr], truth: bool) -> Vec<Value> {
        let gap = self.exact(&args[1]).with(&self.exact(&args[0]), |b, a| b - a);
        let (up, down) = (|by| gap.map(|gap| gap.plus(by)), |by| gap.map(|gap| (-gap).plus(by)));
        match (op, truth) {
            (Op::Lt, true) => vec![up(-1)],
            (Op::Le, true) => vec![up(0)],
            (Op::Lt, false) => vec![down(0)],
            (Op::Le, false) => vec![down(-1)],
            (_, true) => vec![up(0), down(0)],
            (_, false) => vec![down(-1), up(-1)],
        }
    }

    pub fn assume(&mut self, condition: &Expr, truth: bool, source: Source) {
        self.assume_within(condition, truth, source, &mut 32);
    }

    fn assume_within(&mut self, condition: &Expr, truth: bool, source: Source, fuel: &mut u32) {
        *fuel = fuel.saturating_sub(1);
        match self.unwrap(condition, truth).filter(|_| *fuel > 0) {
            Some((Op::And, args, truth @ true) | (Op::Or, args, truth @ false)) => {
                args.iter().for_each(|arg| self.assume_within(arg, truth, source, fuel))
            }
            Some((Op::And | Op::Or, ..)) | None => {}
            Some((Op::Eq, args, false)) => {
                // `a != b` says `a > b` where `a >= b` is known.
                let margins = self.margins(Op::Eq, &args, false);
                self.solver.facts.push(Fact::nonzero(margins[0].map(|margin| margin.plus(1))));
                for margin in margins {
                    if self.solver.prove(&margin.poly.plus(1), false).is_some() {
                        self.learn(margin, source);
                    }
                }
            }
            Some((op, args, truth)) => {
                self.margins(op, &args, truth).into_iter().for_each(|margin| self.learn(margin, source))
            }
        }
    }

    /// Shows that a condition holds, perhaps under launch-time conditions.
    pub fn prove(&mut self, condition: &Expr) -> Option<Needs> {
        self.prove_within(condition, true, &mut 32)
    }

    fn prove_within(&mut self, condition: &Expr, truth: bool, fuel: &mut u32) -> Option<Needs> {
        *fuel = fuel.checked_sub(1)?;
        let (op, args, truth) = self.unwrap(condition, truth)?;
        let proofs: Vec<_> = match op {
            Op::And | Op::Or => args.iter().map(|arg| self.prove_within(arg, truth, fuel)).collect(),
            _ => {
                let margins = self.margins(op, &args, truth);
                // Keeping a check costs little, and a launch condition that fails costs the whole fast version.
                self.solver.last_resort = Source::Structure;
                let proofs = margins
                    .iter()
                    .map(|margin| Some(merge(self.solver.prove(&margin.poly, self.depth > 0)?, &margin.needs)))
                    .collect();
                self.solver.last_resort = Source::Check;
                proofs
            }
        };
        if matches!((op, truth), (Op::And, false) | (Op::Or, true) | (Op::Eq, false)) {
            proofs.into_iter().flatten().min_by_key(Vec::len)
        } else {
            proofs.into_iter().try_fold(Vec::new(), |all, proof| Some(merge(all, &proof?)))
        }
    }

    /// The launch-time facts that follow if each of these loop variables can get `margin` past its start.
    pub fn if_loops_are_long(
        &self,
        facts: &[Rc<Fact>],
        loops: &[(Poly, Poly)],
        margin: impl Fn(&Poly) -> i128,
    ) -> Vec<Rc<Fact>> {
        let mut found = Vec::new();
        for (var, start) in loops {
            let (Some(sym), far) = (var.symbols().next(), start.plus(margin(var))) else { continue };
            let bounds = facts
                .iter()
                .filter(|fact| fact.is_bound() && fact.poly.symbols().any(|used| used == sym))
                .map(|fact| fact.poly.substitute(sym, &far));
            found.extend(
                bounds
                    .filter(|bound| self.solver.is_known_at_launch(bound))
                    .filter_map(|bound| self.solver.fact(bound.into(), Source::Structure)),
            );
        }
        found
    }
}
