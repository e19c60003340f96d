//! Expressions in C, with Rust's meaning, and the helper functions that they call.

use super::c::Printer;
use super::dialect::Dialect;
use crate::ir::*;
use crate::prim::Prim;

/// The type of a scalar in memory, where C's `bool` has no fixed size.
pub(super) fn stored(prim: Prim) -> &'static str {
    if prim == Prim::Bool { "u8" } else { prim.name() }
}

/// An expression without the brackets that it has as an operand.
pub(super) fn bare(text: &str) -> &str {
    let inner = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let is_balanced = |inner: &&str| {
        inner
            .chars()
            .try_fold(0u32, |depth, letter| (depth + u32::from(letter == '(')).checked_sub(u32::from(letter == ')')))
            .is_some()
    };
    inner.filter(is_balanced).unwrap_or(text)
}

impl Printer<'_> {
    pub(super) fn literal(&self, expr: &Expr) -> String {
        let (words, ty) = (self.dialect.words(), expr.ty);
        match (expr.as_int(), expr.as_float()) {
            (Some(value), _) if ty == Prim::Bool => (value != 0).to_string(),
            (Some(value), _) => {
                let suffix = format!(
                    "{}{}",
                    if ty.is_signed() || ty.bytes() < 4 { "" } else { "U" },
                    if ty.bytes() == 8 { words.long } else { "" }
                );
                match value {
                    0.. => format!("{value}{suffix}"),
                    _ if value == ty.range().0 => format!("({}{suffix} - 1)", value + 1),
                    _ => format!("({value}{suffix})"),
                }
            }
            (_, value) => {
                let (value, suffix) = (value.expect("a literal is a number"), if ty == Prim::F32 { "f" } else { "" });
                match ty {
                    // Unlike a cast from bits, these are constant expressions.
                    _ if value.is_nan() => format!("(0.0{suffix} / 0.0{suffix})"),
                    _ if value.is_infinite() => format!("({:?}{suffix} / 0.0{suffix})", value.signum()),
                    Prim::F32 if value.is_sign_negative() => format!("({:?}f)", value as f32),
                    Prim::F32 => format!("{:?}f", value as f32),
                    _ if value.is_sign_negative() => format!("({value:?})"),
                    _ => format!("{value:?}"),
                }
            }
        }
    }

    /// The scalar as an lvalue.
    pub(super) fn access(&mut self, access: &Access) -> String {
        let (mut text, mut layout) = (self.buffer(access.buffer), &self.tables.buffers[access.buffer].element);
        // The indices that choose the lane mean nothing in registers.
        let skipped = self.lane_indices(access.buffer);
        text += &if skipped > 0 { "[0]".to_owned() } else { format!("[{}]", self.top(&access.position())) };
        for (at, step) in access.path.iter().enumerate() {
            match (step, layout) {
                _ if at + 1 < skipped => {}
                (Step::Field(k), Layout::Struct(id)) => text += &format!(".{}", self.struct_names(*id).1[*k]),
                (Step::Index(index), _) => text += &format!("[{}]", self.top(index)),
                _ => unreachable!("a path follows its layout"),
            }
            layout = self.tables.step(layout, step);
        }
        text
    }

    pub(super) fn top(&mut self, expr: &Expr) -> String {
        bare(&self.expr(expr)).to_owned()
    }

    /// The result binds at least as tightly as a cast.
    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        match &*expr.node {
            Node::Int(_) | Node::Float(_) => self.literal(expr),
            Node::Var(var) => self.var(*var),
            Node::Load(access) => self.access(access),
            Node::Op(Op::Nth | Op::NthBack, _) => self.expr(&expr.in_plain_operations()),
            Node::Op(op @ (Op::Shl | Op::Shr), args) => {
                let amount = args[1].cast(Prim::U32).and(&Expr::int((expr.ty.bits() - 1).into(), Prim::U32));
                let printed = [self.expr(&args[0]), self.expr(&amount)];
                self.operation(*op, expr.ty, expr.ty, &printed)
            }
            Node::Op(op, args) => {
                let printed: Vec<_> = args.iter().map(|arg| self.expr(arg)).collect();
                self.operation(*op, args.first().map_or(expr.ty, |arg| arg.ty), expr.ty, &printed)
            }
        }
    }

    pub(super) fn operation(&mut self, op: Op, from: Prim, to: Prim, args: &[String]) -> String {
        let text = self.translate(op, from, to, args);
        if to != Prim::I16
            || from.is_float()
            || !matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Neg | Op::Cast)
        {
            return text;
        }
        // NVIDIA's assembler gives 32768 for a 16-bit negation of -32768 that is then widened.
        let body = "\n#if defined(__CUDACC_RTC__) || defined(__NV_CL_C_VERSION)\n    \
                    asm(\"shl.b32 %0, %0, 16; shr.s32 %0, %0, 16;\" : \"+r\"(x));\n#endif\n    return (i16)x;";
        format!(
            "{}({})",
            self.helper("sp_wrap_i16".to_owned(), "i16", "u32 x", body),
            text.replacen("(i16)", "(u32)", 1)
        )
    }

    fn translate(&mut self, op: Op, from: Prim, to: Prim, args: &[String]) -> String {
        let (words, ty, wide) = (self.dialect.words(), to.name(), usize::from(from.bytes() == 8));
        let [a, b, c] = [0, 1, 2].map(|k| args.get(k).map_or("", String::as_str));
        let call = |name: &str| format!("{name}({})", args.iter().map(|arg| bare(arg)).collect::<Vec<_>>().join(", "));
        let math = |name: &str| call(&format!("{name}{}", if to == Prim::F32 { words.single } else { "" }));
        // C widens narrow operands to `int`, and leaves signed overflow undefined.
        let narrowed = |text: String| if to.bytes() < 4 && to != Prim::Bool { format!("({ty}){text}") } else { text };
        let (infix, word) = (|sign| format!("({a} {sign} {b})"), ["u32", "u64"][wide]);
        let wrapping = |sign| match to.is_float() || !to.is_signed() && to.bytes() >= 4 {
            true => infix(sign),
            false => format!("({ty})(({word}){a} {sign} ({word}){b})"),
        };
        match op {
            Op::Add => wrapping("+"),
            Op::Sub => wrapping("-"),
            Op::Mul => wrapping("*"),
            Op::Shl => wrapping("<<"),
            Op::Rem if to.is_float() => math("fmod"),
            Op::Div => narrowed(infix("/")),
            Op::Rem => narrowed(infix("%")),
            Op::Shr => narrowed(infix(">>")),
            Op::Neg if to.is_float() => format!("(-{a})"),
            Op::Neg => format!("({ty})(0 - ({word}){a})"),
            Op::Not => narrowed(format!("({}{a})", if to == Prim::Bool { '!' } else { '~' })),
            Op::And => infix(if to == Prim::Bool { "&&" } else { "&" }),
            Op::Or => infix(if to == Prim::Bool { "||" } else { "|" }),
            Op::Xor => infix("^"),
            Op::Eq => infix("=="),
            Op::Lt => infix("<"),
            Op::Le => infix("<="),
            Op::Min | Op::Max => {
                let name = if op == Op::Min { "min" } else { "max" };
                if to.is_float() {
                    math(&format!("f{name}"))
                } else if to.bytes() < 4 {
                    format!("({ty}){name}((i32){a}, (i32){b})")
                } else {
                    call(name)
                }
            }
            Op::Select => format!("({a} ? {b} : {c})"),
            Op::Cast if from.is_float() && to.is_int() => {
                let [least, greatest] = <[i128; 2]>::from(to.range())
                    .map(|end| (self.literal(&Expr::int(end, to)), self.literal(&Expr::int(end, to).cast(from))));
                let body = format!(
                    "return x != x ? 0 : x <= {} ? {} : x >= {} ? {} : ({ty})x;",
                    least.1, least.0, greatest.1, greatest.0
                );
                call(&self.helper(format!("sp_{}_as_{ty}", from.name()), ty, &format!("{} x", from.name()), &body))
            }
            Op::Cast => format!("({ty}){a}"),
            Op::Bits => call(if to.is_float() { words.from_bits[wide] } else { words.to_bits[wide] }),
            Op::Math(name @ ("count_ones" | "leading_zeros" | "trailing_zeros")) => {
                let (unsigned, spare) = (from.unsigned().name(), 32u32.saturating_sub(from.bits()));
                let body = match name {
                    "count_ones" => format!("return {}(({word})x);", words.popcount[wide]),
                    "leading_zeros" => format!("return {}(({word})x) - {spare};", words.clz[wide]),
                    _ => format!("return {}(({word})({unsigned})(~x & (x - 1)));", words.popcount[wide]),
                };
                call(&self.helper(format!("sp_{name}_{unsigned}"), "u32", &format!("{unsigned} x"), &body))
            }
            Op::Math(name) => {
                let renamed = [
                    ("abs", "fabs"),
                    ("round_ties_even", "rint"),
                    ("exp_m1", "expm1"),
                    ("ln", "log"),
                    ("ln_1p", "log1p"),
                    ("powf", "pow"),
                    ("mul_add", "fma"),
                ];
                math(renamed.iter().find(|names| names.0 == name).map_or(name, |names| names.1))
            }
            Op::Count => call(&self.helper(
                format!("sp_count_{}", from.name()),
                ty,
                &format!("{0} a, {0} b", from.name()),
                "return a < b ? (usize)b - (usize)a : 0;",
            )),
            Op::Opaque => a.to_owned(),
            Op::Thread(Thread::Lanes) if let Some(size) = self.group_size() => self.literal(&Expr::index(size)),
            Op::Thread(Thread::WarpBits)
                if self.dialect == Dialect::Cuda
                    && let Some(size) = self.group_size() =>
            {
                self.literal(&Expr::index(if size % 32 == 0 { 5 } else { 0 }))
            }
            Op::Thread(Thread::Lane) if self.group_size().is_some() => words.lane.to_owned(),
            Op::Thread(what @ (Thread::Lane | Thread::Lanes | Thread::Block)) if self.dialect != Dialect::Fpga => {
                call(&self.helper(
                    format!("sp_{what:?}").to_lowercase(),
                    ty,
                    "void",
                    &format!("return {};", self.dialect.thread(what)),
                ))
            }
            Op::Thread(what) => self.dialect.thread(what),
            Op::Shuffle if self.dialect == Dialect::Cuda => format!("({ty})__shfl_xor_sync(~0U, {a}, {b})"),
            Op::Shuffle => a.to_owned(),
            Op::WithNext => unreachable!("only the CPU has it"),
            Op::Address => format!("(usize)&{a}"),
            Op::Copy(_) | Op::Nth | Op::NthBack | Op::NonNegative | Op::Term(_) | Op::Input(_) => {
                unreachable!("these do not reach C")
            }
        }
    }

    /// The function that loads or stores so many aligned bytes in one instruction.
    pub(super) fn wide_copy(&mut self, is_load: bool, ty: Prim, bytes: u64) -> String {
        let (ty, count) = (stored(ty), bytes / ty.bytes());
        let (name, copy) = match is_load {
            true => ("load", format!("all = *(const wide*)from; for (int k = 0; k < {count}; k++) to[k] = all.at[k];")),
            false => ("store", format!("for (int k = 0; k < {count}; k++) all.at[k] = from[k]; *(wide*)to = all;")),
        };
        let body = format!("struct __attribute__((aligned({bytes}))) wide {{ {ty} at[{count}]; }} all;\n    {copy}");
        self.helper(format!("sp_{name}_{ty}x{count}"), "void", &format!("{ty}* to, const {ty}* from"), &body)
    }

    /// Defines a function, once, and returns its name.
    fn helper(&mut self, name: String, result: &str, params: &str, body: &str) -> String {
        let function = self.dialect.words().function;
        self.helpers
            .entry(name.clone())
            .or_insert_with(|| format!("{function} {result} {name}({params}) {{\n    {body}\n}}"));
        name
    }

    pub(super) fn atomic(&mut self, access: &Access, op: Option<Op>, value: &Expr) -> String {
        let (words, ty, is_shared) = (self.dialect.words(), value.ty, self.is_shared(access.buffer));
        let (space, element, place) =
            (if is_shared { words.local } else { words.global }, stored(ty), self.access(access));
        let Some(op) = op else { return format!("*(volatile {space}{element}*)&{place} = {};", self.top(value)) };
        let (op, value) = if op == Op::Sub { (Op::Add, value.unary(Op::Neg)) } else { (op, value.clone()) };
        let wide = usize::from(ty.bytes() == 8);
        let (word, swap) = (["u32", "u64"][wide], words.compare_and_swap[wide]);
        // A narrow element is changed within the word that holds it.
        let (locate, old) = match ty {
            _ if ty.bytes() < 4 => (
                "u32 shift = ((usize)at & 3) * 8; at -= shift / 8 / sizeof *at;\n    ",
                format!("({element})(seen >> shift)"),
            ),
            _ if ty.is_float() => ("", format!("{}(seen)", words.from_bits[wide])),
            _ => ("", format!("({element})seen")),
        };
        let new = self.operation(op, ty, ty, &[old, "value".to_owned()]);
        let new = match ty {
            _ if ty.bytes() < 4 => format!(
                "seen & ~({}U << shift) | (u32)({}){new} << shift",
                ty.unsigned().range().1,
                ty.unsigned().name()
            ),
            _ if ty.is_float() => format!("{}({new})", words.to_bits[wide]),
            _ => format!("({word}){new}"),
        };
        let retry = format!(
            "{locate}for ({word} seen = 0, found; (found = {swap}(({space}{word}*)at, seen, {new})) != seen;) seen = found;"
        );
        let body = match self.dialect.native_atomic(op, ty) {
            Some(native) if native.starts_with("if") => format!("{native}\n    {retry}"),
            Some(native) => native.replace(" return;", ""),
            None => retry,
        };
        let name = format!("sp_atomic_{op:?}_{}{}", ty.name(), if is_shared { "_shared" } else { "" }).to_lowercase();
        format!(
            "{}(&{place}, {});",
            self.helper(name, "void", &format!("{space}{element}* at, {element} value"), &body),
            self.top(&value)
        )
    }

    /// A value as the 64 bits that a failure's message takes.
    pub(super) fn bits(&mut self, value: &Expr) -> String {
        let bits = if value.ty.is_float() {
            Expr::op(Op::Bits, value.ty.unsigned(), vec![value.clone()])
        } else {
            value.clone()
        };
        self.top(&bits.cast(Prim::U64))
    }
}

