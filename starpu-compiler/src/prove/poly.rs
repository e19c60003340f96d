//! Polynomials with integer coefficients.
//!
//! Cargo does not optimize a macro, so the busiest functions here and in the solver are plain loops.

use std::ops::{Add, Mul, Neg, Sub};

/// An unknown. It is never 0.
pub type Sym = u32;

const BITS: u32 = 20;
const MAX_DEGREE: usize = 6;
const MAX_TERMS: usize = 40;
/// Marks the other iteration's copy of an unknown.
pub const PRIME: Sym = 1 << (BITS - 1);

/// A product of unknowns, packed in rising order with the greatest in the highest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Monomial(u128);

impl Monomial {
    const ONE: Self = Self(0);

    pub fn factors(mut self) -> impl Iterator<Item = Sym> {
        std::iter::from_fn(move || self.pop())
    }

    /// Takes out the least factor.
    pub fn pop(&mut self) -> Option<Sym> {
        let factor = self.0 as Sym & ((1 << BITS) - 1);
        self.0 >>= BITS;
        if factor == 0 { None } else { Some(factor) }
    }

    fn of(mut factors: Vec<Sym>) -> Option<Self> {
        factors.sort_unstable();
        (factors.len() <= MAX_DEGREE)
            .then(|| Self(factors.iter().rev().fold(0, |packed, &factor| packed << BITS | u128::from(factor))))
    }

    fn times(self, other: Self) -> Option<Self> {
        if self.0 == 0 || other.0 == 0 {
            Some(Self(self.0 | other.0))
        } else {
            Self::of(self.factors().chain(other.factors()).collect())
        }
    }

    /// The quotient by one unknown, if that is a factor.
    fn without(self, sym: Sym) -> Option<Self> {
        let mut at = 0;
        while self.0 >> at != 0 {
            if (self.0 >> at) as Sym & ((1 << BITS) - 1) == sym {
                return Some(Self(self.0 >> (at + BITS) << at | self.0 & ((1 << at) - 1)));
            }
            at += BITS;
        }
        None
    }
}

/// The terms are sorted, and none is 0. A result that grows too large is *void*, and nothing is proved of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Poly {
    terms: Vec<(Monomial, i128)>,
    void: bool,
}

impl Poly {
    const VOID: Self = Self { terms: Vec::new(), void: true };

    pub fn constant(value: i128) -> Self {
        Self { terms: if value == 0 { Vec::new() } else { vec![(Monomial::ONE, value)] }, void: false }
    }

    pub fn symbol(sym: Sym) -> Self {
        Self { terms: vec![(Monomial(sym.into()), 1)], void: false }
    }

    /// Adds a term, or becomes void if it is missing or a coefficient is too large. `bounded` checks the number of terms.
    fn add_term(&mut self, monomial: Option<Monomial>, coefficient: Option<i128>) {
        const LIMIT: i128 = 1 << 110;
        let (Some(monomial), Some(coefficient)) = (monomial, coefficient) else { return self.void = true };
        if coefficient <= -LIMIT || coefficient >= LIMIT {
            return self.void = true;
        }
        // Terms mostly come in order.
        let terms = &mut *self.terms;
        let mut at = terms.len();
        while at > 0 && terms[at - 1].0.0 > monomial.0 {
            at -= 1;
        }
        if at > 0 && terms[at - 1].0.0 == monomial.0 {
            terms[at - 1].1 += coefficient;
            self.void |= terms[at - 1].1.abs() >= LIMIT;
            if terms[at - 1].1 == 0 {
                self.terms.remove(at - 1);
            }
        } else {
            self.terms.insert(at, (monomial, coefficient));
        }
    }

    fn bounded(self) -> Self {
        if self.void || self.terms.len() > MAX_TERMS { Self::VOID } else { self }
    }

    /// Adds `other` times one term.
    fn add_multiple(mut self, other: &Self, (factor, scale): (Monomial, i128)) -> Self {
        let mut rest = &*other.terms;
        while let [(monomial, coefficient), later @ ..] = rest {
            self.add_term(monomial.times(factor), coefficient.checked_mul(scale));
            rest = later;
        }
        self.void |= other.void;
        self
    }

