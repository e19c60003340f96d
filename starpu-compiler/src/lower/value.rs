//! What expressions are while they are being lowered.

use super::iter::Iter;
use crate::front::hir;
use crate::ir::{Access, BufferId, Expr, Step, VarId};

/// A value. Its scalars are expressions over immutable variables, so it never goes stale.
#[derive(Clone)]
pub(super) enum Value<'l> {
    Scalar(Expr),
    /// A tuple, a struct, a complex number or a range.
    Fields(Vec<Self>),
    Elements(Vec<Self>),
    Repeat(Box<Self>, u64),
    /// An array in a buffer that nothing else uses, or that never changes.
    Stored(Slice),
    Ref(Box<Place<'l>>),
    Matrix(Matrix),
    Csr(Box<Csr>),
    OpenRange {
        start: Option<Expr>,
        end: Option<Expr>,
        inclusive: bool,
    },
    Iter(Box<Iter<'l>>),
    Closure(&'l [hir::Pat], &'l hir::Expr),
}

#[derive(Clone)]
pub(super) enum Place<'l> {
    Var(VarId),
    Memory(Access),
    Fields(Vec<Self>),
    /// A slice or an array.
    Slice(Slice),
    /// An immutable binding or a temporary.
    Value(Value<'l>),
    /// A mutable reference or view: its scalars are mutable variables, and its buffers aliases.
    Slot(Value<'l>),
    Ignored,
}

/// Elements side by side. They start at `first`, whose last index counts through them.
#[derive(Clone)]
pub(super) struct Slice {
    pub first: Access,
    pub length: Expr,
}

#[derive(Clone)]
pub(super) struct Matrix {
    pub corner: Access,
    pub rows: Expr,
    pub cols: Expr,
}

#[derive(Clone)]
pub(super) struct Csr {
    /// Its length is the number of rows, one less than it holds.
    pub row_ptr: Slice,
    pub columns: Slice,
    pub values: Slice,
    pub cols: Expr,
    pub first_entry: Expr,
    /// What the runtime needs passed on to a callee.
    pub memo: Expr,
}

/// A part of a value that can vary at run time, or a mark of its shape.
pub(super) enum Leaf<'v> {
    Expr(&'v mut Expr),
    Buffer(&'v mut BufferId),
    Shape(usize),
    /// It exists only at compile time.
    Static,
}

impl Slice {
    pub fn whole(buffer: BufferId, length: Expr) -> Self {
        Self { first: Access::element(buffer, Expr::index(0)), length }
    }

    /// Element `k`, which is known to be in bounds or just past them.
    pub fn at(&self, k: &Expr) -> Access {
        let mut access = self.first.clone();
        let index = match access.path.last_mut() {
            Some(Step::Index(index)) => index,
            _ => &mut access.row,
        };
        *index = index.advance(k);
        access
    }

    pub fn part(&self, start: &Expr, length: Expr) -> Self {
        Self { first: self.at(start), length }
    }

    fn leaves(&mut self, visit: &mut dyn FnMut(Leaf<'_>)) {
        access_leaves(&mut self.first, visit);
        visit(Leaf::Expr(&mut self.length));
    }
}

impl Matrix {
    pub fn at(&self, row: &Expr, col: &Expr) -> Access {
        let column = self.corner.column.as_ref().map(|(first, ld)| (first.advance(col), ld.clone()));
        Access { row: self.corner.row.advance(row), column, ..self.corner.clone() }
    }

    pub fn ld(&self) -> Expr {
        self.corner.column.as_ref().expect("a matrix has columns").1.clone()
    }
}

fn access_leaves(access: &mut Access, visit: &mut dyn FnMut(Leaf<'_>)) {
    visit(Leaf::Buffer(&mut access.buffer));
    access.path.iter().for_each(|step| visit(Leaf::Shape(if let Step::Field(k) = step { *k } else { usize::MAX })));
    access.exprs_mut().for_each(|index| visit(Leaf::Expr(index)));
}

impl<'l> Value<'l> {
    pub const UNIT: Self = Self::Fields(Vec::new());

    pub fn reference(place: Place<'l>) -> Self {
        Self::Ref(Box::new(place))
    }

    pub fn slice(slice: Slice) -> Self {
        Self::reference(Place::Slice(slice))
    }

    pub fn pair(first: Expr, second: Expr) -> Self {
        Self::Fields(vec![Self::Scalar(first), Self::Scalar(second)])
    }

    pub fn as_pair(&self) -> Option<(Expr, Expr)> {
        match self {
            Self::Fields(fields) if let [Self::Scalar(a), Self::Scalar(b)] = &fields[..] => {
                Some((a.clone(), b.clone()))
            }
            _ => None,
        }
    }

    pub fn leaves(&mut self, visit: &mut dyn FnMut(Leaf<'_>)) {
        match self {
            Self::Scalar(expr) => visit(Leaf::Expr(expr)),
            Self::Fields(items) | Self::Elements(items) => items.iter_mut().for_each(|item| item.leaves(visit)),
            Self::Repeat(item, _) => item.leaves(visit),
            Self::Stored(slice) => slice.leaves(visit),
            Self::Ref(place) => place.leaves(visit),
            Self::Matrix(Matrix { corner, rows, cols }) => {
                access_leaves(corner, visit);
                [rows, cols].into_iter().for_each(|size| visit(Leaf::Expr(size)));
            }
            Self::Csr(csr) => {
                let Csr { row_ptr, columns, values, cols, first_entry, memo } = &mut **csr;
                [row_ptr, columns, values].into_iter().for_each(|slice| slice.leaves(visit));
                [cols, first_entry, memo].into_iter().for_each(|size| visit(Leaf::Expr(size)));
            }
            Self::OpenRange { .. } | Self::Iter(_) | Self::Closure(..) => visit(Leaf::Static),
        }
    }

    /// The scalars of plain data in order, if there are no more than `most`.
    pub fn scalars(&self, most: usize, into: &mut Vec<Expr>) -> Option<()> {
        match self {
            Self::Scalar(expr) => (into.len() < most).then(|| into.push(expr.clone())),
            Self::Fields(items) | Self::Elements(items) => items.iter().try_for_each(|item| item.scalars(most, into)),
            Self::Repeat(item, length) if *length <= most as u64 => {
                (0..*length).try_for_each(|_| item.scalars(most, into))
            }
            _ => None,
        }
    }
}

impl Place<'_> {
    fn leaves(&mut self, visit: &mut dyn FnMut(Leaf<'_>)) {
        match self {
            Self::Var(var) => visit(Leaf::Shape(*var)),
            Self::Memory(access) => access_leaves(access, visit),
            Self::Fields(fields) => fields.iter_mut().for_each(|field| field.leaves(visit)),
            Self::Slice(slice) => slice.leaves(visit),
            Self::Value(value) => value.leaves(visit),
            Self::Slot(_) | Self::Ignored => visit(Leaf::Static),
        }
    }
}
