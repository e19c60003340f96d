//! Writes random well-typed codelets.

use fastrand::Rng;

const INTEGERS: [&str; 10] = ["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize"];
const FLOATS: [&str; 2] = ["f32", "f64"];
/// Each way that lanes can lie in memory. `i` is at most 100, and `@` is less than 16.
const INDICES: [&str; 12] = [
    "@",
    "i + @",
    "i + @",
    "2 * i + @",
    "3 * i",
    "4 * i + @",
    "400 - i",
    "i * (s & 3) as usize",
    "(i + @) % 16",
    "i.max(@) - @",
    "(i as u8).wrapping_add(200) as usize",
    "(300 - 2 * i as i32) as usize",
];

type Ty = &'static str;

struct Generator {
    rng: Rng,
    /// Each with whether it may be assigned. Names repeat, so that later ones shadow earlier ones.
    vars: Vec<(String, Ty, bool)>,
    arrays: Vec<(String, Ty)>,
    loops: Vec<String>,
    names: u32,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn number_type(&mut self) -> Ty {
        if self.rng.u8(..3) == 0 { self.pick(&FLOATS) } else { self.pick(&INTEGERS) }
    }

    fn visible(&mut self, wanted: impl Fn(Ty, bool) -> bool) -> Option<(String, Ty)> {
        let is_last = |at: usize| self.vars[at + 1..].iter().all(|later| later.0 != self.vars[at].0);
        let found: Vec<_> =
            (0..self.vars.len()).filter(|&at| is_last(at) && wanted(self.vars[at].1, self.vars[at].2)).collect();
        self.rng.choice(found).map(|at| (self.vars[at].0.clone(), self.vars[at].1))
    }

    /// A literal that takes its type from its surroundings.
    fn bare_literal(&mut self, ty: Ty) -> String {
        self.pick(if FLOATS.contains(&ty) { &["0.1", "2.0", "1e-3", "16777217.0"] } else { &["1", "2", "7", "100"] })
            .into()
    }

    fn leaf(&mut self, ty: Ty) -> String {
        match (self.rng.u8(..8), self.visible(|own, _| own == ty)) {
            (0..5, Some((name, _))) => name,
            (0, _) | (5, _) => format!("{}{ty}", self.bare_literal(ty)),
            (6, _) if self.rng.bool() => format!("{ty}::{}", self.pick(&["MIN", "MAX"])),
            (6, _) if self.rng.bool() => format!("(i as {ty})"),
            _ => format!(
                "({}[{}] as {ty})",
                if FLOATS.contains(&ty) || self.rng.u8(..5) == 0 { "f" } else { "a" },
                self.pick(&INDICES).replace('@', &self.rng.u8(..16).to_string())
            ),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let ty = self.number_type();
        match self.rng.u8(..if depth == 0 { 3 } else { 7 }) {
            0..3 => format!(
                "({} {} {})",
                self.expr(ty, depth),
                self.pick(&["<", "<=", "==", "!=", ">", ">="]),
                self.operand(ty, depth)
            ),
            3..6 => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.pick(&["&&", "||", "^", "&"]),
                self.condition(depth - 1)
            ),
            _ => format!("!{}", self.condition(depth - 1)),
        }
    }

    fn operand(&mut self, ty: Ty, depth: u32) -> String {
        if self.rng.u8(..4) == 0 { self.bare_literal(ty) } else { self.expr(ty, depth) }
    }

    fn array_element(&mut self, name: &str, depth: u32) -> String {
        // Now and then it is out of bounds.
        format!("{name}[{} % {}]", self.expr("usize", depth), if self.rng.u8(..40) == 0 { 5 } else { 4 })
    }

    fn expr(&mut self, ty: Ty, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let (from, array) = (self.number_type(), self.rng.choice(self.arrays.clone()));
        match (self.rng.u8(..16), array) {
            (0..3, _) => format!("({} as {ty})", self.expr(from, depth)),
            (3, _) => format!(
                "(if {} {{ {} }} else {{ {} }})",
                self.condition(depth),
                self.expr(ty, depth),
                self.operand(ty, depth)
            ),
            (4, _) => {
                let [subject, low, guarded, rest] = ["i8", ty, ty, ty].map(|ty| self.expr(ty, depth));
                format!(
                    "(match {subject} {{ -128..=-1 | 7 => {low}, 0..9 if {} => {guarded}, _ => {rest} }})",
                    self.condition(0)
                )
            }
            (5, _) => self.scoped(|this| format!("({{ {} {} }})", this.stmt(depth.min(1)), this.expr(ty, depth))),
            (6, Some((name, _))) => format!("({} as {ty})", self.array_element(&name, depth)),
            (7, Some((name, own))) => format!(
                "({name}.iter().rev().skip(1).fold({}, |s, &v| s * {} - v) as {ty})",
                self.leaf(own),
                self.bare_literal(own)
            ),
            (8, _) => format!("({} as u8 as {ty})", self.condition(depth)),
            _ if FLOATS.contains(&ty) => self.float(ty, depth),
            _ => self.integer(ty, depth),
        }
    }

