//! Classifies each write that a parallel loop makes to shared memory.

use super::poly::Poly;
use super::races::independent;
use super::solver::{Needs, merge};
use super::survey::Touch;
use super::values::Values;
use crate::error::{Error, Result};
use crate::ir::{Access, Expr, Op, Place, StmtId};

#[derive(Clone)]
pub enum Write {
    /// No other iteration touches the scalar. If the needs fail, the loop runs in order.
    Disjoint(Needs),
    /// An accumulation that is disjoint if the needs hold, and atomic if not.
    MaybeAtomic(Needs),
    Atomic,
    /// Every iteration of the loop at this depth accumulates into this one scalar.
    Reduction(u8, Access),
    Trusted,
}

/// What must agree for two writes to be one accumulation.
#[derive(PartialEq)]
pub enum Accumulation {
    With(Op),
    Constant(Expr),
}

pub fn accumulation(op: Option<Op>, value: &Expr) -> Option<Accumulation> {
    match op {
        Some(op) => op.merger().map(Accumulation::With),
        None => value.is_literal().then(|| Accumulation::Constant(value.clone())),
    }
}

/// The error for a write to `name` that may conflict with another access.
pub fn race(name: &str, write: Place, other: Option<(Place, bool)>, is_variable: bool) -> Error {
    let name = if name.is_empty() { "this array".to_owned() } else { format!("`{name}`") };
    let help = match (other, is_variable) {
        (_, true) => {
            "accumulate with one of `+=`, `*=`, `|=`, `&=`, `^=`, `m = m.min(v)` and `m = m.max(v)`, and read the result after the loop; \
                      or declare the variable inside the loop"
        }
        (Some((_, false)), _) => "read from a second buffer, or use a plain `for` loop",
        _ => {
            "give each iteration its own elements, accumulate with `+=`, or use a plain `for` loop; \
              `parallel_unchecked` takes your word for a scatter"
        }
    };
    let error = Error::new(write.span, format_args!("iterations of this parallel loop may race on {name}"), help);
    match other {
        Some((at, true)) => {
            error.with_note(at.span, &format!("another iteration may write the same part of {name} here"))
        }
        Some((at, false)) => {
            error.with_note(at.span, &format!("another iteration may read the same part of {name} here"))
        }
        None => error,
    }
}

impl Touch {
    fn accumulation(&self) -> Option<Accumulation> {
        self.write.as_ref().and_then(|(op, value)| accumulation(*op, value))
    }

    /// Whether all that is proved of `earlier` holds of this too.
    fn repeats(&self, earlier: &Self) -> bool {
        let same_facts = earlier.facts.len() <= self.facts.len()
            && earlier.facts.iter().zip(&self.facts).all(|(a, b)| std::rc::Rc::ptr_eq(a, b));
        self.access.buffer == earlier.access.buffer
            && self.access.is_same_field(&earlier.access)
            && self.coordinates == earlier.coordinates
            && same_facts
            && self.branches.starts_with(&earlier.branches)
            && self.write.is_some() == earlier.write.is_some()
            && self.accumulation() == earlier.accumulation()
    }
}

pub fn classify(
    values: &mut Values<'_>,
    touches: &[&Touch],
    parallel: (u8, &[Poly]),
    trusted: bool,
) -> Result<Vec<(StmtId, Write)>> {
    let is_written = |touch: &&&Touch| {
        touches.iter().any(|other| other.write.is_some() && other.access.buffer == touch.access.buffer)
    };
    let (mut distinct, mut same_as): (Vec<&Touch>, _) = (Vec::new(), Vec::new());
    for &touch in touches
        .iter()
        .filter(|touch| !values.tables.buffers[touch.access.buffer].space.is_constant())
        .filter(is_written)
    {
        let at = distinct.iter().position(|earlier| touch.repeats(earlier)).unwrap_or_else(|| {
            distinct.push(touch);
            distinct.len() - 1
        });
        same_as.extend(touch.write.as_ref().map(|_| (touch.id, at)));
    }
    let mut conflicts: Vec<Conflicts> = distinct.iter().map(|_| Conflicts::default()).collect();
    for (a, first) in distinct.iter().enumerate() {
        let partners =
            distinct.iter().enumerate().skip(a).filter(|(_, other)| other.access.buffer == first.access.buffer);
        for (b, second) in partners.filter(|(_, other)| first.write.is_some() || other.write.is_some()) {
            let commutes = first.accumulation().is_some() && first.accumulation() == second.accumulation();
            let outside = |touch: &Touch| touch.outside.get(usize::from(parallel.0) - 1).cloned().flatten();
            let proof = independent(values, first, second, parallel);
            if proof.is_none() && !commutes && !trusted {
                let (write, other) = if first.write.is_some() { (first, second) } else { (second, first) };
                return Err(race(
                    &values.tables.buffers[write.access.buffer].name,
                    write.at,
                    (a != b).then_some((other.at, other.write.is_some())),
                    false,
                ));
            }
            for found in [a, b].map(|at| (at, &proof)) {
                conflicts[found.0].add(
                    found.1,
                    commutes,
                    trusted,
                    outside(first).is_some() && outside(second).is_some(),
                );
            }
        }
    }
    let verdict = |at: usize| {
        let Conflicts { order, atomic_unless, is_atomic, is_trusted, is_scattered } = &conflicts[at];
        let outside = distinct[at].outside[usize::from(parallel.0) - 1].clone();
        match outside {
            Some(access)
                if *is_atomic
                    && !is_scattered
                    && matches!(distinct[at].accumulation(), Some(Accumulation::With(_))) =>
            {
                vec![Write::Reduction(parallel.0, access)]
            }
            _ if *is_atomic => vec![Write::Disjoint(order.clone()), Write::Atomic],
            _ if !atomic_unless.is_empty() => {
                vec![Write::Disjoint(order.clone()), Write::MaybeAtomic(atomic_unless.clone())]
            }
            _ if *is_trusted => vec![Write::Trusted],
            _ => vec![Write::Disjoint(order.clone())],
        }
    };
    Ok(same_as.into_iter().flat_map(|(id, at)| verdict(at).into_iter().map(move |write| (id, write))).collect())
}

/// How one access stands to all the others.
#[derive(Default)]
struct Conflicts {
    order: Needs,
    atomic_unless: Needs,
    is_atomic: bool,
    is_trusted: bool,
    /// It may meet something that is not an accumulation into one fixed scalar, so it cannot be put off until the end.
    is_scattered: bool,
}

impl Conflicts {
    fn add(&mut self, proof: &Option<Needs>, commutes: bool, trusted: bool, both_fixed: bool) {
        match proof {
            Some(needs) if needs.is_empty() => return,
            Some(needs) if commutes => self.atomic_unless = merge(std::mem::take(&mut self.atomic_unless), needs),
            None if commutes => self.is_atomic = true,
            Some(needs) if !trusted => self.order = merge(std::mem::take(&mut self.order), needs),
            _ => self.is_trusted = true,
        }
        self.is_scattered |= !(commutes && both_fixed);
    }
}
