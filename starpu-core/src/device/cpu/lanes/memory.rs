//! Loads and stores.
//!
//! Each takes the lanes that are `live`, and touches no element but theirs. The caller vouches that those elements are
//! valid and free of races. The pointer itself may lie outside the buffer, and a lane that is not live loads 0.

#![expect(clippy::missing_safety_doc, reason = "the module's contract is that of every function")]

use std::hint::select_unpredictable;

use super::{Element, Isa, Lanes, Mask, Vector, apart};

/// How many bytes a prefetch looks ahead.
const AHEAD: usize = 2048;

impl<L: Lanes, T: Element> Vector<L, T> {
    /// One load for each lane, with no branch: a lane that is not live reads a spare.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn load_each(at: impl Fn(usize) -> *mut T, live: Mask<L>) -> Self {
        let mut spare = T::default();
        let spare = &raw mut spare;
        // SAFETY: the module's contract.
        unsafe {
            if live.all() {
                return Self::from_fn(|lane| *at(lane));
            }
            apart(move || Self::from_fn(|lane| *select_unpredictable(live.get(lane), at(lane), spare)))
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn store_each(self, at: impl Fn(usize) -> *mut T, live: Mask<L>) {
        let mut spare = T::default();
        let spare = &raw mut spare;
        // SAFETY: the module's contract.
        unsafe {
            if live.all() {
                for lane in 0..L::WIDTH {
                    *at(lane) = self.get(lane);
                }
            } else {
                apart(move || {
                    (0..L::WIDTH)
                        .for_each(|lane| *select_unpredictable(live.get(lane), at(lane), spare) = self.get(lane))
                });
            }
        }
    }

    /// Neighbouring elements.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn load(at: *mut T, live: Mask<L>) -> Self {
        table!(T::TYPE, i32, first, (live) {
            I8 | U8 => _mm_maskz_loadu_epi8(live, at.wrapping_add(first).cast());
            I16 | U16 => _mm256_maskz_loadu_epi16(live, at.wrapping_add(first).cast());
        });
        table!(T::TYPE, T, first, (live) {
            F32 => _mm512_maskz_loadu_ps(live, at.wrapping_add(first).cast()), _mm256_maskload_ps(at.wrapping_add(first).cast(), live);
            F64 => _mm512_maskz_loadu_pd(live, at.wrapping_add(first).cast()), _mm256_maskload_pd(at.wrapping_add(first).cast(), live);
            I32 | U32 => _mm512_maskz_loadu_epi32(live, at.wrapping_add(first).cast()), _mm256_maskload_epi32(at.wrapping_add(first).cast(), live);
            I64 | U64 => _mm512_maskz_loadu_epi64(live, at.wrapping_add(first).cast()), _mm256_maskload_epi64(at.wrapping_add(first).cast(), live);
        });
        // SAFETY: the module's contract.
        unsafe {
            if live.all() { at.cast::<Self>().read() } else { Self::load_each(move |lane| at.wrapping_add(lane), live) }
        }
    }

