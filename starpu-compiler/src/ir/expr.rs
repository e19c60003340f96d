//! Expressions, and the constructors that fold them.

use std::rc::Rc;

use super::{Access, VarId};
use crate::prim::Prim;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub ty: Prim,
    pub node: Rc<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// An integer or a `bool`.
    Int(i128),
    /// The bits of the value as an `f64`, which holds any `f32` exactly.
    Float(u64),
    Var(VarId),
    Load(Access),
    Op(Op, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Neg,
    Not,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Lt,
    Le,
    /// For floats, these two ignore a NaN.
    Min,
    Max,
    Select,
    /// Rust's `as`.
    Cast,
    /// Between a float and its bits.
    Bits,
    /// A method that both languages have, by its Rust name.
    Math(&'static str),
    /// On CUDA, the address of its operand, which is a load.
    Address,
    /// On CUDA, as an assignment of a load: copies so many bytes, between registers and memory that is aligned to that.
    Copy(u64),
    /// On CUDA, its first operand as the thread has it whose number differs in the bits of the second.
    Shuffle,
    /// In the lanes of a CPU, of a 32-bit load: a `u64` with its bits, and above them those of the next scalar.
    WithNext,
    /// `a + k * step`, for `usize`s `k` and `step`, which is known to fit the type.
    Nth,
    /// `a - k * step`, likewise.
    NthBack,
    /// The number of integers in `a..b`.
    Count,
    /// Its operand, which the prover takes as an unknown.
    Opaque,
    /// Whether a sum of `Term`s is 0 or more in mathematical integers.
    NonNegative,
    /// A product, with its coefficient.
    Term(i128),
    Input(Input),
    Thread(Thread),
}

/// What a task is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A scalar at this offset in the by-value arguments.
    Value(u64),
    /// A field of a view.
    Shape(usize, &'static str),
}

/// What a kernel's thread knows of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Thread {
    /// Its number along an axis, and the number of threads along it.
    Global(usize),
    Globals(usize),
    /// The same for its block.
    Group(usize),
    Groups(usize),
    /// Its number in its block, and the size of that.
    Lane,
    Lanes,
    /// How many neighbouring threads can [`Op::Shuffle`], as a logarithm.
    WarpBits,
    /// Its block's number among all.
    Block,
    /// Whether another thread of this launch is seen to have failed.
    Failed,
}

impl Op {
    /// The value that accumulating with changes nothing.
    pub fn identity(self, ty: Prim) -> Expr {
        let (least, greatest) = ty.range();
        match self {
            Self::Add if ty.is_float() => Expr::float(-0.0, ty),
            Self::Min | Self::Max if ty.is_float() => Expr::float(f64::NAN, ty),
            Self::Mul => Expr::number(1, ty),
            Self::And => Expr::int(if ty == Prim::Bool { 1 } else { -1 }, ty),
            Self::Min => Expr::int(greatest, ty),
            Self::Max => Expr::int(least, ty),
            _ => Expr::int(0, ty),
        }
    }

    /// The operation that merges two accumulations with this one, if it is an accumulation.
    pub fn merger(self) -> Option<Self> {
        match self {
            Self::Add | Self::Sub => Some(Self::Add),
            Self::Mul | Self::And | Self::Or | Self::Xor | Self::Min | Self::Max => Some(self),
            _ => None,
        }
    }
}

impl Expr {
    fn new(ty: Prim, node: Node) -> Self {
        Self { ty, node: Rc::new(node) }
    }

    pub fn int(value: i128, ty: Prim) -> Self {
        Self::new(ty, Node::Int(if ty == Prim::Bool { value & 1 } else { ty.wrap(value) }))
    }

    pub fn float(value: f64, ty: Prim) -> Self {
        Self::new(ty, Node::Float(if ty == Prim::F32 { f64::from(value as f32) } else { value }.to_bits()))
    }

    /// A small whole number of any type.
    pub fn number(value: i128, ty: Prim) -> Self {
        if ty.is_float() { Self::float(value as f64, ty) } else { Self::int(value, ty) }
    }

    pub fn index(value: u64) -> Self {
        Self::int(value.into(), Prim::Usize)
    }

    pub fn truth(value: bool) -> Self {
        Self::int(value.into(), Prim::Bool)
    }

    pub fn var(var: VarId, ty: Prim) -> Self {
        Self::new(ty, Node::Var(var))
    }

    pub fn load(access: Access, ty: Prim) -> Self {
        Self::new(ty, Node::Load(access))
    }

