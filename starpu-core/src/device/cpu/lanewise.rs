//! Functions with no branch and no call, which LLVM vectorizes along with the loop that they stand in.
//!
//! `fused` says whether the processor has fused multiply-adds. `sin`, `cos` and `powf` answer a hard argument with a
//! NaN, and generated code then asks std. The polynomials are Chebyshev fits, highest power first.

use crate::Real;

/// The constants and the bits of a float.
#[expect(missing_docs, reason = "each is explained where it is used")]
pub trait Float: Real {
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
    fn low_bits(self) -> i32;
    fn power_of_two(exponent: i32) -> Self;
    /// A positive normal number as `m 2^e`, with `m` within a factor of the square root of 2 from 1.
    fn split(self) -> (Self, Self);
}

macro_rules! float {
    ($ty:ident $bits:ident $($constant:ident: $kind:ty = $value:expr;)*) => {
        impl Float for $ty {
            const ROUNDER: Self = 1.5 / $ty::EPSILON;
            $(const $constant: $kind = $value;)*

            #[inline(always)]
            fn low_bits(self) -> i32 {
                self.to_bits().wrapping_sub(Self::ROUNDER.to_bits()) as i32
            }

            #[inline(always)]
            fn power_of_two(exponent: i32) -> Self {
                Self::from_bits(((exponent.wrapping_add($ty::MAX_EXP - 1) as $bits) << ($ty::MANTISSA_DIGITS - 1)).cast_unsigned())
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let (bits, shift) = (self.to_bits().cast_signed(), $ty::MANTISSA_DIGITS - 1);
                let exponent = bits.wrapping_sub(std::$ty::consts::FRAC_1_SQRT_2.to_bits().cast_signed()) >> shift;
                (Self::from_bits(bits.wrapping_sub(exponent << shift).cast_unsigned()), exponent as i32 as Self)
            }
        }
    };
}

float! {
    f32 i32
    EXP_RANGE: [Self; 2] = [-105.0, 89.0];
    ANGLE_LIMIT: Self = 12_000.0;
    LN_2: [Self; 2] = [0.693_115_23, 3.194_618_3e-5];
    HALF_PI: &[Self] = &[1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_344e-12];
    EXP: &[Self] = &[1.392_625e-3, 8.363_233e-3, 4.166_655_2e-2, 0.166_665_76, 0.5];
    ATANH: &[Self] = &[0.295_821_58, 0.399_887_32, 0.666_666_87];
    SIN: &[Self] = &[-2.407_637_3e-8, 2.753_629_8e-6, -1.984_108_4e-4, 8.333_333e-3, -0.166_666_67];
}

