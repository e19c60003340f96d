//! The exponential, the logarithm and their relatives, in lanes. The polynomials are Chebyshev fits, highest power
//! first.

use std::f64::consts;

use super::element::Int;
use super::{Element, Isa, Lanes, Mask, Vector};
use crate::Real;

/// The constants and the bits of a float.
pub trait Float: Real + Element {
    type Bits: Int;
    /// The bits below the exponent, and the exponent's bias.
    const MANTISSA: u32;
    const BIAS: i32;
    /// Adding it rounds a small number to a whole one, which is then in the low bits.
    const ROUNDER: Self;
    const EXP_RANGE: [Self; 2];
    const ANGLE_LIMIT: Self;
    /// Sums of parts whose products with a small whole number are exact, but for the last.
    const LN_2: [Self; 2];
    const HALF_PI: &[Self];
    const EXP: &[Self];
    const ATANH: &[Self];
    const SIN: &[Self];
}

macro_rules! float {
    ($ty:ident $bits:ident $($constant:ident: $kind:ty = $value:expr;)*) => {
        impl Float for $ty {
            type Bits = $bits;
            const MANTISSA: u32 = $ty::MANTISSA_DIGITS - 1;
            const BIAS: i32 = $ty::MAX_EXP - 1;
            const ROUNDER: Self = 1.5 / $ty::EPSILON;
            $(const $constant: $kind = $value;)*
        }
    };
}

float! {
    f32 u32
    EXP_RANGE: [Self; 2] = [-105.0, 89.0];
    ANGLE_LIMIT: Self = 12_000.0;
    LN_2: [Self; 2] = [0.693_115_23, 3.194_618_3e-5];
    HALF_PI: &[Self] = &[1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_344e-12];
    EXP: &[Self] = &[1.392_625e-3, 8.363_233e-3, 4.166_655_2e-2, 0.166_665_76, 0.5];
    ATANH: &[Self] = &[0.233_316_14, 0.285_507_8, 0.400_001_22, 0.666_666_7];
    SIN: &[Self] = &[-2.407_637_3e-8, 2.753_629_8e-6, -1.984_108_4e-4, 8.333_333e-3, -0.166_666_67];
}

float! {
    f64 u64
    EXP_RANGE: [Self; 2] = [-746.0, 710.0];
    ANGLE_LIMIT: Self = 3e6;
    LN_2: [Self; 2] = [0.6931471803691238, 1.9082149292705877e-10];
    HALF_PI: &[Self] = &[1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21];
    EXP: &[Self] = &[
        2.5100472505694996e-8, 2.7620201591031547e-7, 2.7557268276905696e-6, 2.4801521057868204e-5, 1.9841269863171557e-4,
        1.3888888917367081e-3, 8.333333333330039e-3, 0.041666666666623824, 0.16666666666666669, 0.5000000000000001,
    ];
    ATANH: &[Self] = &[
        0.13089629160674623, 0.13268485680654427, 0.1538625044794019, 0.18181795442371984, 0.2222222239356661,
        0.2857142857079543, 0.4000000000000089, 0.6666666666666666,
    ];
    SIN: &[Self] = &[
        2.7311288666722243e-15, -7.643944910988918e-13, 1.6058976515758235e-10, -2.505210760468342e-8,
        2.7557319219066355e-6, -1.9841269841254614e-4, 8.333333333333316e-3, -0.16666666666666666,
    ];
}

impl<L: Lanes, T: Float> Vector<L, T> {
    /// Whether a fused multiply-add costs no more than its two halves.
    const IS_FUSED: bool =
        !matches!(L::ISA, Isa::Baseline) || cfg!(any(target_arch = "aarch64", target_feature = "fma"));

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn of(value: f64) -> Self {
        L::splat(value.to())
    }

