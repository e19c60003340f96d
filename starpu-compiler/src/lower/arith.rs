//! Operators on scalars and on complex numbers.

use super::value::{Place, Value};
use super::{Flow, Lower};
use crate::front::hir::{self, Binary, Family, Ty};
use crate::ir::{Expr, Kind, Op, Target};
use crate::prim::Prim;

fn arithmetic(op: Binary) -> Option<Op> {
    Some(match op {
        Binary::Add => Op::Add,
        Binary::Sub => Op::Sub,
        Binary::Mul => Op::Mul,
        Binary::Div => Op::Div,
        Binary::Rem => Op::Rem,
        Binary::BitAnd => Op::And,
        Binary::BitOr => Op::Or,
        Binary::BitXor => Op::Xor,
        Binary::Shl => Op::Shl,
        Binary::Shr => Op::Shr,
        _ => return None,
    })
}

impl<'l> Lower<'l> {
    pub(super) fn negate(&mut self, value: Value<'l>) -> Flow<Value<'l>> {
        match value.as_pair() {
            Some((re, im)) => Ok(Value::pair(re.unary(Op::Neg), im.unary(Op::Neg))),
            None => self.scalar(value).map(|value| Value::Scalar(value.unary(Op::Neg))),
        }
    }

    /// A number as another type, which may be complex.
    pub(super) fn convert(&mut self, value: Expr, to: &Ty) -> Flow<Value<'l>> {
        match to {
            Ty::Of(Family::Complex, part) => {
                self.prim(part).map(|part| Value::pair(value.cast(part), Expr::number(0, part)))
            }
            _ => self.prim(to).map(|to| Value::Scalar(value.cast(to))),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value<'l>, b: Value<'l>) -> Flow<Value<'l>> {
        match (op, a, b) {
            (Binary::Eq, a, b) => self.equal(&a, &b).map(Value::Scalar),
            (Binary::Ne, a, b) => self.equal(&a, &b).map(|equal| Value::Scalar(equal.not())),
            (_, Value::Scalar(a), Value::Scalar(b)) => Ok(Value::Scalar(match op {
                Binary::Lt => a.lt(&b),
                Binary::Le => a.le(&b),
                Binary::Gt => b.lt(&a),
                Binary::Ge => b.le(&a),
                _ => arithmetic(op).map(|op| self.scalar_op(op, a, b)).ok_or_else(|| self.ill_typed())?,
            })),
            (_, a, b) => self.complex_op(op, a, b).ok_or_else(|| self.ill_typed()),
        }
    }

    pub(super) fn equal(&mut self, a: &Value<'l>, b: &Value<'l>) -> Flow<Expr> {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        match a.scalars(64, &mut left).and(b.scalars(64, &mut right)) {
            Some(()) => Ok(Expr::all(left.iter().zip(&right).map(|(a, b)| a.equals(b)))),
            None => {
                Err(self.refuse("these values are too large to compare at once in a codelet", "compare them in a loop"))
            }
        }
    }

    pub(super) fn scalar_op(&mut self, op: Op, a: Expr, b: Expr) -> Expr {
        if !matches!(op, Op::Div | Op::Rem) || a.ty.is_float() {
            return a.binary(op, &b);
        }
        let (a, b) = (self.atom(a), self.atom(b));
        let (what, sign) = if op == Op::Div { ("division", "/") } else { ("remainder", "%") };
        self.require(
            b.equals(&Expr::int(0, b.ty)).not(),
            what,
            &format!("division by zero in {{}} {sign} {{}}"),
            &[&a, &b],
        );
        if a.ty.is_signed() {
            let overflows = b.equals(&Expr::int(-1, b.ty)).and(&a.equals(&Expr::int(a.ty.range().0, a.ty)));
            self.require(
                overflows.not(),
                &format!("signed {what}"),
                &format!("overflow in {{}} {sign} {{}}"),
                &[&a, &b],
            );
        }
        a.binary(op, &b)
    }

