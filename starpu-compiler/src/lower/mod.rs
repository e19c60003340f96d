//! Lowering: from the typed tree to the IR, by partial evaluation.
//!
//! Every call is inlined, and tuples, references, views, iterators and closures exist only here, as [`Value`]s made of
//! scalar expressions.

mod aliases;
mod arith;
mod calls;
mod control;
mod entry;
mod exprs;
mod iter;
mod memory;
mod patterns;
mod value;

use std::collections::HashMap;

use proc_macro2::Span;

pub use entry::{Lowered, check_alone, constant_leaves, layout, lower};
use value::{Place, Value};

use crate::error::{Error, Loc};
use crate::front::hir::{self, Function, Library, Ty};
use crate::ir::{self, Block, Expr, Kind, Parallelism, Site, Tables};
use crate::prim::Prim;

/// Why lowering an expression gave no value.
enum Stop {
    /// Control never gets past it.
    Diverged,
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Flow<T> = Result<T, Stop>;

/// A function that is being inlined.
struct Frame<'l> {
    function: &'l Function,
    generics: Vec<Ty>,
    locals: Vec<Option<Place<'l>>>,
    joins: HashMap<hir::LabelId, control::Join<'l>>,
    /// `None` in a method of `std`, whose failures are reported at its call.
    file: Option<usize>,
}

struct Lower<'l> {
    library: &'l Library,
    methods: &'l typed_arena::Arena<Function>,
    instances: HashMap<(String, Prim, bool), &'l Function>,
    constants: HashMap<hir::Key, Place<'l>>,
    tables: Tables,
    /// Where statements go.
    block: Block,
    frames: Vec<Frame<'l>>,
    /// The enclosing parallel loops.
    loops: Vec<Parallelism>,
    /// Whether this is a `#[device]` function with no caller, being checked.
    is_alone: bool,
    at: ir::Place,
    depth: usize,
    size: usize,
}

impl<'l> Lower<'l> {
    fn new(library: &'l Library, methods: &'l typed_arena::Arena<Function>) -> Self {
        let (instances, constants, tables, block, frames, loops) = Default::default();
        let at = ir::Place { file: 0, line: 0, span: Span::call_site() };
        Self {
            library,
            methods,
            instances,
            constants,
            tables,
            block,
            frames,
            loops,
            is_alone: false,
            at,
            depth: 0,
            size: 0,
        }
    }

    fn frame(&mut self) -> &mut Frame<'l> {
        self.frames.last_mut().expect("lowering is inside a function")
    }

    /// The type as the function's source has it.
    fn written_type(&self, id: hir::TyId) -> &'l Ty {
        &self.frames.last().expect("lowering is inside a function").function.types[id]
    }

    fn ty(&self, id: hir::TyId) -> Ty {
        self.written_type(id).substitute(&self.frames[self.frames.len() - 1].generics)
    }

    fn prim(&self, ty: &Ty) -> Flow<Prim> {
        match ty {
            Ty::Prim(prim) => Ok(*prim),
            Ty::Named(key) if let hir::Item::Enum { repr, .. } = *self.library[key] => Ok(repr),
            _ => Err(self.ill_typed()),
        }
    }

    fn locate(&mut self, loc: Loc) {
        if let Some(file) = self.frame().file {
            self.at = ir::Place { file, line: loc.line, span: loc.span.unwrap_or(self.at.span) };
        }
    }

    fn refuse(&self, problem: impl std::fmt::Display, help: &str) -> Stop {
        Error::new(self.at.span, problem, help).into()
    }

    /// Inference is more lenient than rustc, so code that rustc refuses can get this far.
    fn ill_typed(&self) -> Stop {
        Error::rustcs(self.at.span, "the codelet compiler cannot make sense of the types here").into()
    }

    fn emit(&mut self, kind: Kind) {
        let stmt = self.tables.stmt(self.at, kind);
        self.block.push(stmt);
    }

    /// Evaluates `value` here, under `name`.
    fn define(&mut self, name: &str, value: Expr) -> Expr {
        if value.is_literal() {
            return value;
        }
        let var = self.tables.var(name, value.ty, false);
        self.emit(Kind::Let(var, value));
        self.tables.read(var)
    }

    /// Makes an expression cheap to use more than once.
    fn atom(&mut self, value: Expr) -> Expr {
        if value.as_var().is_some() { value } else { self.define("", value) }
    }

    /// Runs `work` with its statements set aside. The result is `None` if it diverged.
    fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<(Block, Option<T>)> {
        let outer = std::mem::take(&mut self.block);
        let result = work(self);
        let block = std::mem::replace(&mut self.block, outer);
        match result {
            Ok(value) => Ok((block, Some(value))),
            Err(Stop::Diverged) => Ok((block, None)),
            Err(error) => Err(error),
        }
    }

    /// Fails the task unless `condition` holds. The message has one of `values` between each two pieces.
    fn check(&mut self, condition: Expr, what: &str, pieces: &[&str], values: Vec<Expr>) {
        if condition.is(1) {
            return;
        }
        let text = |text: &str| text.replace('\u{1}', "\u{fffd}");
        let mut message = text(&format!("{}:{}: {}", self.tables.files[self.at.file], self.at.line, pieces[0]));
        for (value, piece) in values.iter().zip(&pieces[1..]) {
            let kind = match value.ty {
                Prim::Bool => 'b',
                Prim::F32 => 'f',
                Prim::F64 => 'd',
                ty if ty.is_signed() => 'i',
                _ => 'u',
            };
            message += &format!("\u{1}{kind}{}", text(piece));
        }
        self.tables.sites.push(Site { what: what.to_owned(), message });
        self.emit(Kind::Check(condition, self.tables.sites.len() - 1, values));
    }

    /// As [`check`](Self::check), with `{}` in the message for each value.
    fn require(&mut self, condition: Expr, what: &str, message: &str, values: &[&Expr]) {
        self.check(
            condition,
            what,
            &message.split("{}").collect::<Vec<_>>(),
            values.iter().map(|&value| value.clone()).collect(),
        );
    }

    fn assume(&mut self, fact: Expr) {
        if !fact.is(1) {
            self.emit(Kind::Assume(fact));
        }
    }

    fn scalar(&mut self, value: Value<'l>) -> Flow<Expr> {
        match value {
            Value::Scalar(expr) => Ok(expr),
            _ => Err(self.ill_typed()),
        }
    }
}