    pub fn thread(what: Thread) -> Self {
        Self::op(Op::Thread(what), if what == Thread::Failed { Prim::Bool } else { Prim::Usize }, Vec::new())
    }

    pub fn as_int(&self) -> Option<i128> {
        if let Node::Int(value) = *self.node { Some(value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Node::Float(bits) = *self.node { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn as_var(&self) -> Option<VarId> {
        if let Node::Var(var) = *self.node { Some(var) } else { None }
    }

    pub fn is(&self, value: i128) -> bool {
        self.as_int() == Some(value)
    }

    pub fn is_literal(&self) -> bool {
        matches!(*self.node, Node::Int(_) | Node::Float(_))
    }

    pub fn op(op: Op, ty: Prim, args: Vec<Self>) -> Self {
        fold_constant(op, ty, &args)
            .or_else(|| simplify(op, ty, &args))
            .unwrap_or_else(|| Self::new(ty, Node::Op(op, args)))
    }

    pub fn binary(&self, op: Op, other: &Self) -> Self {
        let ty = if matches!(op, Op::Eq | Op::Lt | Op::Le) { Prim::Bool } else { self.ty };
        Self::op(op, ty, vec![self.clone(), other.clone()])
    }

    pub fn unary(&self, op: Op) -> Self {
        Self::op(op, self.ty, vec![self.clone()])
    }

    pub fn cast(&self, to: Prim) -> Self {
        Self::op(Op::Cast, to, vec![self.clone()])
    }

    pub fn not(&self) -> Self {
        self.unary(Op::Not)
    }

    pub fn select(&self, then: &Self, otherwise: &Self) -> Self {
        Self::op(Op::Select, then.ty, vec![self.clone(), then.clone(), otherwise.clone()])
    }

    /// `self + k * step`, which is known to fit.
    pub fn nth(&self, k: &Self, step: &Self) -> Self {
        Self::op(Op::Nth, self.ty, vec![self.clone(), k.clone(), step.clone()])
    }

    /// `self + k`, which is known to fit.
    pub fn advance(&self, k: &Self) -> Self {
        self.nth(k, &Self::index(1))
    }

    /// The same integer, with its last step in the operators that every target has.
    pub fn in_plain_operations(&self) -> Self {
        let Node::Op(op, args) = &*self.node else { return self.clone() };
        match (op, &args[..]) {
            (Op::Neg, [a]) => Self::int(0, a.ty).sub(a),
            (Op::Nth, [a, k, step]) => a.add(&k.mul(step).cast(a.ty)),
            (Op::NthBack, [a, k, step]) => a.sub(&k.mul(step).cast(a.ty)),
            (Op::Count, [a, b]) => b.binary(Op::Max, a).sub(a).cast(a.ty.unsigned()).cast(self.ty),
            (Op::Opaque, [a]) => a.clone(),
            _ => self.clone(),
        }
    }

    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions.into_iter().fold(Self::truth(true), |all, next| all.and(&next))
    }

    /// Calls `visit` on this and on every expression in it.
    pub fn each(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        match &*self.node {
            Node::Op(_, args) => args.iter().for_each(|arg| arg.each(visit)),
            Node::Load(access) => access.exprs().for_each(|index| index.each(visit)),
            _ => {}
        }
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.each(&mut |_| size += 1);
        size
    }

    pub fn any(&self, test: impl Fn(&Node) -> bool) -> bool {
        let mut found = false;
        self.each(&mut |expr| found |= test(&expr.node));
        found
    }

    /// Rebuilds it from the leaves up, with `change` applied to each node.
    pub fn map(&self, change: &mut impl FnMut(Self) -> Self) -> Self {
        let rebuilt = match &*self.node {
            Node::Op(op, args) => Self::op(*op, self.ty, args.iter().map(|arg| arg.map(change)).collect()),
            Node::Load(access) => {
                let mut access = access.clone();
                access.exprs_mut().for_each(|index| *index = index.map(change));
                Self::load(access, self.ty)
            }
            _ => self.clone(),
        };
        change(rebuilt)
    }

    /// The expression with each variable replaced, unless one has no replacement or the result is large.
    pub fn substitute(&self, value: &impl Fn(VarId) -> Option<Self>) -> Option<Self> {
        let mut complete = true;
        let result = self.map(&mut |expr| match expr.as_var().map(value) {
            Some(Some(replacement)) => replacement,
            found => {
                complete &= found.is_none();
                expr
            }
        });
        (complete && result.size() <= 100).then_some(result)
    }
}

macro_rules! binary_methods {
    ($($method:ident $op:ident)*) => {
        impl Expr {
            $(pub fn $method(&self, other: &Self) -> Self { self.binary(Op::$op, other) })*
        }
    };
}

binary_methods!(add Add sub Sub mul Mul div Div rem Rem and And or Or equals Eq lt Lt le Le min Min);

fn fold_constant(op: Op, ty: Prim, args: &[Expr]) -> Option<Expr> {
    let from = args.first().filter(|_| args.iter().all(Expr::is_literal))?.ty;
    if from.is_float() {
        let (a, b) = (args[0].as_float()?, args.get(1).and_then(Expr::as_float));
        // An `f64` has enough bits that rounding its sum, product or quotient of two `f32`s again is exact.
        return Some(match op {
            Op::Add => Expr::float(a + b?, ty),
            Op::Sub => Expr::float(a - b?, ty),
            Op::Mul => Expr::float(a * b?, ty),
            Op::Div => Expr::float(a / b?, ty),
            Op::Neg if !a.is_nan() => Expr::float(-a, ty),
            Op::Eq => Expr::truth(a == b?),
            Op::Lt => Expr::truth(a < b?),
            Op::Le => Expr::truth(a <= b?),
            Op::Cast if ty.is_float() => Expr::float(a, ty),
            Op::Cast => Expr::int((a as i128).clamp(ty.range().0, ty.range().1), ty),
            _ => return None,
        });
    }
    let [a, b, c] = [0, 1, 2].map(|k| args.get(k).and_then(Expr::as_int));
    let (a, shift) = (a?, b.unwrap_or(0) & i128::from(from.bits() - 1));
    let value = match op {
        Op::Cast if ty == Prim::F32 => return Some(Expr::float((a as f32).into(), ty)),
        Op::Cast if ty == Prim::F64 => return Some(Expr::float(a as f64, ty)),
        Op::Cast => a,
        Op::Add => a + b?,
        Op::Sub => a - b?,
        Op::Mul => a.wrapping_mul(b?),
        Op::Div => a.checked_div(b?)?,
        Op::Rem => a.checked_rem(b?)?,
        Op::Neg => -a,
        Op::Not => !a,
        Op::And => a & b?,
        Op::Or => a | b?,
        Op::Xor => a ^ b?,
        Op::Shl => a << shift,
        Op::Shr => a >> shift,
        Op::Eq => (a == b?).into(),
        Op::Lt => (a < b?).into(),
        Op::Le => (a <= b?).into(),
        Op::Min => a.min(b?),
        Op::Max => a.max(b?),
        Op::Nth => a.wrapping_add(b?.wrapping_mul(c?)),
        Op::NthBack => a.wrapping_sub(b?.wrapping_mul(c?)),
        Op::Count => (b? - a).max(0),
        _ => return None,
    };
    Some(Expr::int(value, ty))
}

fn simplify(op: Op, ty: Prim, args: &[Expr]) -> Option<Expr> {
    let is_bool = ty == Prim::Bool;
    Some(match (op, args) {
        (Op::Cast, [a]) if a.ty == ty => a.clone(),
        (Op::Not, [a]) if let Node::Op(Op::Not, inner) = &*a.node => inner[0].clone(),
        (Op::Select, [condition, then, otherwise]) if condition.is_literal() => {
            if condition.is(1) { then } else { otherwise }.clone()
        }
        (Op::Select, [_, then, otherwise]) if then == otherwise => then.clone(),
        (Op::Add | Op::Or | Op::Xor, [zero, a] | [a, zero]) if zero.is(0) => a.clone(),
        (Op::Sub, [a, zero]) if zero.is(0) => a.clone(),
        (Op::Mul, [one, a] | [a, one]) if one.is(1) => a.clone(),
        (Op::Div, [a, one]) if one.is(1) => a.clone(),
        (Op::Mul | Op::And, [zero, _] | [_, zero]) if zero.is(0) => zero.clone(),
        (Op::And, [yes, a] | [a, yes]) if is_bool && yes.is(1) => a.clone(),
        (Op::Or, [yes, _] | [_, yes]) if is_bool && yes.is(1) => yes.clone(),
        (Op::Le, [zero, a]) if zero.is(0) && !a.ty.is_signed() => Expr::truth(true),
        (Op::Nth | Op::NthBack, [a, zero, _]) if zero.is(0) => a.clone(),
        (Op::Nth, [zero, k, one]) if zero.is(0) && one.is(1) && ty == Prim::Usize => k.clone(),
        (Op::Count, [zero, end]) if zero.is(0) && !end.ty.is_signed() => end.cast(ty),
        _ => return None,
    })
}
