//! The numeric methods of `std` and of `Complex`.
//!
//! Each is a signature, in which `T` is the receiver's type, or its parts' for a complex number, and `U` is the
//! unsigned integer of that size. One with a body is written in the codelet language itself, and inlined like a
//! `#[device]` function. One without is an operation of the IR.

use super::hir::{Function, Ty};
use super::infer::Infer;
use super::items::{Arena, Context};
use crate::error::Result;
use crate::prim::Prim;

#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Signed,
    Unsigned,
    Float,
    Complex,
    Bool,
}

/// Names, parameters with the result, and a body.
type Entry = (&'static str, &'static str, &'static str);

const UNARY: &str = "(a: T) -> T";
const BINARY: &str = "(a: T, b: T) -> T";
const TEST: &str = "(a: T) -> bool";
const COUNT: &str = "(a: T) -> u32";
const SHIFT: &str = "(a: T, n: u32) -> T";
const FLAGGED: &str = "(a: T, b: T) -> (T, bool)";

const NUMBER: &[Entry] = &[("min max", BINARY, "")];

const INTEGER: &[Entry] = &[
    ("count_ones leading_zeros trailing_zeros", COUNT, ""),
    (
        "pow wrapping_pow",
        SHIFT,
        "let (mut a, mut n, mut r) = (a, n, 1 as T); while n > 0 { if n & 1 == 1 { r *= a; } a *= a; n >>= 1; } r",
    ),
    (
        "clamp",
        "(a: T, min: T, max: T) -> T",
        "assert!(min <= max, \"`clamp` from {} to {}\", min, max); a.max(min).min(max)",
    ),
    ("wrapping_add", BINARY, "a + b"),
    ("wrapping_sub", BINARY, "a - b"),
    ("wrapping_mul", BINARY, "a * b"),
    ("wrapping_neg", UNARY, "0 - a"),
    ("wrapping_shl", SHIFT, "a << n"),
    ("wrapping_shr", SHIFT, "a >> n"),
    ("rotate_left", SHIFT, "((a as U) << n | (a as U) >> (0 - n)) as T"),
    ("rotate_right", SHIFT, "((a as U) >> n | (a as U) << (0 - n)) as T"),
    ("count_zeros", COUNT, "(!a).count_ones()"),
    ("leading_ones", COUNT, "(!a).leading_zeros()"),
    ("trailing_ones", COUNT, "(!a).trailing_zeros()"),
    (
        "swap_bytes",
        UNARY,
        "let mut r = 0u64; for k in 0..T::BITS / 8 { r = r << 8 | a as u64 >> (8 * k) & 255; } r as T",
    ),
    (
        "reverse_bits",
        UNARY,
        "let mut r = a.swap_bytes() as u64; r = r >> 4 & 0x0f0f0f0f0f0f0f0f | (r & 0x0f0f0f0f0f0f0f0f) << 4; \
        r = r >> 2 & 0x3333333333333333 | (r & 0x3333333333333333) << 2; (r >> 1 & 0x5555555555555555 | (r & 0x5555555555555555) << 1) as T",
    ),
    ("abs_diff", "(a: T, b: T) -> U", "if a < b { (b - a) as U } else { (a - b) as U }"),
    ("ilog2", COUNT, "assert!(a > 0, \"`ilog2` of {}\", a); T::BITS - 1 - a.leading_zeros()"),
    (
        "isqrt",
        UNARY,
        "assert!(a >= 0, \"`isqrt` of {}\", a); let mut r = 0u64; \
        for k in (0..T::BITS / 2).rev() { let t = r | 1 << k; if t * t <= a as u64 { r = t; } } r as T",
    ),
];

const UNSIGNED: &[Entry] = &[
    ("wrapping_div div_euclid", BINARY, "a / b"),
    ("wrapping_rem rem_euclid", BINARY, "a % b"),
    ("div_ceil", BINARY, "{ let floor = a / b; if floor * b < a { floor + 1 } else { floor } }"),
    ("next_multiple_of", BINARY, "a.div_ceil(b) * b"),
    ("is_multiple_of", "(a: T, b: T) -> bool", "if b == 0 { a == 0 } else { a % b == 0 }"),
    ("is_power_of_two", TEST, "a.count_ones() == 1"),
    ("next_power_of_two", UNARY, "if a <= 1 { 1 } else { (T::MAX >> (a - 1).leading_zeros()) + 1 }"),
    ("midpoint", BINARY, "((a ^ b) >> 1) + (a & b)"),
    ("saturating_add", BINARY, "if a + b < a { T::MAX } else { a + b }"),
    ("saturating_sub", BINARY, "if a > b { a - b } else { 0 }"),
    ("saturating_mul", BINARY, "if a.overflowing_mul(b).1 { T::MAX } else { a * b }"),
    ("overflowing_add", FLAGGED, "(a + b, a + b < a)"),
    ("overflowing_sub", FLAGGED, "(a - b, a < b)"),
    ("overflowing_mul", FLAGGED, "(a * b, a != 0 && b > T::MAX / a)"),
    ("wrapping_add_signed", "(a: T, b: S) -> T", "a + b as T"),
    (
        "saturating_add_signed",
        "(a: T, b: S) -> T",
        "if b < 0 { a.saturating_sub(b.unsigned_abs()) } else { a.saturating_add(b as T) }",
    ),
    ("cast_signed", "(a: T) -> S", "a as S"),
];

const SIGNED: &[Entry] = &[
    ("abs wrapping_abs", UNARY, "if a < 0 { -a } else { a }"),
    ("unsigned_abs", "(a: T) -> U", "a.abs() as U"),
    ("cast_unsigned", "(a: T) -> U", "a as U"),
    ("signum", UNARY, "(a > 0) as T - (a < 0) as T"),
    ("is_positive", TEST, "a > 0"),
    ("is_negative", TEST, "a < 0"),
    ("wrapping_div", BINARY, "if b == -1 { -a } else { a / b }"),
    ("wrapping_rem", BINARY, "if b == -1 { 0 } else { a % b }"),
    ("rem_euclid", BINARY, "let r = a % b; if r < 0 { r + b.abs() } else { r }"),
    ("div_euclid", BINARY, "let q = a / b; if a % b >= 0 { q } else if b > 0 { q - 1 } else { q + 1 }"),
    ("saturating_add", BINARY, "if !a.overflowing_add(b).1 { a + b } else if a < 0 { T::MIN } else { T::MAX }"),
    ("saturating_sub", BINARY, "if !a.overflowing_sub(b).1 { a - b } else if a < 0 { T::MIN } else { T::MAX }"),
    ("saturating_mul", BINARY, "if !a.overflowing_mul(b).1 { a * b } else if a ^ b < 0 { T::MIN } else { T::MAX }"),
    ("saturating_neg", UNARY, "if a == T::MIN { T::MAX } else { -a }"),
    ("saturating_abs", UNARY, "if a == T::MIN { T::MAX } else { a.abs() }"),
    ("overflowing_add", FLAGGED, "(a + b, (a ^ (a + b)) & (b ^ (a + b)) < 0)"),
    ("overflowing_sub", FLAGGED, "(a - b, (a ^ b) & (a ^ (a - b)) < 0)"),
    (
        "overflowing_mul",
        FLAGGED,
        "let (m, over) = a.unsigned_abs().overflowing_mul(b.unsigned_abs()); (a * b, over || m > T::MAX as U + (a ^ b < 0) as U)",
    ),
];

const FLOAT: &[Entry] = &[
    ("abs sqrt floor ceil round round_ties_even trunc cbrt exp exp2 exp_m1 ln log2 log10 ln_1p", UNARY, ""),
    ("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", UNARY, ""),
    ("copysign hypot atan2 powf", BINARY, ""),
    ("mul_add", "(a: T, b: T, c: T) -> T", ""),
    ("to_bits", "(a: T) -> U", ""),
    (
        "powi",
        "(a: T, n: i32) -> T",
        "let (mut a, mut k, mut r) = (a, n.unsigned_abs(), 1 as T); \
        while k > 0 { if k & 1 == 1 { r *= a; } a *= a; k >>= 1; } if n < 0 { 1.0 / r } else { r }",
    ),
    (
        "clamp",
        "(a: T, min: T, max: T) -> T",
        "assert!(min <= max, \"`clamp` from {} to {}\", min, max); if a < min { min } else if a > max { max } else { a }",
    ),
    ("recip", UNARY, "1.0 / a"),
    ("fract", UNARY, "a - a.trunc()"),
    ("signum", UNARY, "if a != a { T::NAN } else { (1 as T).copysign(a) }"),
    ("log", BINARY, "a.ln() / b.ln()"),
    ("sin_cos", "(a: T) -> (T, T)", "(a.sin(), a.cos())"),
    ("to_degrees", UNARY, "a * 57.2957795130823208767981548141051703"),
    ("to_radians", UNARY, "a * (3.14159265358979323846264338327950288 / 180.0)"),
    ("rem_euclid", BINARY, "let r = a % b; if r < 0.0 { r + b.abs() } else { r }"),
    (
        "div_euclid",
        BINARY,
        "let q = (a / b).trunc(); if a % b < 0.0 { if b > 0.0 { q - 1.0 } else { q + 1.0 } } else { q }",
    ),
    ("is_nan", TEST, "a != a"),
    ("is_finite", TEST, "a.abs() < T::INFINITY"),
    ("is_infinite", TEST, "a.abs() == T::INFINITY"),
    ("is_normal", TEST, "a.abs() >= T::MIN_POSITIVE && a.is_finite()"),
    ("is_sign_negative", TEST, "(a.to_bits() as S) < 0"),
    ("is_sign_positive", TEST, "(a.to_bits() as S) >= 0"),
    ("conj", UNARY, "a"),
    ("real", "(a: T) -> f64", "a as f64"),
    ("imag", "(a: T) -> f64", "0.0"),
];

/// Each does its arithmetic in the order that num-complex does.
const COMPLEX: &[Entry] = &[
    ("conj", "(a: Complex<T>) -> Complex<T>", "Complex::new(a.re, -a.im)"),
    ("norm_sqr", "(a: Complex<T>) -> T", "a.re * a.re + a.im * a.im"),
    ("norm", "(a: Complex<T>) -> T", "a.re.hypot(a.im)"),
    ("l1_norm", "(a: Complex<T>) -> T", "a.re.abs() + a.im.abs()"),
    ("arg", "(a: Complex<T>) -> T", "a.im.atan2(a.re)"),
    ("scale", "(a: Complex<T>, b: T) -> Complex<T>", "a * b"),
    ("unscale", "(a: Complex<T>, b: T) -> Complex<T>", "a / b"),
    ("inv", "(a: Complex<T>) -> Complex<T>", "a.conj() / a.norm_sqr()"),
    ("is_nan", "(a: Complex<T>) -> bool", "a.re.is_nan() || a.im.is_nan()"),
    ("real", "(a: Complex<T>) -> f64", "a.re as f64"),
    ("imag", "(a: Complex<T>) -> f64", "a.im as f64"),
    ("from_polar", "(r: T, theta: T) -> Complex<T>", "Complex::new(r * theta.cos(), r * theta.sin())"),
    ("cis", "(theta: T) -> Complex<T>", "Complex::new(theta.cos(), theta.sin())"),
];

impl Receiver {
    pub fn of(prim: Prim) -> Self {
        match prim {
            Prim::Bool => Self::Bool,
            _ if prim.is_float() => Self::Float,
            _ if prim.is_signed() => Self::Signed,
            _ => Self::Unsigned,
        }
    }

    fn entries(self) -> impl Iterator<Item = &'static Entry> {
        let tables: &[&[Entry]] = match self {
            Self::Signed => &[NUMBER, INTEGER, SIGNED],
            Self::Unsigned => &[NUMBER, INTEGER, UNSIGNED],
            Self::Float => &[NUMBER, FLOAT],
            Self::Complex => &[COMPLEX],
            Self::Bool => &[NUMBER],
        };
        tables.iter().copied().flatten()
    }

    fn find(self, name: &str) -> Option<&'static Entry> {
        self.entries().find(|entry| entry.0.contains(name) && entry.0.split(' ').any(|known| known == name))
    }
}

