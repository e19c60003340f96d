//! The IR: structured statements over scalars.
//!
//! Lowering inlines every call and takes tuples, structs, references and iterators apart, so what is left is scalar
//! variables and accesses to buffers. Rust's meaning is explicit here once, which keeps the printers dull:
//!
//! - An [`Expr`] has no effects and cannot fail. Integers wrap, shifts mask their amount, float casts saturate, and
//!   an integer division has a [`Kind::Check`] before it.
//! - Until `plan::tidy` folds temporaries in, a load or a mutable variable is read only as the whole value of a
//!   [`Kind::Let`]. So an expression means the same wherever it is in scope, and statements give the order.

mod expr;
mod sum;
mod walk;

use proc_macro2::Span;

pub use expr::{Expr, Input, Node, Op, Thread};
pub use sum::Sum;
pub use walk::{assigned_vars, each_stmt, map_accesses, rewrite};

use crate::front::hir::Key;
pub use crate::front::hir::Parallelism;
use crate::prim::Prim;

pub type VarId = usize;
pub type BufferId = usize;
pub type Label = usize;
pub type StmtId = usize;
pub type Block = Vec<Stmt>;

/// What the statements of one codelet refer to.
#[derive(Clone, Default)]
pub struct Tables {
    pub vars: Vec<Var>,
    pub buffers: Vec<Buffer>,
    pub structs: Vec<Struct>,
    pub sites: Vec<Site>,
    pub files: Vec<String>,
    pub callees: Vec<Key>,
    /// Labels and statements are numbered from here.
    pub next_id: usize,
}

#[derive(Clone)]
pub struct Var {
    /// Empty for a temporary.
    pub name: String,
    pub ty: Prim,
    pub mutable: bool,
}

#[derive(Clone)]
pub struct Buffer {
    pub name: String,
    pub element: Layout,
    pub space: Space,
    /// What every element is known to be less than.
    pub limit: Option<Expr>,
}

#[derive(Clone, PartialEq)]
pub enum Space {
    /// A data argument, by its view. `single` says that it is one value.
    Data { view: usize, writable: bool, single: bool },
    /// An array in a by-value argument.
    Argument { offset: u64, length: u64 },
    /// An array that [`Kind::Array`] declares.
    Local { length: u64 },
    /// Constants, as their scalars in order.
    Table { length: u64, leaves: Vec<Expr> },
    /// Another buffer, chosen at run time by [`Kind::Bind`].
    Alias,
}

/// A type as it lies in memory, by C's rules.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Scalar(Prim),
    Struct(usize),
    Array(Box<Layout>, u64),
}

#[derive(Clone, PartialEq)]
pub struct Struct {
    pub name: String,
    /// Each with its offset.
    pub fields: Vec<(String, Layout, u64)>,
    pub size: u64,
    pub align: u64,
}

/// A check, as its failure is reported.
#[derive(Clone)]
pub struct Site {
    /// What the report calls it.
    pub what: String,
    /// As `starpu_core`'s `fault` takes it.
    pub message: String,
}

/// One scalar in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub buffer: BufferId,
    pub row: Expr,
    /// In a matrix: the column, and the leading dimension.
    pub column: Option<(Expr, Expr)>,
    /// From the element to the scalar.
    pub path: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(usize),
    Index(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Var(VarId),
    Memory(Access),
}

#[derive(Clone, Copy)]
pub struct Place {
    pub file: usize,
    pub line: u32,
    /// In the item being compiled: the code itself, or the call that leads to it.
    pub span: Span,
}

#[derive(Clone)]
pub struct Stmt {
    pub id: StmtId,
    pub at: Place,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Let(VarId, Expr),
    /// A mutable variable, which starts as zero.
    Declare(VarId),
    /// A local array, which is written before it is read, or an alias.
    Array(BufferId),
    /// Sets every scalar of a local array.
    Fill(BufferId, Expr),
    /// Points an alias at a buffer.
    Bind(BufferId, BufferId),
    /// `target = value`, or `target = op(target, value)`.
    Assign(Target, Option<Op>, Expr),
    /// The same, where other iterations may be doing it too.
    Atomic(Access, Option<Op>, Expr),
    /// A fact for the prover.
    Assume(Expr),
    /// Fails the task at a site, with values for its message, unless the condition holds.
    Check(Expr, usize, Vec<Expr>),
    If(Expr, Block, Block),
    Block(Label, Block),
    /// Leaves the block with this label. It is the only jump.
    Break(Label),
    Loop(Block),
    For(Box<For>),
    Parallel(Box<Parallel>),
    Call(Box<Call>),