    /// Asks for what a later block will [`load`](Self::load). The processor's own prefetcher stops at each page's end.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(at: *mut T) {
        #[cfg(target_arch = "x86_64")]
        for line in 0..size_of::<Self>().div_ceil(64) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has it, and it takes any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(at.cast::<i8>().wrapping_add(AHEAD + 64 * line)) };
        }
    }

    /// The reverse of [`load`](Self::load).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn store(self, at: *mut T, live: Mask<L>) {
        // AVX2's masked stores are slow on AMD's processors.
        if const { !matches!(L::ISA, Isa::Avx512) } && live.all() {
            // SAFETY: the module's contract.
            return unsafe { at.cast::<Self>().write(self) };
        }
        let a = self;
        table!(T::TYPE, i32, first, (a, live) {
            I8 | U8 => _mm_mask_storeu_epi8(at.wrapping_add(first).cast(), live, a);
            I16 | U16 => _mm256_mask_storeu_epi16(at.wrapping_add(first).cast(), live, a);
        });
        table!(T::TYPE, T, first, (a, live) {
            F32 | I32 | U32 => _mm512_mask_storeu_epi32(at.wrapping_add(first).cast(), live, a), _mm256_maskstore_epi32(at.wrapping_add(first).cast(), live, a);
            F64 | I64 | U64 => _mm512_mask_storeu_epi64(at.wrapping_add(first).cast(), live, a), _mm256_maskstore_epi64(at.wrapping_add(first).cast(), live, a);
        });
        // SAFETY: the module's contract.
        unsafe { a.store_each(move |lane| at.wrapping_add(lane), live) }
    }

    /// A store that, with `bypass`, does not first fetch the cache lines that it replaces. Then every lane is live, and
    /// a fence must follow before anything touches these elements.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn stream(self, at: *mut T, live: Mask<L>, bypass: bool) {
        if bypass && at.addr().is_multiple_of(L::REGISTER) {
            let a = self;
            table!(T::TYPE, T, first, (a) {
                F32 | F64 | I32 | U32 | I64 | U64 => _mm512_stream_si512(at.add(first).cast(), a), _mm256_stream_si256(at.add(first).cast(), a);
            });
        }
        // SAFETY: the module's contract.
        unsafe { self.store(at, live) }
    }

    /// Elements that are `step` apart. The processor prefetches for plain loads, and not for a gather.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn load_strided(at: *mut T, step: usize, live: Mask<L>) -> Self {
        // SAFETY: the module's contract.
        unsafe {
            if live.all() {
                Self::from_fn(|lane| *at.wrapping_add(lane.wrapping_mul(step)))
            } else {
                Self::gather(at, Vector::numbers() * L::splat(step), live)
            }
        }
    }

    /// The reverse of [`load_strided`](Self::load_strided).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn store_strided(self, at: *mut T, step: usize, live: Mask<L>) {
        // SAFETY: the module's contract.
        unsafe { self.store_each(move |lane| at.wrapping_add(lane.wrapping_mul(step)), live) }
    }

    /// Any elements. An index that is clamped or wraps round makes most blocks neighbours after all.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn gather_near(at: *mut T, index: Vector<L, usize>, live: Mask<L>) -> Self {
        let first = index.get(0);
        // SAFETY: the module's contract, for the same elements.
        unsafe {
            if index.eq(L::splat(first) + Vector::numbers()).all() {
                Self::load(at.wrapping_add(first), live)
            } else {
                Self::gather(at, index, live)
            }
        }
    }

    /// Any elements.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn gather(at: *mut T, index: Vector<L, usize>, live: Mask<L>) -> Self {
        table!(T::TYPE, usize, (index, live) {
            F32 | I32 | U32 => _mm512_mask_i64gather_epi32::<4>(_mm256_setzero_si256(), live, index, at.cast()),
                _mm256_mask_i64gather_epi32::<4>(_mm_setzero_si128(), at.cast(), index, live);
            F64 | I64 | U64 => _mm512_mask_i64gather_epi64::<8>(_mm512_setzero_si512(), live, index, at.cast()),
                _mm256_mask_i64gather_epi64::<8>(_mm256_setzero_si256(), at.cast(), index, live);
        });
        // SAFETY: the module's contract.
        index.in_memory(
            #[inline(always)]
            |index| unsafe { Self::load_each(|lane| at.wrapping_add(index.get(lane)), live) },
        )
    }

    /// The reverse of [`gather`](Self::gather).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn scatter(self, at: *mut T, index: Vector<L, usize>, live: Mask<L>) {
        // SAFETY: the module's contract.
        index.in_memory(
            #[inline(always)]
            |index| unsafe { self.store_each(|lane| at.wrapping_add(index.get(lane)), live) },
        )
    }
}

impl<L: Lanes> Vector<L, u64> {
    /// Any elements in the low halves, and the element after each in the high halves.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn gather_pairs(at: *mut u32, index: Vector<L, usize>, live: Mask<L>) -> Self {
        table!(u64::TYPE, usize, (index, live) {
            U64 => _mm512_mask_i64gather_epi64::<4>(_mm512_setzero_si512(), live, index, at.cast()),
                _mm256_mask_i64gather_epi64::<4>(_mm256_setzero_si256(), at.cast(), index, live);
        });
        // SAFETY: the module's contract.
        let [low, high] = [at, at.wrapping_add(1)].map(|at| unsafe { Vector::gather(at, index, live) }.cast::<u64>());
        low | high << L::splat(32)
    }
}

impl<L: Lanes> Mask<L> {
    /// Calls `visit` on each lane that is true, in order.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn each(self, visit: impl Fn(usize)) {
        if self.all() {
            // LLVM unrolls a loop only while it is short.
            for unit in 0..L::WIDTH / L::Unit::WIDTH {
                for lane in 0..L::Unit::WIDTH {
                    visit(unit * L::Unit::WIDTH + lane);
                }
            }
            return;
        }
        let mut bits = (0..L::WIDTH).fold(0u64, |bits, lane| bits | u64::from(self.get(lane)) << lane);
        while bits != 0 {
            visit(bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}
