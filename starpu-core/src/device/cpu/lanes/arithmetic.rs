//! The operators, and the methods of floats that are exact.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use super::element::{Int, Kind};
use super::math::Float;
use super::{Element, Isa, Lanes, Vector, apart};

macro_rules! operators {
    ($a:ident $b:ident $($bound:ident: $trait:ident $method:ident = $scalar:ident $rows:tt)*) => {$(
        impl<L: Lanes, T: $bound> $trait for Vector<L, T> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                table!(T::TYPE, T, ($a, $b) $rows);
                if const { Self::IS_WIDENED } {
                    return $a.cast::<i32>().$method($b.cast()).cast();
                }
                $a.zip($b, T::$scalar)
            }
        }
    )*};
}

operators! {
    a b
    Element: Add add = plus {
        F32 => _mm512_add_ps(a, b), _mm256_add_ps(a, b);
        F64 => _mm512_add_pd(a, b), _mm256_add_pd(a, b);
        I32 | U32 => _mm512_add_epi32(a, b), _mm256_add_epi32(a, b);
        I64 | U64 => _mm512_add_epi64(a, b), _mm256_add_epi64(a, b);
    }
    Element: Sub sub = minus {
        F32 => _mm512_sub_ps(a, b), _mm256_sub_ps(a, b);
        F64 => _mm512_sub_pd(a, b), _mm256_sub_pd(a, b);
        I32 | U32 => _mm512_sub_epi32(a, b), _mm256_sub_epi32(a, b);
        I64 | U64 => _mm512_sub_epi64(a, b), _mm256_sub_epi64(a, b);
    }
    Element: Mul mul = times {
        F32 => _mm512_mul_ps(a, b), _mm256_mul_ps(a, b);
        F64 => _mm512_mul_pd(a, b), _mm256_mul_pd(a, b);
        I32 | U32 => _mm512_mullo_epi32(a, b), _mm256_mullo_epi32(a, b);
        I64 | U64 => _mm512_mullo_epi64(a, b), {
            let high = _mm256_mul_epu32(_mm256_srli_epi64::<32>(a), b);
            let high = _mm256_add_epi64(high, _mm256_mul_epu32(a, _mm256_srli_epi64::<32>(b)));
            _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64::<32>(high))
        };
    }
    Int: BitAnd bitand = bitand {
        I32 | U32 => _mm512_and_epi32(a, b), _mm256_and_si256(a, b);
        I64 | U64 => _mm512_and_epi64(a, b), _mm256_and_si256(a, b);
    }
    Int: BitOr bitor = bitor {
        I32 | U32 => _mm512_or_epi32(a, b), _mm256_or_si256(a, b);
        I64 | U64 => _mm512_or_epi64(a, b), _mm256_or_si256(a, b);
    }
    Int: BitXor bitxor = bitxor {
        I32 | U32 => _mm512_xor_epi32(a, b), _mm256_xor_si256(a, b);
        I64 | U64 => _mm512_xor_epi64(a, b), _mm256_xor_si256(a, b);
    }
    Int: Shl shl = left {
        I32 | U32 => _mm512_sllv_epi32(a, b), _mm256_sllv_epi32(a, b);
        I64 | U64 => _mm512_sllv_epi64(a, b), _mm256_sllv_epi64(a, b);
    }
    Int: Shr shr = right {
        I32 => _mm512_srav_epi32(a, b), _mm256_srav_epi32(a, b);
        U32 => _mm512_srlv_epi32(a, b), _mm256_srlv_epi32(a, b);
        I64 => _mm512_srav_epi64(a, b);
        U64 => _mm512_srlv_epi64(a, b), _mm256_srlv_epi64(a, b);
    }
}

