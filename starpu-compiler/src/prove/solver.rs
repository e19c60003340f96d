//! Shows that a polynomial is 0 or more.
//!
//! To remove the innermost unknown from a goal, it subtracts a multiple of a fact that bounds that unknown. What is
//! left is enough for the goal, so the method is sound, though not complete.

use std::rc::Rc;

use super::poly::{PRIME, Poly, Sym};
use crate::ir::{Expr, Op};
use crate::prim::Prim;

/// The steps that one goal may take.
const FUEL: u32 = 150;

/// Polynomials in launch-time values that must be 0 or more.
pub type Needs = Vec<Poly>;

pub fn merge(mut needs: Needs, more: &Needs) -> Needs {
    for need in more {
        // Of two that differ by a constant, the smaller implies the other.
        match needs.iter_mut().find(|known| known.varying_terms() == need.varying_terms()) {
            Some(known) if need.constant_term() < known.constant_term() => known.clone_from(need),
            Some(_) => {}
            None => needs.push(need.clone()),
        }
    }
    needs
}

/// Whether a need does more than rule out overflow.
fn is_of_note(need: &&Poly) -> bool {
    need.constant_term() < i32::MAX.into()
}

/// How many of the needs an ordinary launch might miss.
pub fn demands(needs: &Needs) -> usize {
    needs.iter().filter(is_of_note).count()
}

/// `poly >= 0` or `poly != 0`, provided that `needs` hold.
#[derive(Clone)]
pub struct Fact {
    pub poly: Poly,
    pub needs: Needs,
    /// The innermost unknown, which the fact is used to bound. `None` if it says `!= 0`.
    top: Option<Sym>,
    pub source: Source,
}

/// Where a fact comes from, which says how likely a launch is to meet a condition that is derived from it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// An `if` or an assertion. It may be the tightest bound, or have nothing to do with the goal.
    Branch,
    /// A loop's range, or a definition.
    Structure,
    /// An earlier bounds check, which is a last resort.
    Check,
}

impl Fact {
    pub fn nonzero(value: Value) -> Rc<Self> {
        Rc::new(Self { poly: value.poly, needs: value.needs, top: None, source: Source::Branch })
    }

    pub fn is_bound(&self) -> bool {
        self.top.is_some()
    }
}

/// An integer, provided that `needs` hold.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Value {
    pub poly: Poly,
    pub needs: Needs,
}

impl From<Poly> for Value {
    fn from(poly: Poly) -> Self {
        Self { poly, needs: Vec::new() }
    }
}

impl Value {
    pub fn with(&self, other: &Self, combine: impl FnOnce(&Poly, &Poly) -> Poly) -> Self {
        Self { poly: combine(&self.poly, &other.poly), needs: merge(self.needs.clone(), &other.needs) }
    }

    pub fn map(&self, change: impl FnOnce(&Poly) -> Poly) -> Self {
        Self { poly: change(&self.poly), needs: self.needs.clone() }
    }
}

#[derive(Clone, Default)]
pub struct Symbol {
    /// How many parallel loops it varies with.
    pub level: u8,
    pub range: (i128, i128),
    /// How to compute it at the launch, if that can be done.
    pub origin: Option<Expr>,
    /// What holds of it wherever it is used.
    pub facts: Vec<Rc<Fact>>,
    /// Values, of which it is one, each with what then holds.
    pub cases: Vec<(Value, Vec<Rc<Fact>>)>,
    /// For a remainder: a polynomial in it that is 0.
    pub identity: Option<Value>,
    /// For one that stands for a choice of needs: those.
    pub either: Vec<Needs>,
}

/// Which unknowns a second iteration has its own copies of.
#[derive(Clone, Default)]
pub struct Priming {
    pub level: u8,
    /// Shown to be the same in both.
    pub equal: Vec<Sym>,
}