    /// `self * b + c`, rounded once or twice.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn times_plus(self, b: Self, c: Self) -> Self {
        if const { Self::IS_FUSED } { self.mul_add(b, c) } else { self * b + c }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn polynomial(self, coefficients: &[T]) -> Self {
        let mut sum = L::splat(coefficients[0]);
        for &next in &coefficients[1..] {
            sum = sum.times_plus(self, L::splat(next));
        }
        sum
    }

    /// `self - times * (the sum of parts)`
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn reduce(mut self, times: Self, parts: &[T]) -> Self {
        for &part in parts {
            self = times.times_plus(L::splat(-part), self);
        }
        self
    }

    /// It keeps a NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn clamp(self, [least, greatest]: [T; 2]) -> Self {
        let raised = self.lt(L::splat(least)).select(L::splat(least), self);
        L::splat(greatest).lt(raised).select(L::splat(greatest), raised)
    }

    /// 2 to the nearest whole number, which is an exponent of a normal float.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn power_of_two(self) -> Self {
        let biased = self + L::splat(T::ROUNDER + T::BIAS.to());
        (biased.bits::<T::Bits>() << L::splat(T::MANTISSA.to())).bits()
    }

    /// `self 2^n`, for a whole `n`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn scale(self, n: Self) -> Self {
        let a = self;
        table!(T::TYPE, T, (a, n) {
            F32 => _mm512_scalef_ps(a, n);
            F64 => _mm512_scalef_pd(a, n);
        });
        // Two factors reach the denormals and infinity.
        let half = n.times_plus(Self::of(0.5), L::splat(T::ROUNDER)) - L::splat(T::ROUNDER);
        a * half.power_of_two() * (n - half).power_of_two()
    }

    /// A positive normal number as `m 2^e`, with `m` within a factor of the square root of 2 from 1.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn split(self) -> (Self, Self) {
        let (one, shift) = (Self::of(1.0).bits::<T::Bits>(), L::splat(T::MANTISSA.to()));
        let biased = (self.bits() + (one - Self::of(consts::FRAC_1_SQRT_2).bits())) >> shift;
        let e = (L::splat(T::ROUNDER).bits() + biased).bits() - L::splat(T::ROUNDER + T::BIAS.to());
        ((self.bits() + one - (biased << shift)).bits(), e)
    }

    /// `exp(self + tail)` as `(1 + small) 2^n`, for a number in range and a tiny `tail`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn exp_in_parts(self, tail: Self) -> (Self, Self) {
        let n = self.times_plus(Self::of(consts::LOG2_E), L::splat(T::ROUNDER)) - L::splat(T::ROUNDER);
        let r = self.reduce(n, &T::LN_2) + tail;
        ((r * r).times_plus(r.polynomial(T::EXP), r), n)
    }

    /// As [`f64::exp`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn exp(self) -> Self {
        let (small, n) = self.clamp(T::EXP_RANGE).exp_in_parts(Self::of(-0.0));
        (Self::of(1.0) + small).scale(n)
    }

    /// As [`f64::tanh`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn tanh(self) -> Self {
        let (small, n) = (self + self).abs().clamp([T::ZERO, 40.to()]).exp_in_parts(Self::of(-0.0));
        let exp_m1 = n.power_of_two().times_plus(small, n.power_of_two() - Self::of(1.0));
        (exp_m1 / (exp_m1 + Self::of(2.0))).copysign(self)
    }

    /// As [`f64::ln`], by `ln(m) = 2 atanh((m - 1) / (m + 1))`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn ln(self, live: Mask<L>) -> Self {
        let ((m, e), one) = (self.split(), Self::of(1.0));
        let s = (m - one) / (m + one);
        let of_m = s * (s * s).times_plus((s * s).polynomial(T::ATANH), Self::of(2.0));
        e.times_plus(Self::of(consts::LN_2), of_m).or_exactly(live & !self.is_normal(), [self; 2], |x, _| x.ln())
    }

    /// Whether it is positive, finite and no denormal.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_normal(self) -> Mask<L> {
        L::splat(T::MIN_POSITIVE).le(self) & self.le(L::splat(T::MAX))
    }

    /// The sine, or that of a quarter turn more.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn wave(self, is_shifted: bool, live: Mask<L>, exact: impl Fn(T) -> T) -> Self {
        let (shift, rounder) = (f64::from(u8::from(is_shifted)), L::splat(T::ROUNDER));
        let rounded = self.times_plus(Self::of(consts::FRAC_1_PI), Self::of(shift / 2.0)) + rounder;
        let r = self.reduce((rounded - rounder).times_plus(Self::of(2.0), Self::of(0.0 - shift)), T::HALF_PI);
        let sine = r * (r * r).times_plus((r * r).polynomial(T::SIN), Self::of(1.0));
        let sign = rounded.bits::<T::Bits>() << L::splat((8 * size_of::<T>() - 1).to());
        let is_hard = live & L::splat(T::ANGLE_LIMIT).le(self.abs());
        (sine.bits() ^ sign).bits::<T>().or_exactly(is_hard, [self; 2], move |x, _| exact(x))
    }

    /// As [`f64::sin`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sin(self, live: Mask<L>) -> Self {
        self.wave(false, live, T::sin)
    }

    /// As [`f64::cos`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cos(self, live: Mask<L>) -> Self {
        self.wave(true, live, T::cos)
    }

    /// As [`f64::powf`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn powf(self, power: Self, live: Mask<L>) -> Self {
        let (quick, is_easy) = if const { size_of::<T>() == 4 && !Self::IS_FUSED } {
            let (x, y) = (self.cast::<f64>(), power.cast::<f64>());
            ((y * x.ln(Mask::splat(false))).exp().cast(), x.is_normal() & y.abs().le(L::splat(f64::MAX)))
        } else {
            self.long_power(power)
        };
        // Zeros are common in images.
        let is_zero = self.bits::<T::Bits>().eq(L::splat(0.to())) & Self::of(0.0).lt(power);
        is_zero.select(self, quick).or_exactly(live & !(is_easy | is_zero), [self, power], T::powf)
    }

    /// A power, and whether it is right. The logarithm needs more bits than a `T` has, so each step keeps what it
    /// rounded away. That is enough for the whole range of an `f32`, and the middle of an `f64`'s.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn long_power(self, y: Self) -> (Self, Mask<L>) {
        let ((m, e), one, two) = (self.split(), Self::of(1.0), Self::of(2.0));
        let (sum, inverse) = (m + one, one / (m + one));
        let s = (m - one) * inverse;
        let s_tail = (-s).times_plus(m - (sum - one), (-s).times_plus(sum, m - one)) * inverse;
        let (whole, z) = (e * L::splat(T::LN_2[0]), s * s);
        let small_terms = e.times_plus(L::splat(T::LN_2[1]), s_tail * z.times_plus(two, two));
        let most = s.times_plus(two, whole);
        let rest = (s * z).times_plus(z.polynomial(T::ATANH), small_terms) + s.times_plus(two, whole - most);
        let (log, log_tail) = (most + rest, most - (most + rest) + rest);
        let (product, tail) = (y * log, y.times_plus(log_tail, y.times_plus(log, -(y * log))));
        let reach = Self::of(if const { size_of::<T>() == 4 } { 1e6 } else { 256.0 });
        let is_easy = Mask::splat(Self::IS_FUSED) & self.is_normal() & product.abs().lt(reach);
        let (small, n) = product.clamp(T::EXP_RANGE).exp_in_parts(tail);
        ((one + small).scale(n), is_easy)
    }

    /// Asks std about the few lanes whose arguments are hard.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn or_exactly(self, is_hard: Mask<L>, [a, b]: [Self; 2], exact: impl Fn(T, T) -> T) -> Self {
        if !is_hard.any() {
            return self;
        }
        std::hint::cold_path();
        super::apart(move || {
            Self::from_fn(|lane| if is_hard.get(lane) { exact(a.get(lane), b.get(lane)) } else { self.get(lane) })
        })
    }
}
