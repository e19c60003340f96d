//! How the scalars that the lanes of one access touch lie in memory.

use super::Survey;
use crate::ir::*;
use crate::prim::Prim;

pub enum Spread {
    /// Each is `step` scalars after the one before, in the blocks for which `when` holds.
    Even {
        step: Expr,
        when: Expr,
    },
    /// They follow from the counter, so they are often neighbours.
    Near,
    Anywhere,
}

impl Spread {
    /// Whether they are neighbours in every block.
    pub fn is_contiguous(&self) -> bool {
        matches!(self, Self::Even { step, when } if step.is(1) && when.is(1))
    }
}

impl Survey {
    pub fn spread(&self, tables: &Tables, access: &Access) -> Spread {
        let index = tables.offset(access, tables.scalar_at(access).bytes());
        match self.step(&index) {
            Some((step, when)) => Spread::Even { step, when },
            None if self.is_counted(&index) => Spread::Near,
            None => Spread::Anywhere,
        }
    }

    /// An expression that has a [step](Self::step), in one lane.
    pub fn in_lane(&self, expr: &Expr, lane: &Expr) -> Expr {
        expr.map(&mut |expr| if expr.as_var() == Some(self.lane) { lane.clone() } else { expr })
    }

    /// What an integer grows by from one lane to the next, in wrapping arithmetic, and the condition for that. Both are
    /// the same in all lanes. The condition is that no narrower operand wraps round inside the block.
    pub fn step(&self, expr: &Expr) -> Option<(Expr, Expr)> {
        let mut when = Expr::truth(true);
        Some((self.step_when(expr, &mut when)?, when))
    }

    fn step_when(&self, expr: &Expr, when: &mut Expr) -> Option<Expr> {
        let (op, args) = match &*expr.node {
            _ if !expr.ty.is_int() => return None,
            _ if !self.varies(expr) => return Some(Expr::int(0, expr.ty)),
            Node::Var(var) if *var == self.lane => return Some(Expr::index(1)),
            Node::Op(op, args) => (*op, args),
            _ => return None,
        };
        let mut step = |k: usize| self.step_when(&args[k], when);
        Some(match op {
            Op::Add | Op::Sub => step(0)?.binary(op, &step(1)?),
            Op::Mul | Op::Shl if !self.varies(&args[1]) => step(0)?.binary(op, &args[1]),
            Op::Mul if !self.varies(&args[0]) => step(1)?.mul(&args[0]),
            Op::Neg => step(0)?.unary(op),
            Op::Opaque => step(0)?,
            Op::Nth | Op::NthBack => self.step_when(&expr.in_plain_operations(), when)?,
            Op::Cast if args[0].ty.bytes() >= expr.ty.bytes() => step(0)?.cast(expr.ty),
            Op::Cast => {
                let (step, last) =
                    (step(0)?.cast(args[0].ty.signed()), Expr::var(self.width, Prim::Usize).sub(&Expr::index(1)));
                let [first, end] = [&Expr::index(0), &last].map(|lane| self.in_lane(&args[0], lane).cast(Prim::I64));
                *when = when.and(&end.sub(&first).equals(&step.cast(Prim::I64).mul(&last.cast(Prim::I64))));
                step.cast(expr.ty)
            }
            _ => return None,
        })
    }
}