pub struct Solver {
    pub symbols: Vec<Symbol>,
    pub facts: Vec<Rc<Fact>>,
    /// What is true of all but degenerate launches. A condition that these refute is not worth checking.
    pub usual: Vec<Rc<Fact>>,
    pub priming: Priming,
    /// The least promising source that a launch condition may rest on.
    pub last_resort: Source,
    fuel: u32,
}

impl Solver {
    pub fn new() -> Self {
        Self {
            symbols: vec![Symbol::default()],
            facts: Vec::new(),
            usual: Vec::new(),
            priming: Priming::default(),
            last_resort: Source::Check,
            fuel: 0,
        }
    }

    pub fn symbol(&self, sym: Sym) -> &Symbol {
        &self.symbols[(sym & !PRIME) as usize]
    }

    pub fn is_known_at_launch(&self, poly: &Poly) -> bool {
        poly.symbols().all(|sym| self.symbol(sym).origin.is_some())
    }

    fn top(&self, poly: &Poly) -> Option<Sym> {
        let (mut top, mut highest) = (None, 0);
        for &(mut monomial, _) in poly.terms() {
            while let Some(sym) = monomial.pop() {
                let Symbol { origin, level, .. } = self.symbol(sym);
                let depth = (origin.is_none() as u64) << 8 | *level as u64;
                let rank = depth << 32 | ((sym & !PRIME) as u64) << 1 | (sym & PRIME != 0) as u64;
                if rank > highest {
                    (top, highest) = (Some(sym), rank);
                }
            }
        }
        top
    }

    pub fn fact(&self, value: Value, source: Source) -> Option<Rc<Fact>> {
        Some(Rc::new(Fact { top: Some(self.top(&value.poly)?), poly: value.poly, needs: value.needs, source }))
    }

    /// The polynomial as the second iteration has it.
    pub fn primed(&self, poly: &Poly) -> Poly {
        let Priming { level, equal } = &self.priming;
        poly.rename(|sym| if self.symbol(sym).level >= *level && !equal.contains(&sym) { sym | PRIME } else { sym })
    }

    pub fn primed_facts(&self, facts: &[Rc<Fact>]) -> Vec<Rc<Fact>> {
        let prime = |fact: &Rc<Fact>| match fact.poly.symbols().any(|sym| self.symbol(sym).level >= self.priming.level)
        {
            true => {
                let value = Value { poly: self.primed(&fact.poly), needs: fact.needs.clone() };
                let top = if fact.is_bound() { Some(self.top(&value.poly)?) } else { None };
                Some(Rc::new(Fact { poly: value.poly, needs: value.needs, top, source: fact.source }))
            }
            false => Some(Rc::clone(fact)),
        };
        facts.iter().filter_map(prime).collect()
    }

    /// A launch-time test of all the needs.
    pub fn condition(&self, needs: &Needs) -> Expr {
        Expr::all(needs.iter().map(|need| {
            let origin = |sym| self.symbol(sym).origin.clone().expect("a need has only launch-time values");
            let terms = need.terms().iter().map(|&(monomial, scale)| {
                Expr::op(Op::Term(scale), Prim::I64, monomial.factors().map(origin).collect())
            });
            Expr::op(Op::NonNegative, Prim::Bool, terms.collect())
        }))
    }

    /// The needs in words, leaving out those that only rule out overflow.
    pub fn describe(&self, needs: &Needs, name: &dyn Fn(&Expr) -> String) -> Vec<String> {
        let side = |need: &Poly, sign: i128| {
            let terms = need.terms().iter().rev().filter(|term| term.1.signum() == sign).map(|&(monomial, scale)| {
                let factors = monomial.factors().filter_map(|sym| self.symbol(sym).origin.as_ref().map(name));
                let scale = (scale.abs() > 1 || monomial.factors().next().is_none()).then(|| scale.abs().to_string());
                scale.into_iter().chain(factors).collect::<Vec<_>>().join(" * ")
            });
            Some(terms.collect::<Vec<_>>().join(" + ")).filter(|sum| !sum.is_empty()).unwrap_or("0".into())
        };

        let words = |need: &Poly| match need.symbols().next().map(|sym| &self.symbol(sym).either[..]) {
            Some([first, second]) => {
                let [first, second] = [first, second].map(|needs| self.describe(needs, name).join(" and "));
                (!first.is_empty() && !second.is_empty()).then(|| format!("({first} or {second})"))
            }
            _ => Some(format!("{} <= {}", side(need, -1), side(need, 1))),
        };
        needs.iter().filter(is_of_note).filter_map(words).collect()
    }

