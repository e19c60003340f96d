//! The vectors that generated code is written in. Each lane holds one iteration of a parallel loop.
//!
//! An operation has one definition, lane by lane, and a table of the instructions that do the same on AVX-512 and on
//! AVX2. Generated code is generic over [`Lanes`], and only [`sweep`] names such a type, once it has seen that the
//! processor has its instructions. That is what makes the operations safe.
//!
//! Release builds inline everything into the function that enables the instructions. Debug builds do not, since each
//! inlined vector would have its own place in an unoptimized stack frame.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused, reason = "only x86-64 has tables"))]

/// Returns from the function if a row matches `$key`, with that row's instruction for AVX-512 or for AVX2 applied to
/// each register of the operands. A register holds as many lanes as it holds `$by`s, and `$first` is its first lane.
macro_rules! table {
    ($key:expr, $by:ty, $first:ident, $operands:tt { $($row:pat => $avx512:expr $(, $avx2:expr)?;)* }) => {
        #[cfg(target_arch = "x86_64")]
        #[allow(unused_imports, unused_variables)]
        {
            use std::arch::x86_64::*;

            use $crate::Isa;
            use $crate::device::cpu::lanes::element::Kind::*;
            use $crate::device::cpu::lanes::registers::Registers;
            $(
                if const { matches!((L::ISA, $key), (Isa::Avx512, $row)) } {
                    return table!(@apply $by, $first, $operands, $avx512);
                }
                $(if const { matches!((L::ISA, $key), (Isa::Avx2, $row)) } {
                    return table!(@apply $by, $first, $operands, $avx2);
                })?
            )*
        }
    };
    ($key:expr, $by:ty, $operands:tt $rows:tt) => { table!($key, $by, first, $operands $rows) };
    (@apply $by:ty, $first:ident, ($($operand:ident),*), $instruction:expr) => {
        // SAFETY: the processor has the instructions of `L`. The row gives each operand and the result a register of
        // its own size, and a row that touches memory has its function's contract.
        unsafe {
            Registers::<L, $by>::from_registers(#[inline(always)] |k| {
                let $first = k * (L::REGISTER / size_of::<$by>());
                $(let $operand = Registers::<L, $by>::register(&$operand, k);)*
                $instruction
            })
        }
    };
}

mod arithmetic;
mod casts;
mod element;
mod fields;
mod mask;
mod math;
mod memory;
#[cfg(target_arch = "x86_64")]
mod registers;
mod sweep;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;

pub use element::Element;
pub use mask::Mask;
pub use sweep::{Body, sweep};

use super::{Aligned, Isa};

/// Whether loops run in lanes without being told to. With nothing inlined, scalar code is faster, and builds sooner.
pub const IN_LANES: bool = !cfg!(debug_assertions) || option_env!("STARPU_DEBUG_LANES").is_some();

mod sealed {
    pub trait Sealed {}
}

/// An instruction set, and a number of lanes.
pub trait Lanes: sealed::Sealed + Copy + 'static {
    /// The instruction set.
    const ISA: Isa;
    /// The bytes in one of its registers.
    const REGISTER: usize;
    /// The lanes, which are at most 64.
    const WIDTH: usize;
    /// A value for each lane.
    type Array<T: Copy>: Copy;
    /// The same instructions, on the lanes of one register of 32-bit values.
    type Unit: Lanes;

    /// The same value in every lane.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn splat<T: Element>(value: T) -> Vector<Self, T> {
        Vector::splat(value)
    }
}

macro_rules! lanes {
    ($($isa:ident $lanes:literal)*) => {$(
        /// As many lanes as `UNITS` registers have 32-bit values.
        #[derive(Clone, Copy)]
        struct $isa<const UNITS: usize>;

        impl<const UNITS: usize> sealed::Sealed for $isa<UNITS> {}

        impl<const UNITS: usize> Lanes for $isa<UNITS> {
            const ISA: Isa = Isa::$isa;
            const REGISTER: usize = 4 * $lanes;
            const WIDTH: usize = { assert!(UNITS > 0 && UNITS * $lanes <= 64); UNITS * $lanes };
            type Array<T: Copy> = [[T; $lanes]; UNITS];
            type Unit = $isa<1>;
        }
    )*};
}
lanes!(Baseline 4);
#[cfg(target_arch = "x86_64")]
lanes!(Avx2 8 Avx512 16);

/// A number in each lane.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vector<L: Lanes, T: Element>(L::Array<T>);

impl<L: Lanes, T: Element> Vector<L, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn from_fn(value: impl Fn(usize) -> T) -> Self {
        let mut lanes = MaybeUninit::<Self>::uninit();
        // SAFETY: a vector is `WIDTH` values, and each is written.
        unsafe {
            for lane in 0..L::WIDTH {
                lanes.as_mut_ptr().cast::<T>().add(lane).write(value(lane));
            }
            lanes.assume_init()
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn splat(value: T) -> Self {
        table!(T::TYPE, T, () {
            F32 => _mm512_set1_ps(value.to()), _mm256_set1_ps(value.to());
            F64 => _mm512_set1_pd(value.to()), _mm256_set1_pd(value.to());
            I32 | U32 => _mm512_set1_epi32(value.to()), _mm256_set1_epi32(value.to());
            I64 | U64 => _mm512_set1_epi64(value.to()), _mm256_set1_epi64x(value.to());
        });
        if const { Self::IS_WIDENED } {
            return L::splat(value.to::<i32>()).cast();
        }
        Self::from_fn(|_| value)
    }

    /// Each lane's number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn numbers() -> Self {
        Self::from_fn(|lane| lane.to())
    }

    /// One lane's value.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self, lane: usize) -> T {
        // SAFETY: a vector is `WIDTH` values.
        let lanes = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast::<T>(), L::WIDTH) };
        lanes[lane]
    }

    /// Has it stored for `work`, since loading its lanes one by one costs less than taking them out of a register.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn in_memory<R>(self, work: impl FnOnce(&Self) -> R) -> R {
        let stored = &Aligned(self).0;
        work(if const { matches!(L::ISA, Isa::Baseline) } { stored } else { std::hint::black_box(stored) })
    }

    /// A function of each lane.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn map<U: Element>(self, function: impl Fn(T) -> U) -> Vector<L, U> {
        Vector::from_fn(|lane| function(self.get(lane)))
    }

    /// A function of each lane of two vectors.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn zip(self, other: Self, function: impl Fn(T, T) -> T) -> Self {
        Self::from_fn(|lane| function(self.get(lane), other.get(lane)))
    }

    /// Merges the lanes in a fixed tree.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fold(self, merge: impl Fn(T, T) -> T) -> T {
        const { assert!(L::WIDTH.is_power_of_two()) };
        let (mut lanes, mut half) = ([T::default(); 32], L::WIDTH / 2);
        for (lane, total) in lanes[..half].iter_mut().enumerate() {
            *total = merge(self.get(lane), self.get(lane + half));
        }
        while half > 1 {
            half /= 2;
            for lane in 0..half {
                lanes[lane] = merge(lanes[lane], lanes[lane + half]);
            }
        }
        lanes[0]
    }

    /// Whether operations on these 8-bit or 16-bit lanes are made on 32-bit ones, for which there are tables.
    const IS_WIDENED: bool = size_of::<T>() < 4 && !matches!(L::ISA, Isa::Baseline);
}

/// Keeps the code of a slow case out of the loop.
#[inline(never)]
pub(super) fn apart<R>(work: impl FnOnce() -> R) -> R {
    work()
}
