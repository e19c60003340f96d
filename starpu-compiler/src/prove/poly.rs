//! Polynomials with integer coefficients.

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

    pub fn factors(self) -> impl Iterator<Item = Sym> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let factor = (rest & ((1 << BITS) - 1)) as Sym;
            rest >>= BITS;
            (factor != 0).then_some(factor)
        })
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
        let at = self.factors().position(|factor| factor == sym)? as u32 * BITS;
        Some(Self(self.0 >> (at + BITS) << at | self.0 & ((1 << at) - 1)))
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

    fn collect(terms: impl Iterator<Item = Option<(Monomial, i128)>>) -> Self {
        let mut sum: Vec<(Monomial, i128)> = Vec::new();
        for term in terms {
            let Some((monomial, coefficient)) = term.filter(|term| term.1.unsigned_abs() < 1 << 110) else {
                return Self::VOID;
            };
            match sum.binary_search_by_key(&monomial, |term| term.0) {
                Ok(at) => sum[at].1 += coefficient,
                Err(at) => sum.insert(at, (monomial, coefficient)),
            }
        }
        sum.retain(|term| term.1 != 0);
        if sum.len() > MAX_TERMS { Self::VOID } else { Self { terms: sum, void: false } }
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
        Self::collect(
            self.terms.iter().filter_map(|&(monomial, coefficient)| Some(Some((monomial.without(sym)?, coefficient)))),
        )
    }

    pub fn substitute(&self, sym: Sym, value: &Self) -> Self {
        self + &(&self.coefficient(sym) * &(value - &Self::symbol(sym)))
    }

    pub fn rename(&self, name: impl Fn(Sym) -> Sym) -> Self {
        let renamed = self.terms.iter().map(|&(monomial, coefficient)| {
            Some((Monomial::of(monomial.factors().map(&name).collect())?, coefficient))
        });
        if self.void { Self::VOID } else { Self::collect(renamed) }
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
        if self.void || other.void {
            Poly::VOID
        } else {
            Poly::collect(self.terms.iter().chain(&other.terms).map(|&term| Some(term)))
        }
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
        self + &-other
    }
}

impl Mul for &Poly {
    type Output = Poly;

    fn mul(self, other: &Poly) -> Poly {
        let products =
            self.terms.iter().flat_map(|a| other.terms.iter().map(|b| Some((a.0.times(b.0)?, a.1.checked_mul(b.1)?))));
        if self.void || other.void { Poly::VOID } else { Poly::collect(products) }
    }
}