    fn float(&mut self, ty: Ty, depth: u32) -> String {
        let (a, b) = (self.expr(ty, depth), self.operand(ty, depth));
        match self.rng.u8(..10) {
            0..6 => format!("({a} {} {b})", self.pick(&["+", "-", "*", "*", "/", "%"])),
            // The sign of a zero from these is free.
            6 => format!("({ty}::{}({a}, {b}) + 0.0)", self.pick(&["min", "max"])),
            7 => format!("{ty}::mul_add({a}, {b}, -{})", self.leaf(ty)),
            _ => format!(
                "{ty}::{}({a})",
                self.pick(&["abs", "sqrt", "floor", "ceil", "round", "trunc", "fract", "signum"])
            ),
        }
    }

    fn integer(&mut self, ty: Ty, depth: u32) -> String {
        let (a, b) = (self.expr(ty, depth), self.operand(ty, depth));
        match self.rng.u8(..12) {
            0..5 => format!("({a} {} {b})", self.pick(&["+", "-", "*", "&", "|", "^"])),
            6 if self.rng.bool() => format!("({a} {} {})", self.pick(&["/", "%"]), self.bare_literal(ty)),
            5 => format!("({a} {} {})", self.pick(&["<<", ">>"]), self.leaf("i16")),
            6 => format!("({a} {} ({b} | {}))", self.pick(&["/", "%"]), u8::from(self.rng.u8(..20) > 0)),
            7 => format!("({}{a})", if ty.starts_with('i') && self.rng.bool() { '-' } else { '!' }),
            8 => format!(
                "({ty}::{}({a}) as {ty})",
                self.pick(&["count_ones", "leading_zeros", "trailing_zeros", "swap_bytes"])
            ),
            9 => format!(
                "{ty}::{}({a}, {})",
                self.pick(&["rotate_left", "rotate_right", "wrapping_shr"]),
                self.leaf("u32")
            ),
            _ => format!(
                "{ty}::{}({a}, {b})",
                self.pick(&["min", "max", "saturating_add", "saturating_sub", "saturating_mul"])
            ),
        }
    }

    fn scoped(&mut self, work: impl FnOnce(&mut Self) -> String) -> String {
        let before = (self.vars.len(), self.arrays.len(), self.loops.len());
        let text = work(self);
        self.vars.truncate(before.0);
        self.arrays.truncate(before.1);
        self.loops.truncate(before.2);
        text
    }

    fn block(&mut self, depth: u32) -> String {
        self.scoped(|this| (0..this.rng.u8(1..4)).map(|_| this.stmt(depth)).collect())
    }

    fn declare(&mut self, ty: Ty, is_mutable: bool) -> String {
        let name = self.pick(&["x", "y", "z", "int", "half", "min", "global", "float2"]).to_owned();
        self.vars.push((name.clone(), ty, is_mutable));
        name
    }