fn aliases(ty: &Ty) -> Vec<(String, Ty)> {
    let mut names = vec![("T".to_owned(), ty.clone())];
    if let Ty::Prim(prim) = ty {
        let signed = Prim::ALL.into_iter().find(|signed| signed.is_signed() && signed.unsigned() == prim.unsigned());
        names.extend([
            ("U".to_owned(), Ty::Prim(prim.unsigned())),
            ("S".to_owned(), Ty::Prim(signed.expect("each size has one"))),
        ]);
    }
    names
}

/// The parameters and the result of a method, if there is one, with `T` being `ty`.
pub(super) fn signature(receiver: Receiver, name: &str, ty: &Ty) -> Option<(Vec<Ty>, Ty)> {
    let (params, result) = receiver.find(name)?.1.strip_prefix('(')?.split_once(") -> ")?;
    let names = aliases(ty);
    let simple = |name: &str| match name.strip_prefix("Complex<") {
        Some(_) => Some(Ty::of(super::hir::Family::Complex, ty.clone())),
        None => Prim::named(name).map(Ty::Prim).or_else(|| Some(names.iter().find(|alias| alias.0 == name)?.1.clone())),
    };
    let params = params.split(", ").map(|param| simple(param.split_once(": ")?.1)).collect::<Option<_>>()?;
    let result = match result.strip_prefix('(') {
        Some(tuple) => Ty::Tuple(tuple.trim_end_matches(')').split(", ").map(simple).collect::<Option<_>>()?),
        None => simple(result)?,
    };
    Some((params, result))
}

/// The body of a method for one type, unless it is an operation of the IR.
pub fn instance(receiver: Receiver, name: &str, prim: Prim) -> Option<Result<Function>> {
    let (_, signature, body) = receiver.find(name).filter(|entry| !entry.2.is_empty())?;
    let item: syn::ItemFn =
        syn::parse_str(&format!("fn {name}{signature} {{ {body} }}")).expect("the tables hold valid Rust");
    let arena = Arena::new();
    let mut cx = Context::new(&arena);
    let mut infer = Infer::new(&mut cx);
    infer.type_names.extend(aliases(&Ty::Prim(prim)));
    infer.observing = false;
    Some(infer.function(&item))
}