    /// Shows that `goal >= 0`: outright if it can, and otherwise, with `hoist`, under conditions.
    pub fn prove(&mut self, goal: &Poly, hoist: bool) -> Option<Needs> {
        [false, true].into_iter().take(1 + usize::from(hoist)).find_map(|hoist| {
            self.fuel = FUEL;
            self.search(goal, hoist)
        })
    }

    /// Whether the goal holds by the ranges of its unknowns alone.
    pub fn is_plain(&self, goal: &Poly) -> bool {
        let least = goal.terms().iter().try_fold(0i128, |sum, &(monomial, scale)| {
            let (mut low, mut high) = (scale, scale);
            for (least, greatest) in monomial.factors().map(|sym| self.symbol(sym).range) {
                let corners = [low, high].map(|end| [end.saturating_mul(least), end.saturating_mul(greatest)]);
                (low, high) = (*corners.as_flattened().iter().min()?, *corners.as_flattened().iter().max()?);
            }
            sum.checked_add(low).filter(|_| low > i128::MIN)
        });
        least.is_some_and(|least| least >= 0)
    }

    fn search(&mut self, goal: &Poly, hoist: bool) -> Option<Needs> {
        if goal.is_void() || self.fuel == 0 {
            return None;
        } else if self.is_plain(goal) {
            return Some(Vec::new());
        }
        self.fuel -= 1;
        let top = self.top(goal)?;
        if hoist && self.symbol(top).origin.is_some() {
            return self.leave_to_launch(goal);
        }
        let (coefficient, Symbol { range, facts: own, cases, .. }) = (goal.coefficient(top), self.symbol(top).clone());
        let own = if top & PRIME == 0 { own } else { self.primed_facts(&own) };
        let (mut bounds, mut facts) = (Vec::new(), &*self.facts);
        while let [earlier @ .., fact] = facts {
            if matches!(fact.top, Some(its) if its == top) {
                bounds.push(Rc::clone(fact));
            }
            facts = earlier;
        }
        bounds.extend(own.into_iter().filter(|fact| fact.top == Some(top)));
        bounds.retain(|fact| if hoist { fact.source <= self.last_resort } else { fact.needs.is_empty() });
        bounds.sort_by_key(|fact| fact.source);
        let sign = [1, -1].into_iter().find_map(|sign| Some((sign, self.search(&coefficient.times(sign), false)?)));
        // Sizes and strides are seldom negative.
        let likely = coefficient.terms().last().map_or(1, |term| term.1.signum());
        let sign = sign.or_else(|| Some((likely, hoist.then(|| self.search(&coefficient.times(likely), true))??)));

        let mut by_branch: Option<Needs> = None;
        for fact in bounds {
            if by_branch.is_some() && fact.source != Source::Structure {
                continue;
            }
            let its = fact.poly.coefficient(top);
            let (rest, needs) = match (its.as_constant(), &sign) {
                _ if its == coefficient => (goal - &fact.poly, &fact.needs),
                // `scale * goal > -scale` is enough, in integers.
                (Some(scale), Some((sign, needs))) if scale.signum() == *sign => {
                    let rest =
                        &goal.times(scale.abs()).plus(scale.abs() - 1) - &(&coefficient.times(*sign) * &fact.poly);
                    (rest, &merge(needs.clone(), &fact.needs))
                }
                // A fact about `k * step` bounds any positive multiple of that.
                (None, _)
                    if let (multiple, none) = coefficient.divide(&its)
                        && none.is_zero()
                        && self.is_plain(&multiple) =>
                {
                    (goal - &(&multiple * &fact.poly), &fact.needs)
                }
                _ => continue,
            };
            match (self.search(&rest, hoist).map(|found| merge(found, needs)), &by_branch) {
                (Some(found), None) if fact.source == Source::Branch && !found.is_empty() => by_branch = Some(found),
                (Some(found), Some(other)) if !found.is_empty() && found != *other => {
                    return Some(self.either(other, &found));
                }
                (Some(found), _) => return Some(found),
                (None, _) => {}
            }
        }
        by_branch.filter(|_| self.fuel > 0).or_else(|| self.split_cases(goal, top, &cases, hoist)).or_else(|| {
            let (sign, needs) = sign?;
            let end = Poly::constant(if sign > 0 { range.0 } else { range.1 });
            self.search(&goal.substitute(top, &end), hoist).map(|found| merge(found, &needs))
        })
    }