    // The rest come from `plan::split`.
    Launch(Box<Launch>),
    /// On the host: defines a variable as the value in its cell.
    Fetch(VarId, BufferId),
    /// In a kernel: reports a failure.
    Fail(usize, Vec<Expr>),
    Barrier,
}

#[derive(Clone)]
pub struct For {
    pub var: VarId,
    pub start: Expr,
    pub end: Expr,
    pub step: Option<Expr>,
    pub body: Block,
}

#[derive(Clone)]
pub struct Parallel {
    pub kind: Parallelism,
    /// Whether it was written as a `fill` or a copy, and not as a loop.
    pub implicit: bool,
    /// Whether its iterations are known not to race, with no proof.
    pub trusted: bool,
    /// Each counts from 0 up to its count. The first is innermost.
    pub axes: Vec<(VarId, Expr)>,
    pub body: Block,

    // The rest come from `prove`.
    /// Outer variables that the body only accumulates into.
    pub reductions: Vec<(VarId, Op)>,
    /// Whether the iterations must run one after another.
    pub in_order: Expr,
    /// Whether this is the version for when a launch-time check fails.
    pub fallback: bool,
    /// The shared arrays that each lane has its own element of, with the number of indices that choose it.
    pub per_lane: Vec<(BufferId, usize)>,
}

#[derive(Clone)]
pub struct Call {
    /// An index into [`Tables::callees`], and into that codelet's variants.
    pub callee: (usize, usize),
    /// Each with its offset.
    pub values: Vec<(u64, Expr)>,
    pub value_bytes: u64,
    /// A buffer, and then the byte offset, rows, columns, leading dimension and tag.
    pub views: Vec<(BufferId, [Expr; 5])>,
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: usize,
    pub counts: Vec<Expr>,
    /// 0 unless the iterations are groups.
    pub lanes: Expr,
    /// The iterations that a CUDA thread takes at once.
    pub width: u64,
    pub reduces: bool,
    pub in_order: Expr,
    pub fallback: bool,
    /// Defined as the number of blocks launched.
    pub blocks: Option<VarId>,
}

impl Tables {
    pub fn id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    pub fn stmt(&mut self, at: Place, kind: Kind) -> Stmt {
        Stmt { id: self.id(), at, kind }
    }

    pub fn var(&mut self, name: &str, ty: Prim, mutable: bool) -> VarId {
        self.vars.push(Var { name: name.to_owned(), ty, mutable });
        self.vars.len() - 1
    }

    pub fn read(&self, var: VarId) -> Expr {
        Expr::var(var, self.vars[var].ty)
    }

    pub fn buffer(&mut self, name: &str, element: Layout, space: Space) -> BufferId {
        self.buffers.push(Buffer { name: name.to_owned(), element, space, limit: None });
        self.buffers.len() - 1
    }

    /// The size and the alignment.
    pub fn measure(&self, layout: &Layout) -> (u64, u64) {
        match layout {
            Layout::Scalar(prim) => (prim.bytes(), prim.bytes()),
            Layout::Struct(id) => (self.structs[*id].size, self.structs[*id].align),
            Layout::Array(item, length) => {
                let (size, align) = self.measure(item);
                (size.saturating_mul(*length), align)
            }
        }
    }

    /// The scalars in a layout.
    pub fn leaf_count(&self, layout: &Layout) -> u64 {
        match layout {
            Layout::Scalar(_) => 1,
            Layout::Struct(id) => {
                self.structs[*id].fields.iter().fold(0, |sum, field| self.leaf_count(&field.1).saturating_add(sum))
            }
            Layout::Array(item, length) => self.leaf_count(item).saturating_mul(*length),
        }
    }

    /// Adds the offset of each scalar in a layout that starts at `base`.
    pub fn offsets(&self, layout: &Layout, base: u64, into: &mut Vec<u64>) {
        match layout {
            Layout::Scalar(_) => into.push(base),
            Layout::Struct(id) => {
                self.structs[*id].fields.iter().for_each(|(_, field, offset)| self.offsets(field, base + offset, into))
            }
            Layout::Array(item, length) => {
                (0..*length).for_each(|k| self.offsets(item, base + k * self.measure(item).0, into))
            }
        }
    }

    /// The layout that one step leads to.
    pub fn step<'t>(&'t self, from: &'t Layout, step: &Step) -> &'t Layout {
        match (from, step) {
            (Layout::Struct(id), Step::Field(k)) => &self.structs[*id].fields[*k].1,
            (Layout::Array(item, _), Step::Index(_)) => item,
            _ => unreachable!("a path follows its layout"),
        }
    }