float! {
    f64 i64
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

#[inline(always)]
fn mul_add<T: Float>(a: T, b: T, c: T, fused: bool) -> T {
    if fused { a.mul_add(b, c) } else { a * b + c }
}

#[inline(always)]
fn polynomial<T: Float>(coefficients: &[T], x: T, fused: bool) -> T {
    let mut sum = coefficients[0];
    for &next in &coefficients[1..] {
        sum = mul_add(sum, x, next, fused);
    }
    sum
}

/// `x - times * (the sum of parts)`
#[inline(always)]
fn reduce<T: Float>(mut x: T, times: T, parts: &[T], fused: bool) -> T {
    for &part in parts {
        x = mul_add(times, -part, x, fused);
    }
    x
}

/// `exp(x + tail)` as `(1 + small) 2^n`, for an `x` in range and a tiny `tail`.
#[inline(always)]
fn exp_in_parts<T: Float>(x: T, tail: T, fused: bool) -> (T, i32) {
    let rounded = mul_add(x, T::from_f64(std::f64::consts::LOG2_E), T::ROUNDER, fused);
    let r = reduce(x, rounded - T::ROUNDER, &T::LN_2, fused) + tail;
    (mul_add(r * r, polynomial(T::EXP, r, fused), r, fused), rounded.low_bits())
}

/// The exponential.
#[inline(always)]
pub fn exp<T: Float>(x: T, fused: bool) -> T {
    let (small, n) = exp_in_parts(x.clamp(T::EXP_RANGE[0], T::EXP_RANGE[1]), -T::ZERO, fused);
    // Two factors reach the denormals and infinity.
    (T::ONE + small) * T::power_of_two(n >> 1) * T::power_of_two(n - (n >> 1))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<T: Float>(x: T, fused: bool) -> T {
    let (small, n) = exp_in_parts((x + x).abs().clamp(T::ZERO, T::from_f64(40.0)), -T::ZERO, fused);
    let exp_m1 = mul_add(T::power_of_two(n), small, T::power_of_two(n) - T::ONE, fused);
    (exp_m1 / (exp_m1 + T::from_f64(2.0))).copysign(x)
}

/// The natural logarithm, by `ln(m) = 2 atanh((m - 1) / (m + 1))`.
#[inline(always)]
pub fn ln<T: Float>(x: T, fused: bool) -> T {
    let is_tiny = x < T::MIN_POSITIVE;
    let (m, e) = if is_tiny { x * T::power_of_two(60) } else { x }.split();
    let (e, s) = (if is_tiny { e - T::from_f64(60.0) } else { e }, (m - T::ONE) / (m + T::ONE));
    let of_m = s * mul_add(s * s, polynomial(T::ATANH, s * s, fused), T::from_f64(2.0), fused);
    let special = if x == T::ZERO {
        T::NEG_INFINITY
    } else if x < T::ZERO {
        T::NAN
    } else {
        x
    };
    if x > T::ZERO && x < T::INFINITY { mul_add(e, T::from_f64(std::f64::consts::LN_2), of_m, fused) } else { special }
}

/// The sine of `x`, or of a quarter turn more.
#[inline(always)]
fn wave<T: Float>(x: T, is_shifted: bool, fused: bool) -> T {
    let halves =
        mul_add(x, T::from_f64(std::f64::consts::FRAC_1_PI), T::from_f64(if is_shifted { 0.5 } else { 0.0 }), fused);
    let rounded = halves + T::ROUNDER;
    let quarters = mul_add(rounded - T::ROUNDER, T::from_f64(2.0), if is_shifted { -T::ONE } else { T::ZERO }, fused);
    let r = reduce(x, quarters, T::HALF_PI, fused);
    let sine = r * mul_add(r * r, polynomial(T::SIN, r * r, fused), T::ONE, fused);
    let signed = if rounded.low_bits() & 1 == 0 { sine } else { -sine };
    if x.abs() < T::ANGLE_LIMIT { signed } else { T::NAN }
}

/// The sine, or a NaN for a large angle.
#[inline(always)]
pub fn sin<T: Float>(x: T, fused: bool) -> T {
    wave(x, false, fused)
}

/// The cosine, or a NaN for a large angle.
#[inline(always)]
pub fn cos<T: Float>(x: T, fused: bool) -> T {
    wave(x, true, fused)
}

/// `x` to the power `y`, or a NaN unless `x` is positive and the result is far from the ends of the range.
#[inline(always)]
pub fn powf<T: Float>(x: T, y: T, fused: bool) -> T {
    let (x, y) = (x.real(), y.real());
    if size_of::<T>() == 4 {
        return T::from_f64(if x > 0.0 { exp(y * ln(x, fused), fused) } else { f64::NAN });
    }
    // The logarithm needs more bits than an `f64` has, so each step keeps what it rounded away.
    let (m, e) = x.split();
    let (sum, inverse) = (m + 1.0, (m + 1.0).recip());
    let s = (m - 1.0) * inverse;
    let s_tail = mul_add(-s, m - (sum - 1.0), mul_add(-s, sum, m - 1.0, fused), fused) * inverse;
    let (whole, z) = (e * f64::LN_2[0], s * s);
    let rest = mul_add(
        s * z,
        polynomial(f64::ATANH, z, fused),
        mul_add(e, f64::LN_2[1], 2.0 * s_tail * (1.0 + z), fused),
        fused,
    );
    let most = whole + 2.0 * s;
    let rest = rest + (whole - most + 2.0 * s);
    let (log, log_tail) = (most + rest, most - (most + rest) + rest);
    let (small, n) = exp_in_parts(y * log, mul_add(y, log_tail, mul_add(y, log, -(y * log), fused), fused), fused);
    let is_easy = fused && (f64::MIN_POSITIVE..f64::INFINITY).contains(&x) && (y * log).abs() < 256.0;
    T::from_f64(if is_easy { (1.0 + small) * f64::power_of_two(n) } else { f64::NAN })
}

/// An integer that a float can be cast to.
pub trait Saturate<F> {
    /// `x as Self`
    fn saturate(x: F) -> Self;
}

macro_rules! saturate {
    ($($int:ty)*) => {$(
        saturate!(f32 => $int);
        saturate!(f64 => $int);
    )*};
    ($float:ty => $int:ty) => {
        impl Saturate<$float> for $int {
            #[inline(always)]
            fn saturate(x: $float) -> Self {
                let (least, greatest) = (Self::MIN as $float, Self::MAX as $float);
                let inside = if x >= least && x < greatest { x } else if x < least { least } else { 0.0 };
                // SAFETY: it is within the integer's range.
                if x >= greatest { Self::MAX } else { unsafe { inside.to_int_unchecked() } }
            }
        }
    };
}
saturate!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

#[cfg(test)]
mod tests {
    use super::*;

    /// Any bits, ordinary sizes, the neighbourhoods of 1 and of the multiples of a quarter turn, and special values.
    fn arguments<T: Float>(from_bits: fn(u64) -> T) -> Vec<T> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut all =
            vec![T::ZERO, T::ONE, T::NAN, T::INFINITY, T::MAX, T::MIN_POSITIVE, T::EXP_RANGE[0], T::EXP_RANGE[1]];
        for k in 0..8000 {
            let turns = [k, rng.u32(..2_000_000)].map(|k| f64::from(k) * std::f64::consts::FRAC_PI_2);
            let sized = [0.01, 3.0, 110.0, 750.0].map(|size| size * rng.f64());
            all.extend(turns.into_iter().chain(sized).chain([1.0 + (rng.f64() - 0.5).powi(5)]).map(T::from_f64));
            all.extend([from_bits(rng.u64(..)), from_bits(rng.u64(..1 << 20))]);
        }
        all.into_iter().flat_map(|x| [x, -x]).collect()
    }

    #[track_caller]
    fn assert_close<T: Float>(name: &str, arguments: &[T], got: T, wanted: T, ulps: f64) {
        let ulp = wanted.abs().max(T::MIN_POSITIVE) * T::EPSILON;
        let is_close = got == wanted || ((got - wanted).abs() / ulp).real() <= ulps;
        let is_right = if wanted.is_nan() {
            got.is_nan()
        } else {
            is_close && got.is_sign_negative() == wanted.is_sign_negative()
        };
        assert!(is_right, "{name}{arguments:?} is {got:e}, not {wanted:e}", got = got.real(), wanted = wanted.real());
    }

    fn check<T: Float>(from_bits: fn(u64) -> T) {
        let (all, mut rng, mut answered) = (arguments(from_bits), fastrand::Rng::with_seed(2), 0);
        for (x, fused) in all.iter().flat_map(|&x| [(x, false), (x, true)]) {
            assert_close("exp", &[x], exp(x, fused), x.exp(), 4.0);
            assert_close("ln", &[x], ln(x, fused), x.ln(), 4.0);
            assert_close("tanh", &[x], tanh(x, fused), x.tanh(), 4.0);
            let (sine, cosine) = if x.abs() < T::ANGLE_LIMIT { x.sin_cos() } else { (T::NAN, T::NAN) };
            assert_close("sin", &[x], sin(x, fused), sine, 4.0);
            assert_close("cos", &[x], cos(x, fused), cosine, 4.0);
            for y in
                [all[rng.usize(..all.len())], all[rng.usize(..16)]].into_iter().filter(|&y| !powf(x, y, fused).is_nan())
            {
                assert_close("powf", &[x, y], powf(x, y, fused), x.powf(y), 8.0);
                answered += 1;
            }
            assert_eq!(
                (u8::saturate(x.real()), i32::saturate(x.real() as f32)),
                (x.real() as u8, x.real() as f32 as i32)
            );
            assert_eq!(
                (i64::saturate(x.real()), u64::saturate(x.real() as f32)),
                (x.real() as i64, x.real() as f32 as u64)
            );
        }
        assert!(answered > all.len() / 4);
    }

    #[test]
    fn each_function_is_close_to_std_over_the_whole_range() {
        check(|bits| f32::from_bits(bits as u32));
        check(f64::from_bits);
    }
}
