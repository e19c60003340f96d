//! Takes vectors and masks apart into x86's registers, and puts them together again.

use std::arch::x86_64::*;
use std::mem::{MaybeUninit, transmute_copy};

use super::{Element, Isa, Lanes, Mask, Vector};

/// An operand or a result of an instruction on as many lanes as a register holds `By`s.
///
/// Both methods require that `L` is not the baseline, and that `R` is what the instruction has for those lanes.
pub trait Registers<L: Lanes, By>: Sized {
    const COUNT: usize = L::WIDTH * size_of::<By>() / L::REGISTER;

    unsafe fn register<R>(&self, k: usize) -> R;
    unsafe fn from_registers<R>(register: impl Fn(usize) -> R) -> Self;
}

impl<L: Lanes, By, T: Element> Registers<L, By> for Vector<L, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn register<R>(&self, k: usize) -> R {
        debug_assert_eq!(size_of::<R>() * <Self as Registers<L, By>>::COUNT, size_of::<Self>());
        // SAFETY: the registers lie one after another.
        unsafe { std::ptr::from_ref(self).cast::<R>().add(k).read_unaligned() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn from_registers<R>(register: impl Fn(usize) -> R) -> Self {
        let (mut lanes, count) = (MaybeUninit::<Self>::uninit(), <Self as Registers<L, By>>::COUNT);
        debug_assert_eq!(size_of::<R>() * count, size_of::<Self>());
        // SAFETY: the registers fill the vector.
        unsafe {
            for k in 0..count {
                lanes.as_mut_ptr().cast::<R>().add(k).write_unaligned(register(k));
            }
            lanes.assume_init()
        }
    }
}

/// A mask is kept as 32-bit lanes. LLVM cancels these conversions against each other, so AVX-512's masks stay in their
/// own registers. As integers they would go through the general ones.
impl<L: Lanes, By> Registers<L, By> for Mask<L> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn register<R>(&self, k: usize) -> R {
        // SAFETY: the trait's contract.
        unsafe {
            match (L::ISA, size_of::<By>()) {
                (Isa::Avx512, 4) => transmute_copy(&_mm512_movepi32_mask(Registers::<L, i32>::register(&self.0, k))),
                (Isa::Avx512, _) => {
                    let both = _mm512_movepi32_mask(Registers::<L, i32>::register(&self.0, k / 2));
                    transmute_copy(&((both >> (k % 2 * 8)) as u8))
                }
                _ if const { size_of::<R>() == 32 && size_of::<By>() == 8 } => {
                    transmute_copy(&_mm256_cvtepi32_epi64(Registers::<L, i64>::register(&self.0, k)))
                }
                _ => Registers::<L, By>::register(&self.0, k),
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn from_registers<R>(register: impl Fn(usize) -> R) -> Self {
        // SAFETY: the trait's contract.
        Self(unsafe {
            if const { matches!(L::ISA, Isa::Avx512) } {
                Registers::<L, i32>::from_registers(
                    #[inline(always)]
                    |k| {
                        let half = |k| u16::from(transmute_copy::<R, u8>(&register(k)));
                        _mm512_movm_epi32(match size_of::<By>() {
                            4 => transmute_copy(&register(k)),
                            _ => _mm512_kunpackb(half(2 * k + 1), half(2 * k)),
                        })
                    },
                )
            } else if const { size_of::<By>() == 8 } {
                <Vector<L, i64> as Registers<L, By>>::from_registers(register).cast()
            } else {
                Registers::<L, By>::from_registers(register)
            }
        })
    }
}

/// The result of a store.
impl<L: Lanes, By> Registers<L, By> for () {
    unsafe fn register<R>(&self, _: usize) -> R {
        unreachable!("it is never an operand")
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn from_registers<R>(register: impl Fn(usize) -> R) {
        for k in 0..<Self as Registers<L, By>>::COUNT {
            register(k);
        }
    }
}
