//! The operators, casts and methods of each number type, on edge values.

use starpu::prelude::*;

use crate::common::*;

/// Makes a test that applies each expression to every pair of the values.
macro_rules! all_pairs {
    ($test:ident, $ty:ident -> $out:ident, $values:expr, |$a:ident, $b:ident| [$($expr:expr),* $(,)?]) => {
        mod $test {
            use super::*;

            #[codelet]
            #[allow(clippy::unnecessary_cast, clippy::eq_op)]
            fn apply(x: &[$ty], mut out: MatrixMut<$out>) {
                for pair in parallel(0..out.cols()) {
                    let ($a, $b) = (x[pair / x.len()], x[pair % x.len()]);
                    let results = [$(($expr) as $out),*];
                    out.col_mut(pair).copy_from_slice(&results);
                }
            }

            #[test]
            fn agrees_on_edge_values() {
                let x: Vec<$ty> = $values.to_vec();
                agree!(apply(ref x, mut Matrix::<$out>::zeros([$(stringify!($expr)),*].len(), x.len() * x.len())));
            }
        }
    };
}

macro_rules! integers {
    ($($test:ident $ty:ident: |$a:ident, $b:ident| [$($own:expr),*];)*) => {$(
        all_pairs!($test, $ty -> i64, [0, 1, 2, 3, 7, 100, !0, !1, !99, $ty::MIN, $ty::MIN + 1, $ty::MAX, $ty::MAX / 2 + 1], |$a, $b| [
            $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(), $a & $b, $a | $b, $a ^ $b, !$a,
            $a.wrapping_div($b | 1), $a.wrapping_rem($b | 1), $a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32), $a >> ($b & 7),
            $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b), $a.overflowing_add($b).1, $a.overflowing_sub($b).1,
            $a.overflowing_mul($b).1, $a.min($b), $a.max($b), $a.clamp($b.min(5), 50), $a.abs_diff($b), $a < $b, $a >= $b, $a != $b,
            $a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.trailing_zeros(), $a.leading_ones(), $a.trailing_ones(),
            $a.rotate_left($b as u32), $a.rotate_right($b as u32), $a.swap_bytes(), $a.reverse_bits(), $a.wrapping_pow($b as u32 % 70),
            $a.wrapping_pow(5), $a.max(1).ilog2(), $a.max(0).isqrt(), $a.rem_euclid($b & 62 | 2), $a.div_euclid($b & 62 | 2),
            $a as u8, $a as i8, $a as u16, $a as i16, $a as u32, $a as i32, ($a as f32).to_bits(), ($a as f64).to_bits(), $($own),*
        ]);
    )*};
}

macro_rules! signs {
    ($($signed:ident $i:ident $unsigned:ident $u:ident;)*) => {$(integers! {
        $signed $i: |a, b| [a.wrapping_abs(), a.unsigned_abs(), a.signum(), a.is_negative(), a.is_positive(), a.saturating_neg(),
            a.saturating_abs(), a.cast_unsigned(), a.rem_euclid(b.min(-2)), a.div_euclid(b.min(-2))];
        $unsigned $u: |a, b| [a.div_ceil(b | 1), a.is_power_of_two(), (a / 2).next_power_of_two(), a.midpoint(b), a.is_multiple_of(b),
            (a / 2).next_multiple_of(b % 9 + 1), a.wrapping_add_signed(b.cast_signed()), a.saturating_add_signed(b as $i)];
    })*};
}

signs! {
    signed_8 i8 unsigned_8 u8;
    signed_16 i16 unsigned_16 u16;
    signed_32 i32 unsigned_32 u32;
    signed_64 i64 unsigned_64 u64;
}

macro_rules! floats {
    ($($test:ident $ty:ident;)*) => {$(
        all_pairs!($test, $ty -> f64, [0.0, -0.0, 1.0, -1.5, 2.5, 0.1, 0.499_999_97, 3e9, -3e9, 1e19, 65535.5, $ty::MAX, $ty::MIN_POSITIVE / 8.0,
            $ty::EPSILON, $ty::INFINITY, $ty::NEG_INFINITY, $ty::NAN], |a, b| [
            a + b, a - b, a * b, a / b, a % b, -a, a * b + a, a.mul_add(b, a), a.abs(), a.sqrt(), a.floor(), a.ceil(), a.round(), a.trunc(),
            a.round_ties_even(), a.fract(), a.recip(), a.signum(), a.min(b) + 0.0, a.max(b) + 0.0, a.clamp(-1.0, 2.0), a.rem_euclid(b),
            a.div_euclid(b), b.copysign(a.min(7.0)), a.to_degrees(), a.to_radians(), a.powi(3), a.powi(-2), a.powi(b.min(9.0).max(-9.0) as i32),
            a as f32, a as u8, a as i8, a as u16, a as i16, a as u32, a as i32, a as u64, a as i64, $ty::from_bits(a.max(0.5).to_bits() - 1),
            (a < b) as u8, (a >= b) as u8, (a != b) as u8, a.is_nan() as u8, a.is_finite() as u8, a.is_infinite() as u8, a.is_normal() as u8,
            a.min(7.0).is_sign_negative() as u8, std::$ty::consts::PI * a
        ]);
    )*};
}

