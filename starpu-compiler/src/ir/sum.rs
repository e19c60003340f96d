//! Tells whether two integers differ by a constant.

use std::collections::HashMap;

use super::{Expr, Node, Op, VarId};

/// How many operations and variables deep an expression is taken apart, which bounds the work.
const DEPTH: u32 = 10;

/// Multiples of expressions, and a constant, in wrapping arithmetic.
#[derive(Default)]
pub struct Sum {
    terms: HashMap<Expr, i64>,
    constant: i64,
}

impl Sum {
    /// `values` has the definitions of the variables that it may look through.
    pub fn of(expr: &Expr, values: &HashMap<VarId, Expr>) -> Self {
        let (mut sum, mut left) = (Self::default(), vec![(expr, 1i64, DEPTH)]);
        while let Some((expr, times, depth)) = left.pop() {
            let mut add = |expr, factor: i64| left.push((expr, times.wrapping_mul(factor), depth - 1));
            match &*expr.node {
                Node::Int(value) => sum.constant = sum.constant.wrapping_add(times.wrapping_mul(*value as i64)),
                Node::Var(var) if let (Some(value), 1..) = (values.get(var), depth) => add(value, 1),
                Node::Op(op @ (Op::Add | Op::Sub), args) if depth > 0 => {
                    add(&args[0], 1);
                    add(&args[1], if *op == Op::Add { 1 } else { -1 });
                }
                Node::Op(Op::Mul, args) if let (Some(k), 1..) = (args.iter().position(Expr::is_literal), depth) => {
                    add(&args[1 - k], args[k].as_int().expect("it is an integer") as i64)
                }
                _ => {
                    let count = sum.terms.entry(expr.clone()).or_default();
                    *count = count.wrapping_add(times);
                }
            }
        }
        sum
    }

    /// `self - other`, if that is a constant.
    pub fn beyond(&self, other: &Self) -> Option<i64> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }
}