/// An integer division that would fail gives any value.
impl<L: Lanes, T: Element> Div for Vector<L, T> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn div(self, b: Self) -> Self {
        let a = self;
        table!(T::TYPE, T, (a, b) {
            F32 => _mm512_div_ps(a, b), _mm256_div_ps(a, b);
            F64 => _mm512_div_pd(a, b), _mm256_div_pd(a, b);
        });
        // The rounded quotient of two integers of 32 bits never reaches the next whole number.
        if const { T::TYPE.is_float() || matches!(L::ISA, Isa::Baseline) } {
            a.zip(b, T::over)
        } else if const { matches!(T::TYPE, Kind::U32) } {
            (a.cast::<f64>() / b.cast()).cast()
        } else if const { size_of::<T>() < 8 } {
            (a.cast::<f64>() / b.cast()).convert::<i32>().cast()
        } else if (a.cast::<u64>() | b.cast()).fits_i32() {
            (a.cast::<i32>() / b.cast()).cast()
        } else {
            apart(move || a.zip(b, T::over))
        }
    }
}

impl<L: Lanes, T: Int> Rem for Vector<L, T> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn rem(self, b: Self) -> Self {
        // An index that wraps round is hardly ever past twice the length.
        if const { T::TYPE.is_unsigned() } {
            let less = self.min(self - b);
            if less.lt(b).all() {
                return less;
            }
        }
        self - self / b * b
    }
}

impl<L: Lanes, T: Int> Not for Vector<L, T> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn not(self) -> Self {
        self ^ L::splat((-1).to())
    }
}

impl<L: Lanes, T: Float> Neg for Vector<L, T> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn neg(self) -> Self {
        (self.bits() ^ L::splat(-T::ZERO).bits::<T::Bits>()).bits()
    }
}

macro_rules! roundings {
    ($($method:ident $mode:ident)*) => {$(
        /// As the method of `f64`.
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn $method(self) -> Self {
            let a = self;
            table!(T::TYPE, T, (a) {
                F32 => _mm512_roundscale_ps::<{ $mode | _MM_FROUND_NO_EXC }>(a), _mm256_round_ps::<{ $mode | _MM_FROUND_NO_EXC }>(a);
                F64 => _mm512_roundscale_pd::<{ $mode | _MM_FROUND_NO_EXC }>(a), _mm256_round_pd::<{ $mode | _MM_FROUND_NO_EXC }>(a);
            });
            a.map(T::$method)
        }
    )*};
}

impl<L: Lanes, T: Float> Vector<L, T> {
    roundings! {
        floor _MM_FROUND_TO_NEG_INF
        ceil _MM_FROUND_TO_POS_INF
        trunc _MM_FROUND_TO_ZERO
        round_ties_even _MM_FROUND_TO_NEAREST_INT
    }

    /// As [`f64::round`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn round(self) -> Self {
        // A whole half would carry the number just below a half up to 1.
        let nearly_half = T::from_f64(0.5) - T::EPSILON / T::from_f64(4.0);
        (self + L::splat(nearly_half).copysign(self)).trunc()
    }

    /// As [`f64::abs`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn abs(self) -> Self {
        self.copysign(L::splat(T::ZERO))
    }

    /// As [`f64::copysign`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn copysign(self, sign: Self) -> Self {
        let bit = L::splat(-T::ZERO).bits::<T::Bits>();
        (self.bits() & !bit | sign.bits() & bit).bits()
    }

    /// As [`f64::sqrt`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sqrt(self) -> Self {
        let a = self;
        table!(T::TYPE, T, (a) {
            F32 => _mm512_sqrt_ps(a), _mm256_sqrt_ps(a);
            F64 => _mm512_sqrt_pd(a), _mm256_sqrt_pd(a);
        });
        a.map(T::sqrt)
    }

    /// As [`f64::mul_add`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        let a = self;
        table!(T::TYPE, T, (a, b, c) {
            F32 => _mm512_fmadd_ps(a, b, c), _mm256_fmadd_ps(a, b, c);
            F64 => _mm512_fmadd_pd(a, b, c), _mm256_fmadd_pd(a, b, c);
        });
        Self::from_fn(|lane| a.get(lane).mul_add(b.get(lane), c.get(lane)))
    }
}
