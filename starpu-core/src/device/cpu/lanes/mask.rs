//! Truth values in lanes: comparing, combining, and choosing by them.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::element::Kind;
use super::{Element, Isa, Lanes, Vector};

/// A `bool` in each lane, as all ones or all zeros.
#[derive(Clone, Copy)]
pub struct Mask<L: Lanes>(pub(super) Vector<L, i32>);

macro_rules! logic {
    ($($trait:ident $method:ident $avx512:ident $avx2:ident)*) => {$(
        impl<L: Lanes> $trait for Mask<L> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Self) -> Self {
                let (a, b) = (self, other);
                table!((), i32, (a, b) { () => $avx512(a, b), $avx2(a, b); });
                Self(a.0.$method(b.0))
            }
        }
    )*};
}
logic! {
    BitAnd bitand _kand_mask16 _mm256_and_si256
    BitOr bitor _kor_mask16 _mm256_or_si256
    BitXor bitxor _kxor_mask16 _mm256_xor_si256
}

impl<L: Lanes> Not for Mask<L> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn not(self) -> Self {
        self ^ Self::splat(true)
    }
}

impl<L: Lanes> Mask<L> {
    /// The same in every lane.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn splat(value: bool) -> Self {
        Self(L::splat(-i32::from(value)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn from_fn(value: impl Fn(usize) -> bool) -> Self {
        Self(Vector::from_fn(|lane| -i32::from(value(lane))))
    }

    /// One lane's value.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self, lane: usize) -> bool {
        self.0.get(lane) < 0
    }

    /// Whether any lane is true.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn any(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if const { !matches!(L::ISA, Isa::Baseline) } {
            use std::arch::x86_64::*;

            use super::registers::Registers;
            // SAFETY: the processor has the instructions of `L`, and each gets its own kind of register.
            return unsafe {
                let (mut bits, mut lanes) = (0u16, _mm256_setzero_ps());
                for k in 0..<Self as Registers<L, i32>>::COUNT {
                    if const { matches!(L::ISA, Isa::Avx512) } {
                        bits = _kor_mask16(bits, Registers::<L, i32>::register(&self, k));
                    } else {
                        lanes = _mm256_or_ps(lanes, Registers::<L, i32>::register(&self, k));
                    }
                }
                if const { matches!(L::ISA, Isa::Avx512) } { bits != 0 } else { _mm256_movemask_ps(lanes) != 0 }
            };
        }
        (0..L::WIDTH).fold(0, |any, lane| any | self.0.get(lane)) < 0
    }

    /// Whether every lane is.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn all(self) -> bool {
        !(!self).any()
    }

    /// The value in the first lane that is true, or else 0. The copy keeps `values` in its registers until then.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pick<T: Element>(self, values: Vector<L, T>) -> T {
        let copy = self.select(values, L::splat(T::default()));
        super::apart(move || copy.get((0..L::WIDTH).find(|&lane| self.get(lane)).unwrap_or(0)))
    }

    /// Merges the lanes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fold(self, merge: impl Fn(bool, bool) -> bool) -> bool {
        self.0.fold(|a, b| -i32::from(merge(a < 0, b < 0))) < 0
    }

    /// `a` in the lanes that are true, and `b` in the others.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn select<T: Element>(self, a: Vector<L, T>, b: Vector<L, T>) -> Vector<L, T> {
        let mask = self;
        table!(T::TYPE, T, (mask, a, b) {
            F32 => _mm512_mask_blend_ps(mask, b, a), _mm256_blendv_ps(b, a, mask);
            F64 => _mm512_mask_blend_pd(mask, b, a), _mm256_blendv_pd(b, a, mask);
            I32 | U32 => _mm512_mask_blend_epi32(mask, b, a), _mm256_blendv_ps(b, a, mask);
            I64 | U64 => _mm512_mask_blend_epi64(mask, b, a), _mm256_blendv_pd(b, a, mask);
        });
        if const { Vector::<L, T>::IS_WIDENED } {
            return mask.select(a.cast::<i32>(), b.cast()).cast();
        }
        Vector::from_fn(|lane| std::hint::select_unpredictable(mask.get(lane), a.get(lane), b.get(lane)))
    }

    /// The same, between masks.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn select_masks(self, a: Self, b: Self) -> Self {
        self & a | !self & b
    }
}

impl<L: Lanes, T: Element> Vector<L, T> {
    /// `==`
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn eq(self, other: Self) -> Mask<L> {
        let (a, b) = (self, other);
        table!(T::TYPE, T, (a, b) {
            F32 => _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b), _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
            F64 => _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b), _mm256_cmp_pd::<_CMP_EQ_OQ>(a, b);
            I32 | U32 => _mm512_cmpeq_epi32_mask(a, b), _mm256_cmpeq_epi32(a, b);
            I64 | U64 => _mm512_cmpeq_epi64_mask(a, b), _mm256_cmpeq_epi64(a, b);
        });
        if const { Self::IS_WIDENED } {
            return a.cast::<i32>().eq(b.cast());
        }
        Mask::from_fn(|lane| a.get(lane) == b.get(lane))
    }

    /// `<`
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lt(self, other: Self) -> Mask<L> {
        let (a, b) = (self, other);
        table!(T::TYPE, T, (a, b) {
            F32 => _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
            F64 => _mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b), _mm256_cmp_pd::<_CMP_LT_OQ>(a, b);
            I32 => _mm512_cmplt_epi32_mask(a, b), _mm256_cmpgt_epi32(b, a);
            I64 => _mm512_cmplt_epi64_mask(a, b), _mm256_cmpgt_epi64(b, a);
            U32 => _mm512_cmplt_epu32_mask(a, b), {
                let sign = _mm256_set1_epi32(i32::MIN);
                _mm256_cmpgt_epi32(_mm256_xor_si256(b, sign), _mm256_xor_si256(a, sign))
            };
            U64 => _mm512_cmplt_epu64_mask(a, b), {
                let sign = _mm256_set1_epi64x(i64::MIN);
                _mm256_cmpgt_epi64(_mm256_xor_si256(b, sign), _mm256_xor_si256(a, sign))
            };
        });
        if const { Self::IS_WIDENED } {
            return a.cast::<i32>().lt(b.cast());
        }
        Mask::from_fn(|lane| a.get(lane) < b.get(lane))
    }

    /// `<=`
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn le(self, other: Self) -> Mask<L> {
        let (a, b) = (self, other);
        table!(T::TYPE, T, (a, b) {
            F32 => _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b), _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
            F64 => _mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b), _mm256_cmp_pd::<_CMP_LE_OQ>(a, b);
        });
        if const { Kind::is_float(T::TYPE) } { Mask::from_fn(|lane| a.get(lane) <= b.get(lane)) } else { !b.lt(a) }
    }

    /// Whether each lane is a NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_nan(self) -> Mask<L> {
        !self.eq(self)
    }

    /// The lesser, or the one that is not a NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn min(self, other: Self) -> Self {
        self.is_nan().select(other, other.lt(self).select(other, self))
    }

    /// The greater, or the one that is not a NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn max(self, other: Self) -> Self {
        self.is_nan().select(other, self.lt(other).select(other, self))
    }
}
