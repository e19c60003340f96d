//! Shows that two accesses reach the same scalar only from the same iteration.
//!
//! Suppose that they do reach the same scalar. The difference of each pair of coordinates is then 0. From those
//! equations this derives either a contradiction, or that the two iterations' counters are equal.

use super::poly::{PRIME, Poly, Sym};
use super::solver::{Needs, Priming, Source, Value, demands, merge};
use super::survey::{Branch, Touch};
use super::values::Values;

/// A parallel loop of more iterations than this is ordinary, so a proof that needs a shorter one is no use.
const LONG: i128 = 1 << 20;

struct Pair<'p, 't> {
    values: &'p mut Values<'t>,
    first: &'p Touch,
    second: &'p Touch,
    counters: Vec<Sym>,
    /// Each is 0, with the second iteration's unknowns primed.
    equations: Vec<Poly>,
    needs: Needs,
    hoist: bool,
}

/// The launch-time conditions under which the accesses cannot conflict in the loop at `depth`.
pub fn independent(
    values: &mut Values<'_>,
    first: &Touch,
    second: &Touch,
    (depth, counters): (u8, &[Poly]),
) -> Option<Needs> {
    // Every iteration takes the same side of a condition that none of them changes.
    let is_opposed = |&(id, side, level): &Branch| level < depth && second.branches.contains(&(id, !side, level));
    if !first.access.is_same_field(&second.access) || first.branches.iter().any(is_opposed) {
        return Some(Vec::new());
    }
    let scope = (std::mem::take(&mut values.solver.facts), std::mem::take(&mut values.solver.usual));
    let counters: Vec<_> = counters.iter().flat_map(Poly::symbols).collect();
    let attempts = [(false, Source::Check), (true, Source::Structure), (true, Source::Check)];
    let found = attempts.into_iter().find_map(|(hoist, last_resort)| {
        values.solver.last_resort = last_resort;
        values.solver.priming = Priming { level: depth, equal: Vec::new() };
        Pair { values, first, second, counters: counters.clone(), equations: Vec::new(), needs: Vec::new(), hoist }
            .solve()
    });
    (values.solver.facts, values.solver.usual) = scope;
    values.solver.last_resort = Source::Check;
    found
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl Pair<'_, '_> {
    fn solve(mut self) -> Option<Needs> {
        let (first, second, solver) = (&self.first.coordinates, &self.second.coordinates, &self.values.solver);
        // A remainder's definition links it, and its quotient, to the dividend.
        let symbols = first.iter().chain(second).flat_map(|coordinate| coordinate.poly.symbols());
        let identities = symbols.filter_map(|sym| solver.symbol(sym).identity.as_ref()).filter(|identity| {
            let is_in = |side: &[Value]| {
                side.iter()
                    .any(|value| value.poly.symbols().any(|sym| solver.symbol(sym).identity.as_ref() == Some(identity)))
            };
            is_in(first) && is_in(second)
        });
        for (a, b) in first.iter().zip(second).chain(identities.map(|identity| (identity, identity))) {
            if self.hoist || a.needs.is_empty() && b.needs.is_empty() {
                self.equations.push(&a.poly - &solver.primed(&b.poly));
                self.needs = merge(merge(self.needs, &a.needs), &b.needs);
            }
        }
        for _ in 0..16 {
            self.equations.retain(|equation| !equation.is_zero());
            self.equations.dedup();
            if self.equate(|pair, sym| pair.counters.contains(&sym)) {
                if self.counters.is_empty() {
                    return Some(self.needs);
                }
                continue;
            }
            self.values.solver.facts = self.first.facts.clone();
            let others = self.values.solver.primed_facts(&self.second.facts);
            self.values.solver.facts.extend(others);
            if !self.hoist
                && let Some(needs) = self.contradiction()
            {
                return Some(merge(self.needs, &needs));
            }
            if !(self.split() || self.order() || self.equate(|_, _| true)) {
                return self.hoist.then(|| self.contradiction())?.map(|needs| merge(needs, &self.needs));
            } else if self.counters.is_empty() {
                return Some(self.needs);
            }
        }
        None
    }

    /// Says which launches count as ordinary.
    fn expect(&mut self, parallel_length: i128) {
        if self.hoist {
            let margin =
                |var: &Poly| if var.symbols().any(|sym| self.counters.contains(&sym)) { parallel_length } else { 1 };
            let usual = [self.first, self.second]
                .map(|touch| self.values.if_loops_are_long(&touch.facts, &touch.loops, margin));
            self.values.solver.usual = usual.concat();
        }
    }

    fn prove(&mut self, goal: &Poly) -> Option<Needs> {
        self.values.solver.prove(goal, self.hoist)
    }

    fn set_equal(&mut self, sym: Sym) {
        self.counters.retain(|counter| *counter != sym);
        self.values.solver.priming.equal.push(sym);
        self.equations
            .iter_mut()
            .for_each(|equation| *equation = equation.rename(|other| if other == sym | PRIME { sym } else { other }));
    }

    /// Uses an equation `c * (v - v') = 0`.
    fn equate(&mut self, wanted: impl Fn(&Self, Sym) -> bool) -> bool {
        let found = self.equations.iter().find_map(|equation| {
            let sym = equation.symbols().next()? & !PRIME;
            let scale = equation.coefficient(sym).as_constant().filter(|&scale| scale != 0)?;
            (*equation == (&Poly::symbol(sym) - &Poly::symbol(sym | PRIME)).times(scale) && wanted(self, sym))
                .then_some(sym)
        });
        found.map(|sym| self.set_equal(sym)).is_some()
    }

    /// Shows that an equation, or the sum or difference of two, cannot be 0.
    fn contradiction(&mut self) -> Option<Needs> {
        self.expect(LONG);
        let mut candidates = self.equations.clone();
        if let [a, b] = &self.equations[..]
            && !self.hoist
        {
            candidates.extend([a + b, a - b]);
        }
        candidates.iter().find_map(|value| {
            let step = value.varying_terms().iter().fold(0, |step, term| gcd(step, term.1));
            if step > 1 && value.constant_term() % step != 0 {
                return Some(Vec::new());
            }
            let mut unequal = self
                .values
                .solver
                .facts
                .iter()
                .filter(|fact| !fact.is_bound() && (self.hoist || fact.needs.is_empty()));
            if let Some(fact) = unequal.find(|fact| !value.is_void() && (fact.poly == *value || fact.poly == -value)) {
                return Some(fact.needs.clone());
            }
            let positive = self.prove(&value.plus(-1));
            if positive.as_ref().is_some_and(|needs| demands(needs) == 0) {
                return positive;
            }
            positive.into_iter().chain(self.prove(&(-value).plus(-1))).min_by_key(demands)
        })
    }

    /// Splits `stride * high + low = 0`, where `|low| < stride`, into `high = 0` and `low = 0`.
    fn split(&mut self) -> bool {
        self.expect(1);
        for (at, equation) in self.equations.clone().iter().enumerate() {
            let level = self.values.solver.priming.level;
            let varies = |sym: &Sym| self.values.solver.symbol(*sym).level >= level;
            let strides = equation.symbols().filter(varies).map(|sym| equation.coefficient(sym));
            let positive = strides
                .map(|stride| if stride.terms().last().is_some_and(|term| term.1 < 0) { -&stride } else { stride });
            let mut strides: Vec<_> = positive.filter(|stride| stride.as_constant() != Some(1)).collect();
            strides.sort_by_key(|stride| std::cmp::Reverse(stride.terms().last().copied()));
            strides.dedup();
            for stride in strides {
                let (high, low) = equation.divide(&stride);
                let Some(below) = self.prove(&(&stride - &low).plus(-1)).filter(|_| !high.is_zero() && !high.is_void())
                else {
                    continue;
                };
                if let Some(above) = self.prove(&(&stride + &low).plus(-1)) {
                    self.needs = merge(merge(below, &above), &self.needs);
                    self.equations.splice(at..=at, [high, low]);
                    return true;
                }
            }
        }
        false
    }

    /// Shows that a counter is the same in both iterations, because neither's can be the greater.
    fn order(&mut self) -> bool {
        for counter in self.counters.clone() {
            let gap = &Poly::symbol(counter) - &Poly::symbol(counter | PRIME);
            let both = [gap.clone(), -&gap].into_iter().try_fold(self.needs.clone(), |needs, gap| {
                let facts = self.values.solver.facts.clone();
                self.values.learn(gap.plus(-1).into(), Source::Structure);
                // The solver removes the primed counter first, so what caps that must be passed down to the other.
                let is_greater = gap.coefficient(counter | PRIME).as_constant() == Some(1);
                let caps = facts
                    .iter()
                    .filter(|fact| fact.is_bound() && fact.poly.coefficient(counter | PRIME).as_constant() == Some(-1));
                for cap in caps.filter(|_| is_greater) {
                    self.values.learn(Value { poly: &cap.poly + &gap.plus(-1), needs: cap.needs.clone() }, cap.source);
                }
                let refuted = self.contradiction();
                self.values.solver.facts = facts;
                Some(merge(needs, &refuted?))
            });
            if let Some(needs) = both {
                self.needs = needs;
                self.set_equal(counter);
                return true;
            }
        }
        false
    }
}