    fn stmt(&mut self, depth: u32) -> String {
        self.names += 1;
        let (ty, unique, target) = (self.number_type(), self.names, self.visible(|_, is_mutable| is_mutable));
        match (self.rng.u8(..if depth == 0 { 8 } else { 13 }), target) {
            (0..3, Some((name, ty))) => {
                format!("{name} {}= {}; ", self.pick(&["", "+", "-", "*"]), self.operand(ty, depth))
            }
            (3, Some((name, ty))) if let Some((other, _)) = self.visible(|own, is_mutable| own == ty && is_mutable) => {
                format!("({name}, {other}) = ({}, {name}); ", self.expr(ty, depth))
            }
            (4, _) if let Some((name, ty)) = self.rng.choice(self.arrays.clone()) => {
                // An index that changed the array would not borrow-check.
                format!("{} {}= {}; ", self.array_element(&name, 0), self.pick(&["", "+"]), self.operand(ty, depth))
            }
            (4 | 5, _) => {
                let items = if self.rng.bool() {
                    format!("{}; 4", self.leaf(ty))
                } else {
                    [(); 4].map(|()| self.leaf(ty)).join(", ")
                };
                self.arrays.push((format!("t{unique}"), ty));
                format!("let mut t{unique} = [{items}]; ")
            }
            (6, _) if let Some(label) = self.rng.choice(self.loops.clone()) => {
                format!("if {} {{ {} {label}; }} ", self.condition(0), self.pick(&["break", "continue"]))
            }
            (7, _) if self.rng.bool() => {
                let [first, second] = [(); 2].map(|()| self.leaf("i64"));
                match self.rng.u8(..3) {
                    0 => format!("total += {first} ^ {second}; "),
                    1 => format!("out[5 * i + 3] -= {first}; "),
                    _ => format!(
                        "if {} {{ out[5 * i + 4] = {first}; }} else {{ out[5 * i + 4] = {second}; }} ",
                        self.condition(0)
                    ),
                }
            }
            (8 | 9, _) => format!(
                "if {} {{ {} }} else {{ {} }} ",
                self.condition(depth - 1),
                self.block(depth - 1),
                self.block(depth - 1)
            ),
            (10 | 11, _) => self.scoped(|this| {
                let ty = this.pick(&INTEGERS);
                let range = format!("({} & 3{ty}){}({} & 7)", this.leaf(ty), this.pick(&["..", "..="]), this.leaf(ty));
                let items =
                    this.pick(&["@", "(@).rev()", "(@).step_by(2)", "(@).skip(1).take(3)"]).replace('@', &range);
                this.loops.push(format!("'l{unique}"));
                format!("'l{unique}: for {} in {items} {{ {} }} ", this.declare(ty, false), this.block(depth - 1))
            }),
            (12, _) => self.scoped(|this| {
                let condition = this.condition(0);
                this.loops.push(format!("'l{unique}"));
                format!(
                    "let mut n{unique} = 0; 'l{unique}: while n{unique} < 4 && {condition} {{ n{unique} += 1; {} }} ",
                    this.block(depth - 1)
                )
            }),
            _ => {
                let value = self.expr(ty, depth + 1);
                format!("let mut {} = {value}; ", self.declare(ty, true))
            }
        }
    }

    /// Statements, and then the stores of eight values.
    fn body(&mut self, statements: u8) -> String {
        let mut text: String = (0..statements).map(|_| self.stmt(2) + "\n").collect();
        for k in 0..8 {
            let ty = if k < 5 { self.pick(&INTEGERS) } else { self.pick(&FLOATS) };
            let value = match self.visible(|own, _| FLOATS.contains(&own) == (k >= 5)) {
                Some((name, _)) if k % 2 == 0 => name,
                _ => self.expr(ty, 2),
            };
            text += &if k < 5 {
                format!("out[5 * i + {k}] ^= {value} as i64;\n")
            } else {
                format!("real[3 * i + {}] = {value} as f64;\n", k - 5)
            };
        }
        text
    }
}

/// The codelet `c{seed}`. One in four has serial code round its parallel loop, which the host and the device share.
pub fn codelet(seed: u64) -> String {
    let mut this = Generator {
        rng: Rng::with_seed(seed),
        vars: vec![("s".into(), "i32", false)],
        arrays: Vec::new(),
        loops: Vec::new(),
        names: 0,
    };
    let is_mixed = seed.is_multiple_of(4);
    let before: String = (0..if is_mixed { 4 } else { 0 }).map(|_| this.stmt(2) + "\n").collect();
    let parallel = this.scoped(|this| {
        let outer = (this.vars.clone(), std::mem::take(&mut this.arrays));
        this.vars.iter_mut().for_each(|var| var.2 = false);
        let body = this.body(6);
        (this.vars, this.arrays) = outer;
        body
    });
    let after = if is_mixed { this.body(2) } else { String::new() };
    let in_lanes = !seed.is_multiple_of(5);
    let head = format!(
        "#[codelet(vectorize = {in_lanes})]\nfn c{seed}(s: i32, a: &[i64], f: &[f64], out: &mut [i64], real: &mut [f64])"
    );
    format!(
        "{head} {{\nlet (i, mut total) = (100usize, 0i64);\n{before}for i in parallel(0..100usize) {{\n{parallel}}}\n{after}out[505] = total;\n}}\n"
    )
}