/// The status slot, and the functions on it. `starpu_core`'s `status` module has the protocol.
pub(super) fn status(dialect: Dialect) -> String {
    let super::dialect::Words { function, global, compare_and_swap: [swap, _], .. } = dialect.words();
    let claim = if dialect == Dialect::Fpga {
        "slot->claim = tag | 1;".to_owned()
    } else {
        format!("if ({swap}(&slot->claim, 0U, tag | 1) != 0) return;")
    };
    format!(
        "typedef struct {{ u32 gates[2], claim, site; u64 values[6]; }} sp_status;
{function} bool sp_is_halted({global}sp_status* slot, u32 tag) {{
    if (!(tag & 2) || !slot->gates[tag & 1]) return false;
    slot->gates[~tag & 1] = 1;
    return true;
}}
{function} bool sp_has_failed(volatile {global}sp_status* slot, u32 tag) {{
    return slot->gates[~tag & 1];
}}
{function} void sp_fail({global}sp_status* slot, u32 tag, u32 site, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) {{
    {claim}
    slot->site = site;
    slot->values[0] = a; slot->values[1] = b; slot->values[2] = c; slot->values[3] = d; slot->values[4] = e; slot->values[5] = f;
    slot->gates[~tag & 1] = 1;
}}"
    )
}
