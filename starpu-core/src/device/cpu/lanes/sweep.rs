//! Runs rows of iterations in blocks of lanes, on the best instructions that the processor has.

use super::{Baseline, Lanes, Mask, Vector};
use crate::Result;
use crate::device::cpu::{Isa, Rows};

/// The body of a parallel loop, with what it uses from outside.
pub trait Body {
    /// The loop's reductions.
    type Totals;

    /// Runs `blocks` blocks of iterations from these counters. With `bypass`, the data is too large for the cache, and it
    /// may [stream](Vector::stream) and [prefetch](Vector::prefetch).
    ///
    /// # Safety
    /// The live lanes are iterations of the loop, and the first lane is one of them. With `bypass`, all are.
    unsafe fn run<L: Lanes>(
        &self,
        counters: [usize; 3],
        blocks: usize,
        live: Mask<L>,
        bypass: bool,
        totals: Self::Totals,
    ) -> Result<Self::Totals>;

    /// The address and the size of the element that an iteration would stream to.
    ///
    /// # Safety
    /// It is an iteration of the loop.
    unsafe fn streamed(&self, _counters: [usize; 3]) -> (usize, usize) {
        (0, 1)
    }
}

/// Runs whole blocks of `UNITS` registers with no mask, and the rest of each row in masked blocks of `TAIL` registers.
/// A `UNITS` of 1 asks for few lanes, and gets no more than 8.
///
/// # Safety
/// The rows are iterations of the loop, and what `body` points to is valid.
#[inline]
pub unsafe fn sweep<const UNITS: usize, const TAIL: usize, B: Body>(
    body: B,
    rows: Rows,
    bypass: bool,
    totals: B::Totals,
) -> Result<B::Totals> {
    macro_rules! on {
        ($isa:ident $with:ident) => {
            // SAFETY: the caller's contract, and the processor has these instructions.
            unsafe {
                Isa::$with(
                    #[inline(always)]
                    move || blocks::<$isa<UNITS>, $isa<TAIL>, B>(body, rows, bypass, totals),
                )
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    if Isa::current() != Isa::Baseline {
        use super::{Avx2, Avx512};
        let result = if const { UNITS > 1 } && Isa::current() == Isa::Avx512 {
            on!(Avx512 with_avx512)
        } else {
            on!(Avx2 with_avx2)
        };
        if bypass {
            // SAFETY: every x86-64 has it.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
        return result;
    }
    // SAFETY: the caller's contract.
    unsafe { blocks::<Baseline<UNITS>, Baseline<TAIL>, B>(body, rows, false, totals) }
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn blocks<Whole: Lanes, Tail: Lanes, B: Body>(
    body: B,
    (run, ys, z): Rows,
    bypass: bool,
    mut totals: B::Totals,
) -> Result<B::Totals> {
    for y in ys {
        let (mut x, mut head) = (run.start, 0);
        if bypass {
            // SAFETY: no row is empty.
            let (address, size) = unsafe { body.streamed([x, y, z]) };
            head = address.wrapping_neg() % Whole::REGISTER / size;
        }
        while x < run.end {
            let (counters, left) = ([x, y, z], run.end - x);
            if head == 0 && left >= Whole::WIDTH {
                // SAFETY: the blocks lie in the row.
                totals =
                    unsafe { body.run::<Whole>(counters, left / Whole::WIDTH, Mask::splat(true), bypass, totals) }?;
                x = run.end - left % Whole::WIDTH;
            } else {
                let count = left.min(Tail::WIDTH).min(if head > 0 { head } else { usize::MAX });
                let live = Vector::numbers().lt(Tail::splat(count as i32));
                // SAFETY: the live lanes lie in the row.
                totals = unsafe { body.run::<Tail>(counters, 1, live, false, totals) }?;
                (x, head) = (x + count, head.saturating_sub(count));
            }
        }
    }
    Ok(totals)
}