    pub fn is_void(&self) -> bool {
        self.void
    }

    pub fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    pub fn terms(&self) -> &[(Monomial, i128)] {
        &self.terms
    }

    pub fn constant_term(&self) -> i128 {
        self.terms.first().filter(|term| term.0 == Monomial::ONE).map_or(0, |term| term.1)
    }

    /// The terms that have an unknown.
    pub fn varying_terms(&self) -> &[(Monomial, i128)] {
        &self.terms[usize::from(self.constant_term() != 0)..]
    }

    pub fn as_constant(&self) -> Option<i128> {
        (!self.void && self.varying_terms().is_empty()).then(|| self.constant_term())
    }

    pub fn symbols(&self) -> impl Iterator<Item = Sym> {
        self.terms.iter().flat_map(|term| term.0.factors())
    }

    pub fn plus(&self, constant: i128) -> Self {
        self + &Self::constant(constant)
    }

    pub fn times(&self, constant: i128) -> Self {
        self * &Self::constant(constant)
    }

    /// `c`, where this is `c * sym + rest`.
    pub fn coefficient(&self, sym: Sym) -> Self {
        let (mut found, mut rest) = (Self::constant(0), &*self.terms);
        while let [(monomial, coefficient), later @ ..] = rest {
            if let quotient @ Some(_) = monomial.without(sym) {
                found.add_term(quotient, Some(*coefficient));
            }
            rest = later;
        }
        found.bounded()
    }

    pub fn substitute(&self, sym: Sym, value: &Self) -> Self {
        self + &(&self.coefficient(sym) * &(value - &Self::symbol(sym)))
    }

    pub fn rename(&self, name: impl Fn(Sym) -> Sym) -> Self {
        let mut renamed = Self { terms: Vec::new(), void: self.void };
        for &(monomial, coefficient) in &self.terms {
            renamed.add_term(Monomial::of(monomial.factors().map(&name).collect()), Some(coefficient));
        }
        renamed.bounded()
    }

    /// A quotient and a remainder, such that this is `quotient * divisor + remainder`.
    pub fn divide(&self, divisor: &Self) -> (Self, Self) {
        let (mut quotient, mut remainder) = (Self::default(), self.clone());
        let Some(&(leading, scale)) = divisor.terms.last() else { return (quotient, remainder) };
        for _ in 0..MAX_TERMS {
            let part = remainder.terms.iter().rev().find_map(|&(monomial, coefficient)| {
                Some((leading.factors().try_fold(monomial, Monomial::without)?, coefficient / scale))
                    .filter(|part| part.1 != 0)
            });
            let Some(part) = part.map(|part| Self { terms: vec![part], void: false }) else { break };
            (remainder, quotient) = (&remainder - &(&part * divisor), &quotient + &part);
        }
        (quotient, remainder)
    }
}

impl Add for &Poly {
    type Output = Poly;

    fn add(self, other: &Poly) -> Poly {
        self.clone().add_multiple(other, (Monomial::ONE, 1)).bounded()
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        Poly {
            terms: self.terms.iter().map(|&(monomial, coefficient)| (monomial, -coefficient)).collect(),
            void: self.void,
        }
    }
}

impl Sub for &Poly {
    type Output = Poly;

    fn sub(self, other: &Poly) -> Poly {
        self.clone().add_multiple(other, (Monomial::ONE, -1)).bounded()
    }
}

impl Mul for &Poly {
    type Output = Poly;

    fn mul(self, other: &Poly) -> Poly {
        let zero = Poly { terms: Vec::new(), void: self.void || other.void };
        other.terms.iter().fold(zero, |sum, &term| sum.add_multiple(self, term)).bounded()
    }
}

#[cfg(test)]
mod tests {
    use super::Poly;

    #[test]
    fn a_sum_that_outgrows_the_limit_is_void() {
        let large = Poly::symbol(1).times(1 << 109);
        assert!(!large.is_void());
        assert!((&(&large + &large) + &large).is_void());
        assert!((&(&-&large - &large) - &large).is_void());
    }
}
