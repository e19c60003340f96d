//! Where lowering starts: a codelet's parameters, and constants.

use super::value::{Csr, Matrix, Place, Slice, Value};
use super::{Flow, Lower, Stop, aliases};
use crate::error::{Error, Result};
use crate::front::hir::{Family, Function, Library, Ty};
use crate::ir::{Access, Block, Expr, Input, Kind, Layout, Op, Space, Tables, each_stmt};
use crate::limits::{ARRAY_BYTES, PRIVATE_BYTES};
use crate::prim::Prim;

pub struct Lowered {
    pub tables: Tables,
    pub body: Block,
}

/// How far through a task's by-value bytes and views the parameters have got.
#[derive(Default)]
struct Cursor {
    offset: u64,
    view: usize,
}

fn settle<T>(flow: Flow<T>) -> Result<Option<T>> {
    match flow {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(Stop::Error(error)) => Err(error),
    }
}

/// Lowers a function, with its parameters as a task gives them. Each of `params` is a name, and whether it is `mut`
/// data.
pub fn lower(library: &Library, function: &Function, generics: &[Ty], params: &[(String, bool)]) -> Result<Lowered> {
    let Lowered { tables, mut body } = lower_as(library, function, generics, params, false)?;
    aliases::resolve(&tables, &mut body)?;
    check_array_sizes(&tables, &body, ARRAY_BYTES, "a codelet")?;
    Ok(Lowered { tables, body })
}

/// Finds the faults of a `#[device]` function that do not depend on its caller.
pub fn check_alone(library: &Library, function: &Function) -> Result<()> {
    let generics: Vec<_> = function.signature.generics.iter().map(|bound| bound.types().remove(0)).collect();
    lower_as(library, function, &generics, &vec![(String::new(), true); function.signature.params.len()], true)
        .map(drop)
}

/// How a `#[device]` type lies in memory.
pub fn layout(library: &Library, ty: &Ty) -> Result<(Tables, Layout)> {
    let methods = typed_arena::Arena::new();
    let mut this = Lower::new(library, &methods);
    settle(this.layout(ty)).map(|layout| (this.tables, layout.expect("a type does not diverge")))
}

fn lower_as(
    library: &Library,
    function: &Function,
    generics: &[Ty],
    params: &[(String, bool)],
    is_alone: bool,
) -> Result<Lowered> {
    let methods = typed_arena::Arena::new();
    let (mut this, mut cursor) = (Lower { is_alone, ..Lower::new(library, &methods) }, Cursor::default());
    this.at =
        crate::ir::Place { file: this.file(&function.file), line: function.body.2.line, span: function.body.2.span() };
    let types = function.signature.params.iter().zip(params);
    let args = types
        .map(|(ty, (name, writable))| this.parameter(name, &ty.substitute(generics), *writable, &mut cursor))
        .collect::<Flow<_>>();
    settle(args.and_then(|args| this.inline(function, generics.to_vec(), args, true)))?;
    Ok(Lowered { tables: this.tables, body: this.block })
}

fn check_array_sizes(tables: &Tables, block: &Block, limit: u64, whose: &str) -> Result<()> {
    let (mut total, mut result) = (0u64, Ok(()));
    each_stmt(block, &mut |stmt| match &stmt.kind {
        _ if result.is_err() => {}
        Kind::Array(buffer) => {
            total = total.saturating_add(tables.bytes(*buffer));
            if total > limit {
                let problem = format!("the arrays of {whose} take {total} bytes here, and the limit is {limit}");
                result = Err(Error::new(stmt.at.span, problem, "pass a `scratch(..)` buffer"));
            }
        }
        Kind::Parallel(each) if each.kind != crate::ir::Parallelism::Groups => {
            result = check_array_sizes(tables, &each.body, PRIVATE_BYTES, "one iteration")
        }
        _ => {}
    });
    result
}

/// The scalars of a constant that fold to literals, each with the indices that lead to it. Fields are left out.
pub fn constant_leaves(library: &Library, constant: &Function) -> Result<Vec<(String, Expr)>> {
    fn collect(value: &Value<'_>, path: String, into: &mut Vec<(String, Expr)>) {
        match value {
            Value::Scalar(scalar) if scalar.is_literal() => into.push((path, scalar.clone())),
            Value::Elements(items) => {
                items.iter().enumerate().for_each(|(k, item)| collect(item, format!("{path}[{k}]"), into))
            }
            Value::Repeat(item, 1..) => collect(item, format!("{path}[0]"), into),
            _ => {}
        }
    }
    let (methods, mut leaves) = (typed_arena::Arena::new(), Vec::new());
    if let Some(value) = settle(Lower::new(library, &methods).inline(constant, Vec::new(), Vec::new(), true))? {
        collect(&value, String::new(), &mut leaves);
    }
    Ok(leaves)
}

