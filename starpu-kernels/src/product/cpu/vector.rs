//! The vector registers that the microkernel is written over.

use std::arch::x86_64::*;

use starpu_core::Real;

use super::tile::{Kernel, kernel};

/// One register of reals.
///
/// Every method needs a processor with the register's instructions, and pointers that are valid for the lanes that
/// it touches. None needs alignment.
pub trait Vector: Copy + 'static {
    type Real: Real;
    type Mask: Copy;
    const LANES: usize;
    /// The microkernels, by height in vectors and then by width in columns, both from 1.
    const KERNELS: &[&[Kernel<Self::Real>]];

    /// Calls `body`, which must be `#[inline(always)]`, with the instructions enabled.
    unsafe fn enable(body: impl FnOnce());
    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn load(from: *const Self::Real) -> Self;
    unsafe fn store(self, to: *mut Self::Real);
    /// The first so many lanes.
    unsafe fn mask(lanes: usize) -> Self::Mask;
    /// The other lanes are zero.
    unsafe fn load_some(from: *const Self::Real, mask: Self::Mask) -> Self;
    unsafe fn store_some(self, to: *mut Self::Real, mask: Self::Mask);
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn mul_add(self, other: Self, addend: Self) -> Self;
    /// The lanes of both in turns.
    unsafe fn zip(self, other: Self) -> [Self; 2];
}

macro_rules! methods {
    ($($name:ident $params:tt -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name $params -> $result {
            // SAFETY: the trait's contract.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}

macro_rules! vector {
    (
        $vector:ty: [$real:ty; $lanes:literal], $mask:ty, $features:literal, [$($height:literal: $widths:tt),*],
        $splat:ident $load:ident $store:ident $mul:ident $mul_add:ident, $($others:tt)*
    ) => {
        impl Vector for $vector {
            type Real = $real;
            type Mask = $mask;
            const LANES: usize = $lanes;
            const KERNELS: &[&[Kernel<$real>]] = &[$(vector!(@row $height $widths)),*];

            #[target_feature(enable = $features)]
            unsafe fn enable(body: impl FnOnce()) {
                body();
            }

            methods! {
                splat(value: $real) -> Self = $splat(value);
                load(from: *const $real) -> Self = $load(from);
                store(self, to: *mut $real) -> () = $store(to, self);
                mul(self, other: Self) -> Self = $mul(self, other);
                mul_add(self, other: Self, addend: Self) -> Self = $mul_add(self, other, addend);
                $($others)*
            }
        }
    };
    (@row $height:literal [$($width:literal)*]) => { &[$(kernel::<Self, $height, $width>),*] };
}

vector! {
    __m512: [f32; 16], u16, "avx512f,avx512dq,avx512vl,fma",
    [1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6 7 8], 3: [1 2 3 4 5 6 7 8], 4: [1 2 3 4 5 6]],
    _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_mul_ps _mm512_fmadd_ps,
    mask(lanes: usize) -> u16 = ((1u32 << lanes) - 1) as u16;
    load_some(from: *const f32, mask: u16) -> Self = _mm512_maskz_loadu_ps(mask, from);
    store_some(self, to: *mut f32, mask: u16) -> () = _mm512_mask_storeu_ps(to, mask, self);
    zip(self, other: Self) -> [Self; 2] = {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        [_mm512_permutex2var_ps(self, low, other), _mm512_permutex2var_ps(self, high, other)]
    };
}

vector! {
    __m512d: [f64; 8], u8, "avx512f,avx512dq,avx512vl,fma",
    [1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6 7 8], 3: [1 2 3 4 5 6 7 8], 4: [1 2 3 4 5 6]],
    _mm512_set1_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_mul_pd _mm512_fmadd_pd,
    mask(lanes: usize) -> u8 = ((1u32 << lanes) - 1) as u8;
    load_some(from: *const f64, mask: u8) -> Self = _mm512_maskz_loadu_pd(mask, from);
    store_some(self, to: *mut f64, mask: u8) -> () = _mm512_mask_storeu_pd(to, mask, self);
    zip(self, other: Self) -> [Self; 2] = {
        let (low, high) = (_mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15));
        [_mm512_permutex2var_pd(self, low, other), _mm512_permutex2var_pd(self, high, other)]
    };
}

vector! {
    __m256: [f32; 8], __m256i, "avx2,fma", [1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6]],
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_mul_ps _mm256_fmadd_ps,
    mask(lanes: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    load_some(from: *const f32, mask: __m256i) -> Self = _mm256_maskload_ps(from, mask);
    store_some(self, to: *mut f32, mask: __m256i) -> () = _mm256_maskstore_ps(to, mask, self);
    zip(self, other: Self) -> [Self; 2] = {
        let (low, high) = (_mm256_unpacklo_ps(self, other), _mm256_unpackhi_ps(self, other));
        [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
    };
}

vector! {
    __m256d: [f64; 4], __m256i, "avx2,fma", [1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6]],
    _mm256_set1_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_mul_pd _mm256_fmadd_pd,
    mask(lanes: usize) -> __m256i = _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3));
    load_some(from: *const f64, mask: __m256i) -> Self = _mm256_maskload_pd(from, mask);
    store_some(self, to: *mut f64, mask: __m256i) -> () = _mm256_maskstore_pd(to, mask, self);
    zip(self, other: Self) -> [Self; 2] = {
        let (low, high) = (_mm256_unpacklo_pd(self, other), _mm256_unpackhi_pd(self, other));
        [_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)]
    };
}
