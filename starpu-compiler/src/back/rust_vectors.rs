//! Expressions and accesses in Rust, on the vectors of `starpu_core`. `L` names the lanes, and `live` those that count.

use super::rust_expr::Rust;
use crate::ir::*;
use crate::plan::lanes::{Spread, Survey, Sweep, has_method, narrowed};
use crate::prim::Prim;

#[derive(Clone, Copy)]
pub struct Vectors<'t>(pub Rust<'t>, pub &'t Sweep);

/// What a lane holds of a scalar in memory.
pub fn stored(ty: Prim) -> &'static str {
    if ty == Prim::Bool { "u8" } else { ty.name() }
}

impl<'t> Vectors<'t> {
    fn survey(self) -> &'t Survey {
        &self.1.survey
    }

    /// A `Mask` for a `bool`, and otherwise a `Vector`. It can take a method call with no more brackets.
    pub fn expr(self, expr: &Expr) -> String {
        let (rust, survey) = (self.0, self.survey());
        match &*expr.node {
            _ if !survey.varies(expr) => {
                format!("{}::splat({})", if expr.ty == Prim::Bool { "Mask::<L>" } else { "L" }, rust.expr(expr))
            }
            _ if let Some((step, _)) = survey.step(expr).filter(|(_, when)| when.is(1)) => {
                let scale = if step.is(1) { String::new() } else { format!(" * {}", self.expr(&step)) };
                format!("({} + Vector::numbers(){scale})", self.expr(&survey.in_lane(expr, &Expr::index(0))))
            }
            Node::Var(var) => rust.var(*var),
            Node::Load(access) if expr.ty == Prim::Bool => format!("L::splat(0u8).lt({})", self.load(access)),
            Node::Load(access) => self.load(access),
            Node::Op(op, args) => self.operation(expr, *op, args),
            Node::Int(_) | Node::Float(_) => unreachable!("a literal does not vary"),
        }
    }

    /// The same, with a `bool` as the byte that it is in memory.
    pub fn stored(self, expr: &Expr) -> String {
        self.expr(&if expr.ty == Prim::Bool { expr.cast(Prim::U8) } else { expr.clone() })
    }

    /// `mask`'s choice between two values of a type.
    pub fn select(ty: Prim, mask: &str, then: &str, otherwise: &str) -> String {
        format!("{mask}.{}({then}, {otherwise})", if ty == Prim::Bool { "select_masks" } else { "select" })
    }

    fn operation(self, whole: &Expr, op: Op, args: &[Expr]) -> String {
        let (ty, from, operand) = (whole.ty, args[0].ty, |k: usize| self.expr(&args[k]));
        let infix = |sign| format!("({} {sign} {})", operand(0), operand(1));
        let method = |name: &str, last: &str| {
            let rest: Vec<_> =
                (1..args.len()).map(operand).chain((!last.is_empty()).then(|| last.to_owned())).collect();
            format!("{}.{name}({})", operand(0), rest.join(", "))
        };
        let one_by_one = |second: String| self.0.operation(op, ty, args, &["a".to_owned(), second][..args.len()]);
        let divisor = args.get(1).and_then(Expr::as_int);
        match op {
            Op::Eq if from == Prim::Bool => format!("(!{})", infix("^")),
            Op::Lt | Op::Le if from == Prim::Bool => {
                self.expr(&args[0].not().binary(if op == Op::Lt { Op::And } else { Op::Or }, &args[1]))
            }
            Op::Lt if let Some(index) = narrowed(&args[0]).filter(|_| !self.survey().varies(&args[1])) => {
                let most = Expr::int(u32::MAX.into(), from);
                let is_below = index.lt(&args[1].binary(Op::Min, &most).cast(Prim::U32));
                self.expr(&is_below.binary(Op::Or, &most.lt(&args[1])))
            }
            Op::Min if from == Prim::Bool => infix("&"),
            Op::Max if from == Prim::Bool => infix("|"),
            Op::Cast if from == Prim::Bool => self.expr(&args[0].select(&Expr::number(1, ty), &Expr::number(0, ty))),
            Op::Div | Op::Rem if let Some(by @ 1..) = divisor => match (op, !ty.is_signed() && by.count_ones() == 1) {
                (Op::Div, true) => self.expr(&args[0].binary(Op::Shr, &Expr::int(by.ilog2().into(), ty))),
                (_, true) => self.expr(&args[0].and(&Expr::int(by - 1, ty))),
                _ => format!("{}.map(|a| {})", operand(0), one_by_one(self.0.expr(&args[1]))),
            },
            Op::Rem if ty.is_float() => method("zip", "|a, b| a % b"),
            Op::Add => infix("+"),
            Op::Sub => infix("-"),
            Op::Mul => infix("*"),
            Op::Div => infix("/"),
            Op::Rem => infix("%"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor => infix("^"),
            Op::Neg if ty.is_float() => format!("(-{})", operand(0)),
            Op::Not => format!("(!{})", operand(0)),
            Op::Shl | Op::Shr => {
                let amount = self.expr(&args[1].cast(ty).and(&Expr::int((ty.bits() - 1).into(), ty)));
                format!("({} {} {amount})", operand(0), if op == Op::Shl { "<<" } else { ">>" })
            }
            Op::Eq => method("eq", ""),
            Op::Lt => method("lt", ""),
            Op::Le => method("le", ""),
            Op::Min => method("min", ""),
            Op::Max => method("max", ""),
            Op::Select if !self.survey().varies(&args[0]) => {
                format!("(if {} {{ {} }} else {{ {} }})", self.0.expr(&args[0]), operand(1), operand(2))
            }
            Op::Select => Self::select(ty, &operand(0), &operand(1), &operand(2)),
            Op::Cast => format!("{}.cast::<{}>()", operand(0), ty.name()),
            Op::WithNext => {
                let Node::Load(access) = &*args[0].node else { unreachable!("it takes a load") };
                let (start, index) = self.place(access);
                format!("Vector::gather_pairs({start}.cast(), {}, live)", self.expr(&index))
            }
            Op::Bits => format!("{}.bits::<{}>()", operand(0), ty.name()),
            Op::Math(name @ ("ln" | "sin" | "cos" | "powf")) => method(name, "live"),
            Op::Math(name) if has_method(name) => method(name, ""),
            Op::Math(_) if args.len() == 1 => method("map", &format!("|a| {}", one_by_one(String::new()))),
            Op::Math(_) => method("zip", &format!("|a, b| {}", one_by_one("b".to_owned()))),
            Op::Neg | Op::Nth | Op::NthBack | Op::Count | Op::Opaque => self.expr(&whole.in_plain_operations()),
            Op::NonNegative | Op::Term(_) | Op::Input(_) | Op::Thread(_) | Op::Shuffle | Op::Address | Op::Copy(_) => {
                unreachable!("these never differ between the lanes of a CPU")
            }
        }
    }

    /// An access as a pointer to its buffer's scalars, and an index.
    pub fn place(self, access: &Access) -> (String, Expr) {
        let (tables, ty) = (self.0.0, self.0.0.scalar_at(access));
        let is_plain = tables.buffers[access.buffer].element == Layout::Scalar(ty) && ty != Prim::Bool;
        let cast = if is_plain { String::new() } else { format!(".cast::<{}>()", stored(ty)) };
        (self.0.buffer(access.buffer) + &cast, tables.offset(access, ty.bytes()))
    }

    /// The pointer of the first lane, which need not be live or in bounds.
    pub fn first(self, access: &Access) -> String {
        let (start, index) = self.place(access);
        format!("{start}.wrapping_add({})", self.0.expr(&self.survey().in_lane(&index, &Expr::index(0))))
    }

    /// The vector that holds one scalar of each lane's own array, if the access is to that.
    fn private(self, access: &Access) -> Option<String> {
        (self.survey().spread(self.0.0, access).is_contiguous() && self.1.private.contains_key(&access.buffer))
            .then(|| format!("(*{}.cast::<Vector<L, {}>>())", self.first(access), stored(self.0.0.scalar_at(access))))
    }

    /// Calls the method for an access. `even` starts the name of those for even steps, and `others` are for the rest.
    fn touch(self, access: &Access, even: &str, [near, anywhere]: [&str; 2]) -> String {
        let (start, index) = self.place(access);
        let by_index = |name: &str| format!("{name}({start}, {}, live)", self.expr(&index));
        let (step, when) = match self.survey().spread(self.0.0, access) {
            Spread::Even { step, when } => (step, when),
            Spread::Near => return by_index(near),
            Spread::Anywhere => return by_index(anywhere),
        };
        let evenly = match (self.first(access), step.as_int()) {
            (first, Some(1)) => format!("{even}({first}, live)"),
            (first, Some(step @ 2..=4)) => format!("{even}_field::<{step}>({first}, live)"),
            (first, _) => format!("{even}_strided({first}, {}, live)", self.0.expr(&step)),
        };
        if when.is(1) {
            evenly
        } else {
            format!("(if {} {{ {evenly} }} else {{ {} }})", self.0.expr(&when), by_index(anywhere))
        }
    }

    fn load(self, access: &Access) -> String {
        self.private(access)
            .unwrap_or_else(|| self.touch(access, "Vector::load", ["Vector::gather_near", "Vector::gather"]))
    }

    /// The statement that stores the vector `value`.
    pub fn store(self, access: &Access) -> String {
        match self.private(access) {
            Some(own) => format!("{own} = live.select(value, {own});"),
            None => self.touch(access, "value.store", ["value.scatter"; 2]) + ";",
        }
    }
}
