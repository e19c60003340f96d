//! The traits of generic codelets.

use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use num_complex::Complex;

use super::Plain;
use super::witness::Ty;

mod sealed {
    pub trait Sealed {}
}

/// Which [`Scalar`] a type is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    C32,
    /// `Complex<f64>`
    C64,
}

/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`. A codelet that is generic over it is built for each.
pub trait Scalar:
    sealed::Sealed
    + Ty<Is = Self>
    + Plain
    + Default
    + Debug
    + Display
    + PartialEq
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + Sum
    + Product
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Which type this is.
    const KIND: ScalarKind;

    /// The nearest value to a real number.
    fn from_f64(value: f64) -> Self;
    /// The nearest value to a complex number. A real type drops `imag`.
    fn from_parts(real: f64, imag: f64) -> Self;
    /// The complex conjugate. A real number is its own.
    fn conj(self) -> Self;
    /// The real part, as an `f64`.
    fn real(self) -> f64;
    /// The imaginary part, as an `f64`.
    fn imag(self) -> f64;
}

macro_rules! reals {
    (consts $consts:tt methods $methods:tt) => {
        reals!(@trait $consts $methods);
        reals!(@impl f32 F32 C32 $consts $methods);
        reals!(@impl f64 F64 C64 $consts $methods);
    };
    (@trait [$($constant:ident)*] [$($method:ident($($arg:ident: $ty:ty),*) -> $out:ty;)*]) => {
        /// `f32` or `f64`, with their methods. A codelet that is generic over it is built for both.
        pub trait Real: Scalar + PartialOrd + Rem<Output = Self> + RemAssign {
            $(#[doc = concat!("As [`f64::", stringify!($constant), "`].")] const $constant: Self;)*
            $(#[doc = concat!("As [`f64::", stringify!($method), "`].")] fn $method(self $(, $arg: $ty)*) -> $out;)*
        }
    };
    (@impl $real:ident $kind:ident $complex:ident [$($constant:ident)*]
        [$($method:ident($($arg:ident: $ty:ty),*) -> $out:ty;)*]) => {
        impl sealed::Sealed for $real {}
        impl sealed::Sealed for Complex<$real> {}

        impl Real for $real {
            $(const $constant: Self = $real::$constant;)*
            $(#[inline] fn $method(self $(, $arg: $ty)*) -> $out { $real::$method(self $(, $arg)*) })*
        }

        impl Scalar for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const KIND: ScalarKind = ScalarKind::$kind;
            #[inline] fn from_f64(value: f64) -> Self { value as $real }
            #[inline] fn from_parts(real: f64, _: f64) -> Self { real as $real }
            #[inline] fn conj(self) -> Self { self }
            #[inline] fn real(self) -> f64 { self.into() }
            #[inline] fn imag(self) -> f64 { 0.0 }
        }

        impl Scalar for Complex<$real> {
            const ZERO: Self = Complex::new(0.0, 0.0);
            const ONE: Self = Complex::new(1.0, 0.0);
            const KIND: ScalarKind = ScalarKind::$complex;
            #[inline] fn from_f64(value: f64) -> Self { Complex::new(value as $real, 0.0) }
            #[inline] fn from_parts(real: f64, imag: f64) -> Self { Complex::new(real as $real, imag as $real) }
            #[inline] fn conj(self) -> Self { Complex::conj(&self) }
            #[inline] fn real(self) -> f64 { self.re.into() }
            #[inline] fn imag(self) -> f64 { self.im.into() }
        }
    };
}

reals! {
    consts [EPSILON INFINITY NEG_INFINITY NAN MAX MIN MIN_POSITIVE]
    methods [
        abs() -> Self; signum() -> Self; recip() -> Self; sqrt() -> Self; cbrt() -> Self;
        floor() -> Self; ceil() -> Self; round() -> Self; round_ties_even() -> Self; trunc() -> Self; fract() -> Self;
        exp() -> Self; exp2() -> Self; exp_m1() -> Self; ln() -> Self; log2() -> Self; log10() -> Self; ln_1p() -> Self;
        sin() -> Self; cos() -> Self; tan() -> Self; asin() -> Self; acos() -> Self; atan() -> Self;
        sinh() -> Self; cosh() -> Self; tanh() -> Self; asinh() -> Self; acosh() -> Self; atanh() -> Self;
        to_degrees() -> Self; to_radians() -> Self; sin_cos() -> (Self, Self);
        min(other: Self) -> Self; max(other: Self) -> Self; copysign(sign: Self) -> Self; hypot(other: Self) -> Self;
        atan2(other: Self) -> Self; powf(n: Self) -> Self; powi(n: i32) -> Self; log(base: Self) -> Self;
        rem_euclid(other: Self) -> Self; div_euclid(other: Self) -> Self;
        mul_add(a: Self, b: Self) -> Self; clamp(min: Self, max: Self) -> Self;
        is_nan() -> bool; is_finite() -> bool; is_infinite() -> bool;
        is_sign_positive() -> bool; is_sign_negative() -> bool;
    ]
}
