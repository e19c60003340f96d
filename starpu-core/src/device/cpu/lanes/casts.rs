//! Rust's `as`, in lanes.

use super::element::Kind;
use super::{Element, Isa, Lanes, Vector, apart};

impl<L: Lanes, T: Element> Vector<L, T> {
    /// The same bits, as another type of the same size.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn bits<U: Element>(self) -> Vector<L, U> {
        assert!(size_of::<T>() == size_of::<U>());
        // SAFETY: the sizes are equal, and any bits are a number.
        unsafe { std::mem::transmute_copy(&self) }
    }

    /// `self as U`
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cast<U: Element>(self) -> Vector<L, U> {
        if const { size_of::<T>() == size_of::<U>() && T::TYPE.is_float() == U::TYPE.is_float() } {
            self.bits()
        } else if const { matches!(L::ISA, Isa::Baseline) } {
            self.map(T::to)
        } else if const { T::TYPE.is_float() && !U::TYPE.is_float() } {
            self.saturate()
        } else if const { size_of::<T>() < 4 && !matches!(U::TYPE, Kind::I32) || size_of::<U>() < 4 && size_of::<T>() == 8 }
        {
            self.convert::<i32>().cast()
        } else if const { matches!(L::ISA, Isa::Avx2) && U::TYPE.is_float() && matches!(T::TYPE, Kind::I64 | Kind::U64) }
        {
            if self.bits::<u64>().fits_i32() { self.convert::<i32>().convert() } else { apart(move || self.map(T::to)) }
        } else {
            self.convert()
        }
    }

    /// The casts that take one instruction. A float that is too large for an unsigned integer gives its greatest
    /// value, and one that does not fit a signed integer gives its least. The baseline never comes here.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn convert<U: Element>(self) -> Vector<L, U> {
        let a = self;
        table!((T::TYPE, U::TYPE), i32, (a) {
            (U8, I32) => _mm512_cvtepu8_epi32(a), _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(a));
            (I8, I32) => _mm512_cvtepi8_epi32(a), _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(a));
            (U16, I32) => _mm512_cvtepu16_epi32(a), _mm256_cvtepu16_epi32(a);
            (I16, I32) => _mm512_cvtepi16_epi32(a), _mm256_cvtepi16_epi32(a);
            (I32 | U32, U8 | I8) => _mm512_cvtepi32_epi8(a), {
                let bytes = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c08_0400));
                _mm256_extract_epi64::<0>(_mm256_permutevar8x32_epi32(bytes, _mm256_set1_epi64x(4 << 32)))
            };
            (I32 | U32, U16 | I16) => _mm512_cvtepi32_epi16(a), {
                let halves = _mm256_shuffle_epi8(a, _mm256_set1_epi64x(0x0d0c_0908_0504_0100));
                _mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(halves))
            };
            (I32, F32) => _mm512_cvtepi32_ps(a), _mm256_cvtepi32_ps(a);
            (U32, F32) => _mm512_cvtepu32_ps(a);
            (F32, I32) => _mm512_cvttps_epi32(a), _mm256_cvttps_epi32(a);
            (F32, U32) => _mm512_cvttps_epu32(a);
        });
        table!((T::TYPE, U::TYPE), i64, (a) {
            (I32, I64 | U64) => _mm512_cvtepi32_epi64(a), _mm256_cvtepi32_epi64(a);
            (U32, I64 | U64) => _mm512_cvtepu32_epi64(a), _mm256_cvtepu32_epi64(a);
            (I64 | U64, I32 | U32) => _mm512_cvtepi64_epi32(a),
                _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(a, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6)));
            (F32, F64) => _mm512_cvtps_pd(a), _mm256_cvtps_pd(a);
            (F64, F32) => _mm512_cvtpd_ps(a), _mm256_cvtpd_ps(a);
            (I32, F64) => _mm512_cvtepi32_pd(a), _mm256_cvtepi32_pd(a);
            (U32, F64) => _mm512_cvtepu32_pd(a),
                _mm256_add_pd(_mm256_cvtepi32_pd(_mm_xor_si128(a, _mm_set1_epi32(i32::MIN))), _mm256_set1_pd(2_147_483_648.0));
            (I64, F32) => _mm512_cvtepi64_ps(a);
            (U64, F32) => _mm512_cvtepu64_ps(a);
            (I64, F64) => _mm512_cvtepi64_pd(a);
            (U64, F64) => _mm512_cvtepu64_pd(a);
            (F64, I32) => _mm512_cvttpd_epi32(a), _mm256_cvttpd_epi32(a);
            (F64, U32) => _mm512_cvttpd_epu32(a);
            (F32, I64) => _mm512_cvttps_epi64(a);
            (F32, U64) => _mm512_cvttps_epu64(a);
            (F64, I64) => _mm512_cvttpd_epi64(a);
            (F64, U64) => _mm512_cvttpd_epu64(a);
        });
        a.map(T::to)
    }

    /// A float as an integer.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn saturate<U: Element>(self) -> Vector<L, U> {
        let (zero, greatest) = (L::splat(T::default()), L::splat(U::GREATEST.to::<T>()));
        let x = if const { U::TYPE.is_unsigned() } { zero.lt(self) } else { !self.is_nan() }.select(self, zero);
        if const { size_of::<U>() < 4 } {
            let (x, least) = (x.lt(greatest).select(x, greatest), L::splat(U::LEAST.to::<T>()));
            least.lt(x).select(x, least).convert::<i32>().convert()
        } else if const { matches!(L::ISA, Isa::Avx2) && !matches!(U::TYPE, Kind::I32) } {
            let small = x.convert::<i32>();
            if small.eq(L::splat(i32::MIN)).any() { apart(move || x.map(T::to)) } else { small.cast() }
        } else if const { U::TYPE.is_unsigned() } {
            x.convert()
        } else {
            x.lt(greatest).select(x.convert(), L::splat(U::GREATEST))
        }
    }
}

impl<L: Lanes> Vector<L, u64> {
    /// Whether every lane is a value that `i32` has too, as indices nearly always are.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn fits_i32(self) -> bool {
        (self >> L::splat(31)).eq(L::splat(0)).all()
    }
}