    pub fn layout_at(&self, access: &Access) -> &Layout {
        access.path.iter().fold(&self.buffers[access.buffer].element, |layout, step| self.step(layout, step))
    }

    /// The type of the scalar that an access leads to.
    pub fn scalar_at(&self, access: &Access) -> Prim {
        let Layout::Scalar(prim) = self.layout_at(access) else { unreachable!("an access leads to a scalar") };
        *prim
    }

    /// The distance from the start of a buffer to where an access leads, in units of so many bytes.
    pub fn offset(&self, access: &Access, unit: u64) -> Expr {
        let size = Expr::index(self.measure(&self.buffers[access.buffer].element).0 / unit);
        access.position().mul(&size).add(&self.path_offset(access, unit))
    }

    /// The same from the start of the element.
    pub fn path_offset(&self, access: &Access, unit: u64) -> Expr {
        let (mut layout, mut offset) = (&self.buffers[access.buffer].element, Expr::index(0));
        for step in &access.path {
            let next = self.step(layout, step);
            offset = offset.add(&match (layout, step) {
                (Layout::Struct(id), Step::Field(k)) => Expr::index(self.structs[*id].fields[*k].2 / unit),
                (_, Step::Index(index)) => index.mul(&Expr::index(self.measure(next).0 / unit)),
                _ => unreachable!("a path follows its layout"),
            });
            layout = next;
        }
        offset
    }

    /// Whether an access is in bounds with no check: it is to a fixed part of a single value.
    pub fn is_always_there(&self, access: &Access) -> bool {
        let mut layout = &self.buffers[access.buffer].element;
        let fixed = access.path.iter().all(|step| {
            let inside = !matches!((layout, step), (Layout::Array(_, length), Step::Index(index)) if index.as_int().is_none_or(|index| index >= (*length).into()));
            layout = self.step(layout, step);
            inside
        });
        fixed && access.row.is(0) && matches!(self.buffers[access.buffer].space, Space::Data { single: true, .. })
    }

    /// The size of a buffer that is not an argument's data or an alias.
    pub fn bytes(&self, buffer: BufferId) -> u64 {
        let Buffer { element, space, .. } = &self.buffers[buffer];
        self.measure(element).0.saturating_mul(space.length().unwrap_or(0))
    }
}

impl Parallel {
    /// The threads that a group of this loop gets: as many as its longest `lanes` loop has iterations.
    pub fn group_size(&self) -> u64 {
        let mut size = 1;
        each_stmt(&self.body, &mut |stmt| {
            if let Kind::Parallel(lanes) = &stmt.kind
                && !lanes.implicit
            {
                let count =
                    lanes.axes.iter().try_fold(1u64, |count, axis| Some(count.saturating_mul(axis.1.as_int()? as u64)));
                size = size.max(count.unwrap_or(256).min(crate::limits::LANES));
            }
        });
        size
    }
}

impl Space {
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Argument { length, .. } | Self::Local { length } | Self::Table { length, .. } => Some(*length),
            Self::Data { .. } | Self::Alias => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Argument { .. } | Self::Table { .. } | Self::Data { writable: false, .. })
    }
}

impl Access {
    pub fn element(buffer: BufferId, row: Expr) -> Self {
        Self { buffer, row, column: None, path: Vec::new() }
    }

    /// The element's position in the buffer.
    pub fn position(&self) -> Expr {
        self.column.as_ref().map_or(self.row.clone(), |(column, ld)| self.row.add(&column.mul(ld)))
    }

    /// What tells one scalar from another in the same field: the row, any column, and the indices on the path.
    pub fn coordinates(&self) -> impl Iterator<Item = &Expr> {
        let on_path =
            self.path.iter().filter_map(|step| if let Step::Index(index) = step { Some(index) } else { None });
        [&self.row].into_iter().chain(self.column.as_ref().map(|column| &column.0)).chain(on_path)
    }

    /// Whether both paths go through the same fields.
    pub fn is_same_field(&self, other: &Self) -> bool {
        let mut steps = self.path.iter().zip(&other.path);
        steps.all(|steps| !matches!(steps, (Step::Field(a), Step::Field(b)) if a != b))
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.coordinates().chain(self.column.as_ref().map(|column| &column.1))
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let on_path =
            self.path.iter_mut().filter_map(|step| if let Step::Index(index) = step { Some(index) } else { None });
        [&mut self.row].into_iter().chain(self.column.iter_mut().flat_map(|(column, ld)| [column, ld])).chain(on_path)
    }
}
