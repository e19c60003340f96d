//! The typed tree. A `#[device]` item travels to its users in this form.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::error::Loc;
use crate::prim::Prim;

/// Identifies an item by a hash of its definition and of those that it uses.
pub type Key = u64;
pub type Library = BTreeMap<Key, Rc<Item>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ty {
    Prim(Prim),
    /// A generic parameter of the enclosing function.
    Param(usize),
    /// Not yet inferred. In a codelet's signature as its callers see it: any type.
    Var(usize),
    Never,
    Tuple(Vec<Ty>),
    Array(Box<Ty>, u64),
    /// A type built on one other.
    Of(Family, Box<Ty>),
    Named(Key),
    /// The parameters, then the result.
    Closure(Vec<Ty>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Family {
    Ref,
    Slice,
    Matrix,
    Csr,
    Complex,
    Range,
    RangeInclusive,
    /// A range with an end left out, which can only index.
    OpenRange,
    Iter,
}

impl Ty {
    pub const UNIT: Self = Self::Tuple(Vec::new());
    pub const BOOL: Self = Self::Prim(Prim::Bool);
    pub const USIZE: Self = Self::Prim(Prim::Usize);

    pub fn of(family: Family, inner: Self) -> Self {
        Self::Of(family, Box::new(inner))
    }

    pub fn reference(self) -> Self {
        Self::of(Family::Ref, self)
    }

    pub fn is(&self, family: Family) -> bool {
        matches!(self, Self::Of(its, _) if *its == family)
    }

    /// The type behind any references.
    pub fn peeled(&self) -> &Self {
        if let Self::Of(Family::Ref, inner) = self { inner.peeled() } else { self }
    }

    /// Rebuilds the type, with `leaf` applied to its parameters and variables.
    pub fn map(&self, leaf: &mut impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::Param(_) | Self::Var(_) => leaf(self),
            Self::Tuple(items) => Self::Tuple(items.iter().map(|item| item.map(leaf)).collect()),
            Self::Closure(items) => Self::Closure(items.iter().map(|item| item.map(leaf)).collect()),
            Self::Array(item, length) => Self::Array(Box::new(item.map(leaf)), *length),
            Self::Of(family, item) => Self::of(*family, item.map(leaf)),
            Self::Prim(_) | Self::Never | Self::Named(_) => self.clone(),
        }
    }

    pub fn substitute(&self, generics: &[Self]) -> Self {
        self.map(&mut |leaf| if let Self::Param(k) = leaf { generics[*k].clone() } else { leaf.clone() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bound {
    Real,
    Scalar,
}

impl Bound {
    /// The types that it stands for, in the order of the runtime's `ScalarKind`.
    pub fn types(self) -> Vec<Ty> {
        let reals = [Prim::F32, Prim::F64].map(Ty::Prim);
        let complex = reals.clone().map(|real| Ty::of(Family::Complex, real));
        reals.into_iter().chain(complex.into_iter().filter(|_| self == Self::Scalar)).collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Item {
    Function(Function),
    /// A function of no parameters.
    Const(Function),
    Struct {
        name: String,
        fields: Vec<(String, Ty)>,
    },
    Enum {
        name: String,
        repr: Prim,
        variants: Vec<(String, i128)>,
    },
    /// A codelet, as its callers know it.
    Codelet {
        signature: Signature,
        targets: [bool; 4],
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub generics: Vec<Bound>,
    pub params: Vec<Ty>,
    pub result: Ty,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    pub signature: Signature,
    pub file: String,
    pub patterns: Vec<Pat>,
    pub locals: Vec<Local>,
    /// `return` breaks out of label 0, which is round this.
    pub body: Expr,
    /// The type of each expression and binding is an index into this.
    pub types: Vec<Ty>,
}

pub type TyId = usize;
pub type LocalId = usize;
pub type LabelId = usize;

#[derive(Debug, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    pub mutable: bool,
    pub ty: TyId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Expr(pub Box<Kind>, pub TyId, pub Loc);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parallelism {
    Loop,
    Unchecked,
    Groups,
    /// Lowering makes it `Groups` that are trusted.
    UncheckedGroups,
    Lanes,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Kind {
    /// An integer, a `bool` or an enum's discriminant.
    Int(i128),
    /// The digits, which are rounded once the type is known.
    Float(String),
    /// A constant of `std`, or of `Scalar`, by its name. The type says whose.
    Builtin(String),
    Local(LocalId),
    Const(Key),
    Neg(Expr),
    Not(Expr),
    Binary(Binary, Expr, Expr),
    Cast(Expr),
    /// With `false`, nothing is written through it.
    Ref(Expr, bool),
    Deref(Expr),
    Field(Expr, usize),
    Index(Expr, Expr),
    /// A tuple, a struct, a complex number or a range: fields in the order of evaluation, and a base for the rest.
    Fields(Vec<(usize, Expr)>, Option<Expr>),
    OpenRange {
        start: Option<Expr>,
        end: Option<Expr>,
        inclusive: bool,
    },
    Array(Vec<Expr>),
    Repeat(Expr, u64),
    Assign(Expr, Option<Binary>, Expr),
    /// `_` on the left of an assignment.
    Ignore,
    Let(Pat, Option<Expr>),
    /// The value is the last expression's.
    Block(Vec<Expr>),
    Labelled(LabelId, Expr),
    If(Expr, Expr, Expr),
    Match(Expr, Vec<(Pat, Option<Expr>, Expr)>),
    Loop(LabelId, Expr),
    For(LabelId, Pat, Expr, Expr),
    Parallel {
        kind: Parallelism,
        label: LabelId,
        pattern: Pat,
        axes: Vec<Expr>,
        body: Expr,
    },
    Break(LabelId, Expr),
    Continue(LabelId),
    /// A `#[device]` function or a codelet, with its generic arguments.
    Call(Key, Vec<TyId>, Vec<Expr>),
    /// A method or function of `std`, with any receiver first.
    Method(String, Vec<Expr>),
    Closure(Vec<Pat>, Expr),
    CallClosure(Expr, Vec<Expr>),
    /// Fails unless the condition holds. The message has a value between each two pieces.
    Assert {
        condition: Expr,
        pieces: Vec<String>,
        values: Vec<Expr>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Pat {
    Wild,
    Bind { local: LocalId, by_ref: bool, also: Option<Box<Pat>> },
    Fields(Vec<(usize, Pat)>),
    Elements(Vec<Pat>),
    Deref(Box<Pat>),
    Equals(Expr),
    Range { start: Option<Expr>, end: Option<Expr>, inclusive: bool },
    Or(Vec<Pat>),
}