    /// The operations of num-complex, in its order.
    fn complex_op(&mut self, op: Binary, a: Value<'l>, b: Value<'l>) -> Option<Value<'l>> {
        let mut parts = |value: Value<'l>| match (value.as_pair(), value) {
            (Some((re, im)), _) => Some((self.atom(re), Some(self.atom(im)))),
            (_, Value::Scalar(real)) => Some((self.atom(real), None)),
            _ => None,
        };
        let ((p, q), (r, s)) = (parts(a)?, parts(b)?);
        let (op, zero) = (arithmetic(op)?, Expr::number(0, p.ty));
        let mut norm = |s: &Expr| self.atom(r.mul(&r).add(&s.mul(s)));
        let (re, im) = match (op, q, s) {
            (Op::Add | Op::Sub, Some(q), Some(s)) => (p.binary(op, &r), q.binary(op, &s)),
            (Op::Add | Op::Sub, Some(q), None) | (Op::Add, None, Some(q)) => (p.binary(op, &r), q),
            (Op::Sub, None, Some(s)) => (p.sub(&r), zero.sub(&s)),
            (Op::Mul, Some(q), Some(s)) => (p.mul(&r).sub(&q.mul(&s)), p.mul(&s).add(&q.mul(&r))),
            (Op::Mul | Op::Div, Some(q), None) => (p.binary(op, &r), q.binary(op, &r)),
            (Op::Mul, None, Some(s)) => (p.mul(&r), p.mul(&s)),
            (Op::Div, Some(q), Some(s)) => {
                let norm = norm(&s);
                (p.mul(&r).add(&q.mul(&s)).div(&norm), q.mul(&r).sub(&p.mul(&s)).div(&norm))
            }
            (Op::Div, None, Some(s)) => {
                let norm = norm(&s);
                (p.mul(&r).div(&norm), zero.sub(&p.mul(&s).div(&norm)))
            }
            _ => return None,
        };
        Some(Value::pair(re, im))
    }

    /// `place op= value`.
    pub(super) fn update_place(&mut self, place: &Place<'l>, op: Binary, value: Value<'l>) -> Flow<()> {
        match (place, value, arithmetic(op)) {
            (Place::Var(_) | Place::Memory(_), Value::Scalar(value), Some(op)) if op.merger().is_some() => {
                self.target(place).map(|target| self.emit(Kind::Assign(target, Some(op), value)))
            }
            (Place::Fields(parts), Value::Fields(values), Some(Op::Add | Op::Sub)) => {
                parts.iter().zip(values).try_for_each(|(part, value)| self.update_place(part, op, value))
            }
            (Place::Fields(parts), real @ Value::Scalar(_), Some(Op::Add | Op::Sub)) => {
                self.update_place(&parts[0], op, real)
            }
            (_, value, _) => {
                let current = self.read(place)?;
                self.binary(op, current, value).and_then(|result| self.store(place, result))
            }
        }
    }

    pub(super) fn short_circuit(&mut self, is_and: bool, left: &'l hir::Expr, right: &'l hir::Expr) -> Flow<Expr> {
        let (first, op) = (self.scalar_value(left)?, if is_and { Op::And } else { Op::Or });
        let (mut steps, second) = self.apart(|this| this.scalar_value(right))?;
        if let Some(second) = second.as_ref().filter(|_| super::control::is_speculable(&steps)) {
            self.block.append(&mut steps);
            return Ok(first.binary(op, second));
        }
        // The result keeps `first` in it, so that the prover learns from that.
        let (first, rest) = (self.atom(first), self.variable("", Prim::Bool));
        steps.extend(second.map(|second| self.tables.stmt(self.at, Kind::Assign(Target::Var(rest), None, second))));
        self.emit(Kind::If(if is_and { first.clone() } else { first.not() }, steps, Vec::new()));
        Ok(first.binary(op, &self.define("", self.tables.read(rest))))
    }

    /// `base` to a literal power, by the multiplications that `powi` makes.
    pub(super) fn power(&mut self, mut base: Expr, exponent: i128) -> Expr {
        let (mut left, mut result, one) = (exponent.unsigned_abs(), None::<Expr>, Expr::number(1, base.ty));
        while left > 0 {
            base = self.atom(base);
            if left & 1 == 1 {
                result = Some(result.map_or(base.clone(), |result| result.mul(&base)));
            }
            (base, left) = (base.mul(&base), left >> 1);
        }
        let result = result.unwrap_or(one.clone());
        if exponent < 0 { one.div(&result) } else { result }
    }
}