floats! {
    single f32;
    double f64;
}

#[codelet]
fn transcendental<T: Real>(x: &[T], mut out: MatrixMut<T>) {
    for i in parallel(0..x.len()) {
        let (a, small, large) = (x[i], x[i] / T::from_f64(20.1), x[i].abs() + T::ONE);
        let results = [
            a.exp(),
            a.exp2(),
            small.exp_m1(),
            large.ln(),
            large.log2(),
            large.log10(),
            small.ln_1p(),
            a.sin(),
            a.cos(),
            a.tan(),
            small.asin(),
            small.acos(),
            a.atan(),
            a.sinh(),
            a.cosh(),
            a.tanh(),
            a.asinh(),
            (large + T::ONE).acosh(),
            (small / T::from_f64(2.0)).atanh(),
            a.cbrt(),
            a.hypot(large),
            a.atan2(large),
            large.powf(small),
            a.sin_cos().1,
        ];
        out.col_mut(i).copy_from_slice(&results);
    }
}

fn assert_within_16_ulp<T: Real>() {
    let (x, out) =
        (doubles(300).into_iter().map(|x| T::from_f64(10.0 * x)).collect::<Vec<_>>(), Matrix::<T>::zeros(24, 300));
    let (wanted,) = on_each!(direct transcendental::<T>(ref x, mut out));
    for (target, got) in on_each!(transcendental::<T>(ref x, mut out)) {
        for (at, (&got, &wanted)) in got.unwrap().0.as_slice().iter().zip(wanted.as_slice()).enumerate() {
            assert!(
                (got - wanted).abs() <= T::from_f64(16.0) * T::EPSILON * wanted.abs(),
                "on {target}, function {}: {got} for {wanted}",
                at % 24
            );
        }
    }
}

#[test]
fn transcendental_functions_stay_within_their_bound() {
    assert_within_16_ulp::<f32>();
    assert_within_16_ulp::<f64>();
}

#[codelet]
fn polynomial<T: Scalar>(c: T, x: &[T], y: &mut [T]) {
    for i in parallel(0..y.len()) {
        let mut z = x.iter().fold(T::ZERO, |sum, &v| sum * x[i] + v.conj());
        z /= c - T::ONE;
        z *= -x[i];
        y[i] = if z == c { T::from_f64(0.1) } else { z + x.iter().copied().sum::<T>() };
    }
}

#[codelet]
fn mixed(x: &[Complex<f32>], y: &mut [Complex<f32>]) {
    for i in parallel(0..y.len()) {
        let Complex { re, im } = x[i];
        let mut z = (2.0 - x[i]) * re + (im / x[i]).conj() - 0.5 + Complex::i() * x[i].norm_sqr();
        z.im += x[i].inv().l1_norm();
        z /= 3.0;
        y[i] = z.scale(re) + Complex::from(im);
    }
}

#[test]
fn generic_codelets_are_built_for_each_scalar() {
    fn check<T: Scalar>() {
        let x: Vec<T> = doubles(12).chunks(2).map(|parts| T::from_parts(parts[0], parts[1])).collect();
        agree!(polynomial::<T>(val T::from_parts(0.3, 0.7), ref x, mut vec![T::ZERO; 6]));
    }
    check::<f32>();
    check::<f64>();
    check::<Complex<f32>>();
    check::<Complex<f64>>();
    let x: Vec<_> = floats(12).chunks(2).map(|parts| Complex::new(parts[0], parts[1])).collect();
    agree!(mixed(ref x, mut x));
}

#[codelet]
#[allow(clippy::unnecessary_cast)]
fn inferred(narrow: &mut [u8], wide: &mut [u64], single: &mut [f32]) {
    let (mut late, third) = (200, 1.0 / 3.0);
    late += 55;
    narrow[0] = late;
    let unconstrained = 1 << 31;
    wide[0] = unconstrained as u64;
    wide[1] = 3_000_000_000 as u32 as u64;
    wide[2] = !0 as u32 as u64;
    wide[3] = (1.0 / 3.0 * 1e17) as u64;
    single[0] = third;
}

#[test]
fn literals_take_the_types_that_rustc_gives_them() {
    let (_, wide, _) = agree!(inferred(mut vec![0u8], mut vec![0u64; 4], mut vec![0.0f32]));
    assert_eq!(wide[..3], [i32::MIN as u64, 3_000_000_000, u32::MAX.into()]);
}