    /// A need that either set of needs meets: an unknown that the launch works out as 0 or -1.
    fn either(&mut self, first: &Needs, second: &Needs) -> Needs {
        let origin = Some(
            self.condition(first).or(&self.condition(second)).select(&Expr::int(0, Prim::I8), &Expr::int(-1, Prim::I8)),
        );
        let known = self.symbols.iter().rposition(|symbol| symbol.origin == origin).unwrap_or_else(|| {
            self.symbols.push(Symbol {
                range: (-1, 0),
                origin,
                either: vec![first.clone(), second.clone()],
                ..Symbol::default()
            });
            self.symbols.len() - 1
        });
        vec![Poly::symbol(known as Sym)]
    }

    fn split_cases(&mut self, goal: &Poly, sym: Sym, cases: &[(Value, Vec<Rc<Fact>>)], hoist: bool) -> Option<Needs> {
        cases.first()?;
        cases.iter().try_fold(Vec::new(), |needs, (value, facts)| {
            let (poly, facts) = if sym & PRIME == 0 {
                (value.poly.clone(), facts.clone())
            } else {
                (self.primed(&value.poly), self.primed_facts(facts))
            };
            let before = self.facts.len();
            self.facts.extend(facts);
            let found = self.search(&goal.substitute(sym, &poly), hoist).filter(|_| hoist || value.needs.is_empty());
            self.facts.truncate(before);
            Some(merge(merge(needs, &found?), &value.needs))
        })
    }

    fn leave_to_launch(&mut self, goal: &Poly) -> Option<Needs> {
        let fuel = std::mem::replace(&mut self.fuel, FUEL / 3);
        let result = self.search(goal, false).or_else(|| self.is_plausible(goal).then(|| vec![goal.clone()]));
        self.fuel = fuel;
        result
    }

    /// Whether an ordinary launch could meet the condition. One that cannot would only ever select the slow version.
    fn is_plausible(&mut self, goal: &Poly) -> bool {
        const HUGE: i128 = 1 << 30;
        let (constant, terms) = (goal.constant_term(), goal.varying_terms());
        // A cap of 2 on a size is only better than nothing.
        let tiny = if self.last_resort == Source::Check { 0 } else { 2 };
        let needs_huge = constant < -HUGE || terms.iter().any(|term| term.1 < -HUGE && constant < HUGE * HUGE);
        if needs_huge || constant <= tiny && terms.iter().all(|term| term.1 < 0) && self.is_plain(&(-goal).plus(tiny)) {
            return false;
        }
        let before = self.facts.len();
        self.facts.extend(self.usual.iter().cloned());
        self.fuel = FUEL / 3;
        let refuted = self.search(&(-goal).plus(-1), false).is_some();
        self.facts.truncate(before);
        !refuted
    }
}