impl<'l> Lower<'l> {
    fn input(&mut self, name: String, ty: Prim, input: Input) -> Expr {
        self.define(&name, Expr::op(Op::Input(input), ty, Vec::new()))
    }

    fn shape(&mut self, name: &str, view: usize, field: &'static str) -> Expr {
        self.input(format!("{name}_{field}"), Prim::Usize, Input::Shape(view, field))
    }

    fn data(
        &mut self,
        name: &str,
        element: &Ty,
        (writable, single): (bool, bool),
        cursor: &mut Cursor,
    ) -> Flow<(Access, usize)> {
        let (element, view) = (self.layout(element)?, cursor.view);
        cursor.view += 1;
        Ok((
            Access::element(self.tables.buffer(name, element, Space::Data { view, writable, single }), Expr::index(0)),
            view,
        ))
    }

    fn vector(&mut self, name: &str, element: &Ty, writable: bool, cursor: &mut Cursor) -> Flow<Slice> {
        let (first, view) = self.data(name, element, (writable, false), cursor)?;
        let length = self.input(format!("{name}_len"), Prim::Usize, Input::Shape(view, "rows"));
        self.assume(length.le(&Expr::index(i64::MAX as u64)));
        Ok(Slice { first, length })
    }

    fn parameter(&mut self, name: &str, ty: &Ty, writable: bool, cursor: &mut Cursor) -> Flow<Value<'l>> {
        Ok(match ty {
            Ty::Of(Family::Ref, target) => Value::reference(match &**target {
                Ty::Of(Family::Slice, item) => Place::Slice(self.vector(name, item, writable, cursor)?),
                Ty::Of(Family::Ref | Family::Matrix | Family::Csr, _) => self
                    .parameter(name, target, writable, cursor)
                    .and_then(|inner| self.hold(name, target, false, inner))?,
                _ => self.data(name, target, (writable, true), cursor).map(|(access, _)| self.place_at(access))?,
            }),
            Ty::Of(Family::Matrix, item) => {
                let (corner, view) = self.data(name, item, (writable, false), cursor)?;
                let [rows, cols, ld] = ["rows", "cols", "ld"].map(|field| self.shape(name, view, field));
                Value::Matrix(Matrix { corner: Access { column: Some((Expr::index(0), ld)), ..corner }, rows, cols })
            }
            Ty::Of(Family::Csr, item) => {
                let (view, index) = (cursor.view, Ty::Prim(Prim::U32));
                let mut row_ptr = self.vector(&format!("{name}_row_ptr"), &index, false, cursor)?;
                row_ptr.length =
                    self.define(&format!("{name}_rows"), row_ptr.length.sub(&Expr::index(1)).unary(Op::Opaque));
                let mut columns = self.vector(&format!("{name}_columns"), &index, false, cursor)?;
                let values = self.vector(name, item, false, cursor)?;
                let cols = self.input(format!("{name}_cols"), Prim::Usize, Input::Shape(view + 1, "tag"));
                let first_entry = self.input(format!("{name}_first"), Prim::Usize, Input::Shape(view + 2, "tag"));
                (columns.length, self.tables.buffers[columns.first.buffer].limit) =
                    (values.length.clone(), Some(cols.clone()));
                let memo = self.input(format!("{name}_memo"), Prim::Usize, Input::Shape(view, "tag"));
                Value::Csr(Box::new(Csr { row_ptr, columns, values, cols, first_entry, memo }))
            }
            // Only a `#[device]` function, which is lowered alone to check it, takes a tuple.
            Ty::Tuple(items) => Value::Fields(
                items.iter().map(|item| self.parameter(name, item, writable, cursor)).collect::<Flow<_>>()?,
            ),
            _ => {
                let (layout, offset) = (self.layout(ty)?, cursor.offset);
                cursor.offset = offset.saturating_add(self.tables.measure(&layout).0.min(1 << 62).next_multiple_of(8));
                self.by_value(name, &layout, offset)
            }
        })
    }

    fn by_value(&mut self, name: &str, layout: &Layout, offset: u64) -> Value<'l> {
        match layout {
            Layout::Scalar(prim) => Value::Scalar(self.input(name.to_owned(), *prim, Input::Value(offset))),
            Layout::Struct(id) => {
                let fields = self.tables.structs[*id].fields.clone();
                Value::Fields(
                    fields
                        .iter()
                        .map(|(field, layout, at)| self.by_value(&format!("{name}_{field}"), layout, offset + at))
                        .collect(),
                )
            }
            Layout::Array(item, length) if self.tables.leaf_count(layout) <= 16 => {
                let size = self.tables.measure(item).0;
                Value::Elements(
                    (0..*length).map(|k| self.by_value(&format!("{name}_{k}"), item, offset + k * size)).collect(),
                )
            }
            Layout::Array(item, length) => {
                let buffer = self.tables.buffer(name, (**item).clone(), Space::Argument { offset, length: *length });
                Value::Stored(Slice::whole(buffer, Expr::index(*length)))
            }
        }
    }
}
