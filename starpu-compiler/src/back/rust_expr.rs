//! Expressions in Rust.

use super::join;
use crate::ir::*;
use crate::prim::Prim;

fn identifier(name: &str, fallback: &str) -> String {
    if name.is_empty() { fallback.to_owned() } else { name.replace(' ', "_") }
}

/// Generated Rust stands in a module of its own, where no name of the user's is in scope.
#[derive(Clone, Copy)]
pub struct Rust<'t>(pub &'t Tables);

impl Rust<'_> {
    /// No other name in generated code may end in `_` and a number.
    pub fn var(self, var: VarId) -> String {
        format!("{}_{var}", identifier(&self.0.vars[var].name, "t"))
    }

    pub fn buffer(self, buffer: BufferId) -> String {
        format!("{}_b{buffer}", identifier(&self.0.buffers[buffer].name, "array"))
    }

    /// A type with the size and alignment of a buffer's element.
    pub fn element(self, buffer: BufferId) -> String {
        match &self.0.buffers[buffer].element {
            Layout::Scalar(prim) => prim.name().to_owned(),
            layout => {
                let (size, align) = self.0.measure(layout);
                format!("[u{}; {}]", 8 * align, size / align)
            }
        }
    }

    pub fn pointer(self, access: &Access) -> String {
        let element = format!("{}.add({})", self.buffer(access.buffer), self.expr(&access.position()));
        match &access.path[..] {
            [] => element,
            _ => format!(
                "{element}.byte_add({}).cast::<{}>()",
                self.expr(&self.0.path_offset(access, 1)),
                self.0.scalar_at(access).name()
            ),
        }
    }

    pub fn target(self, target: &Target) -> (String, Expr) {
        let current = match target {
            Target::Var(var) => self.0.read(*var),
            Target::Memory(access) => Expr::load(access.clone(), self.0.scalar_at(access)),
        };
        (self.expr(&current), current)
    }

    /// A value as the 64 bits that a failure's message takes.
    pub fn bits(self, value: &str, ty: Prim) -> String {
        format!("{value}{} as u64", if ty.is_float() { ".to_bits()" } else { "" })
    }

    /// What stands before the braces of a block or of a serial loop.
    pub fn head(self, kind: &Kind) -> String {
        match kind {
            Kind::Block(label, _) => format!("'l{label}:"),
            Kind::For(each) => {
                format!("for {} in {}..{}", self.var(each.var), self.expr(&each.start), self.expr(&each.end))
            }
            _ => "loop".to_owned(),
        }
    }

    /// The result can take a method call with no more brackets.
    pub fn expr(self, expr: &Expr) -> String {
        let ty = expr.ty.name();
        match &*expr.node {
            Node::Int(value) if expr.ty == Prim::Bool => (*value != 0).to_string(),
            Node::Int(value @ ..0) => format!("({value}{ty})"),
            Node::Int(value) => format!("{value}{ty}"),
            Node::Float(bits) => match f64::from_bits(*bits) {
                value if value.is_nan() => format!("{ty}::NAN"),
                value if value.is_infinite() => format!("{ty}::{}INFINITY", if value < 0.0 { "NEG_" } else { "" }),
                value if expr.ty == Prim::F32 => format!("({:?}f32)", value as f32),
                value => format!("({value:?}f64)"),
            },
            Node::Var(var) => self.var(*var),
            Node::Load(access) => format!("(*{})", self.pointer(access)),
            Node::Op(op, args) => {
                self.operation(*op, expr.ty, args, &args.iter().map(|arg| self.expr(arg)).collect::<Vec<_>>())
            }
        }
    }

    /// An accumulation's operation, on two names.
    pub fn combine(self, op: Op, ty: Prim, total: &str, more: &str) -> String {
        self.operation(op, ty, &[], &[total.to_owned(), more.to_owned()])
    }

    /// An operation, on the text of its operands.
    pub fn operation(self, op: Op, result: Prim, args: &[Expr], printed: &[String]) -> String {
        let ty = result.name();
        let [a, b, c] = [0, 1, 2].map(|k| printed.get(k).map_or("", String::as_str));
        let infix = |sign| format!("({a} {sign} {b})");
        let arithmetic = |sign, name| if result.is_float() { infix(sign) } else { format!("{a}.wrapping_{name}({b})") };
        // A division whose check is yet to be seen, on another device or in an estimate, must not panic.
        let division = |sign, name| match args[1].as_int() {
            None | Some(..=0) if result.is_int() => format!("{a}.checked_{name}({b}).unwrap_or(0)"),
            _ => infix(sign),
        };
        match op {
            Op::Add => arithmetic("+", "add"),
            Op::Sub => arithmetic("-", "sub"),
            Op::Mul => arithmetic("*", "mul"),
            Op::Div => division("/", "div"),
            Op::Rem => division("%", "rem"),
            Op::Neg if result.is_float() => format!("(-{a})"),
            Op::Neg => format!("{a}.wrapping_neg()"),
            Op::Not => format!("(!{a})"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor => infix("^"),
            Op::Shl => format!("{a}.wrapping_shl({b} as u32)"),
            Op::Shr => format!("{a}.wrapping_shr({b} as u32)"),
            Op::Eq => infix("=="),
            Op::Lt => infix("<"),
            Op::Le => infix("<="),
            Op::Min => format!("{a}.min({b})"),
            Op::Max => format!("{a}.max({b})"),
            Op::Select => format!("(if {a} {{ {b} }} else {{ {c} }})"),
            Op::Cast if args[0].ty == Prim::Bool => format!("({a} as u8 as {ty})"),
            Op::Cast => format!("({a} as {ty})"),
            Op::Bits if result.is_float() => format!("{ty}::from_bits({a})"),
            Op::Bits => format!("{a}.to_bits()"),
            Op::Math(name) => format!("{a}.{name}({})", printed[1..].join(", ")),
            Op::Nth | Op::NthBack => {
                let distance = if args[2].is(1) { b.to_owned() } else { format!("{b}.wrapping_mul({c})") };
                format!("{a}.wrapping_{}({distance} as {ty})", if op == Op::Nth { "add" } else { "sub" })
            }
            Op::Count => format!("(match ({a}, {b}) {{ (a, b) => b.max(a).abs_diff(a) as usize }})"),
            Op::Opaque => a.to_owned(),
            Op::NonNegative => format!("is_nonnegative(&[{}])", printed.join(", ")),
            Op::Term(scale) => format!(
                "&[{}]",
                join(
                    [format!("{scale}i128")]
                        .into_iter()
                        .chain(printed.iter().map(|factor| format!("{factor} as i128")))
                )
            ),
            Op::Input(Input::Value(offset)) => format!("(*values.add({offset}).cast::<{ty}>())"),
            Op::Input(Input::Shape(view, field)) => format!("views[{view}].{field}"),
            Op::Thread(_) | Op::Shuffle | Op::Address | Op::Copy(_) => unreachable!("only kernels have these"),
            Op::WithNext => unreachable!("only lanes have it"),
        }
    }
}
