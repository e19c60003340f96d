//! What one lane holds, and the scalar meaning of the operations on it.

use std::ops::{BitAnd, BitOr, BitXor};

/// An element's type, as the tables know it. `usize` is `U64`.
#[derive(Clone, Copy)]
pub enum Kind {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Kind {
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

/// A primitive number. Integers wrap, and a division by zero gives 0.
pub trait Element: super::sealed::Sealed + Copy + Default + PartialOrd + 'static {
    const TYPE: Kind;
    const LEAST: Self;
    const GREATEST: Self;
    /// Rust's `as`.
    fn to<U: Element>(self) -> U;
    fn of_i64(value: i64) -> Self;
    fn of_u64(value: u64) -> Self;
    fn of_f32(value: f32) -> Self;
    fn of_f64(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
}

/// An integer. A shift's amount is less than its bits.
pub trait Int: Element + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> {
    fn left(self, amount: Self) -> Self;
    fn right(self, amount: Self) -> Self;
}

macro_rules! elements {
    ($of:ident, |$a:ident, $b:ident| $operations:tt, $($ty:ident $kind:ident)*) => {
        $(elements!(@one $ty $kind $of $a $b $operations);)*
    };
    (@one $ty:ident $kind:ident $of:ident $a:ident $b:ident { $($name:ident: $result:expr),* }) => {
        impl super::sealed::Sealed for $ty {}

        impl Element for $ty {
            const TYPE: Kind = Kind::$kind;
            const LEAST: Self = $ty::MIN;
            const GREATEST: Self = $ty::MAX;
            #[inline(always)] fn to<U: Element>(self) -> U { U::$of(self as _) }
            #[inline(always)] fn of_i64(value: i64) -> Self { value as Self }
            #[inline(always)] fn of_u64(value: u64) -> Self { value as Self }
            #[inline(always)] fn of_f32(value: f32) -> Self { value as Self }
            #[inline(always)] fn of_f64(value: f64) -> Self { value as Self }
            $(#[inline(always)] fn $name(self, $b: Self) -> Self { let $a = self; $result })*
        }
    };
}

macro_rules! floats {
    ($($of:ident: $ty:ident $kind:ident;)*) => {
        $(elements!($of, |a, b| { plus: a + b, minus: a - b, times: a * b, over: a / b }, $ty $kind);)*
    };
}

macro_rules! ints {
    ($($of:ident: $($ty:ident $kind:ident)*;)*) => {$(
        elements!($of, |a, b| {
            plus: a.wrapping_add(b), minus: a.wrapping_sub(b), times: a.wrapping_mul(b), over: a.checked_div(b).unwrap_or(0)
        }, $($ty $kind)*);

        $(impl Int for $ty {
            #[inline(always)] fn left(self, amount: Self) -> Self { self.wrapping_shl(amount as u32) }
            #[inline(always)] fn right(self, amount: Self) -> Self { self.wrapping_shr(amount as u32) }
        })*
    )*};
}

floats!(of_f32: f32 F32; of_f64: f64 F64;);
ints!(of_u64: u8 U8 u16 U16 u32 U32 u64 U64 usize U64; of_i64: i8 I8 i16 I16 i32 I32 i64 I64 isize I64;);
