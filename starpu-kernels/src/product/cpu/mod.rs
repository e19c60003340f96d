//! The product on the CPU, and how the workers share it.

#[cfg(target_arch = "x86_64")]
mod blocks;
#[cfg(target_arch = "x86_64")]
mod pack;
mod portable;
#[cfg(target_arch = "x86_64")]
mod tile;
#[cfg(target_arch = "x86_64")]
mod vector;

use std::ops::Range;

use starpu_core::{Complex, MatrixMut, MatrixRef, Scalar, ScalarKind, available_workers};

use super::{Op, inner_size};
use crate::share::{Cuts, each_chunk, each_part};

/// Multiply-adds under which a part is not worth another core.
const SMALL: usize = 1 << 19;
/// Multiply-adds over which a part is cut again, so that a worker that comes late still finds some.
const LARGE: usize = 1 << 31;

/// A matrix whose element `(i, j)` is at `i * down + j * across`. One of the strides is 1.
#[derive(Clone, Copy)]
struct Operand<T> {
    start: *const T,
    down: usize,
    across: usize,
    conjugate: bool,
}

/// `C = alpha A B + beta C`, where `A` is `m` x `k`. It is *valid* if its pointers are, for those shapes.
#[derive(Clone, Copy)]
struct Product<T> {
    m: usize,
    n: usize,
    k: usize,
    alpha: T,
    beta: T,
    a: Operand<T>,
    b: Operand<T>,
    c: *mut T,
    ldc: usize,
}

// SAFETY: threads read `A` and `B`, and write parts of `C` that do not overlap.
unsafe impl<T: Sync> Sync for Product<T> {}

impl<T: Scalar> Operand<T> {
    fn new(op: Op, x: MatrixRef<T>) -> Self {
        let conjugate = op == Op::C && matches!(T::KIND, ScalarKind::C32 | ScalarKind::C64);
        let plain = Self { start: x.as_ptr(), down: 1, across: x.ld(), conjugate };
        if op == Op::N { plain } else { plain.transposed() }
    }

    fn transposed(self) -> Self {
        Self { down: self.across, across: self.down, ..self }
    }

    fn at(self, i: usize, j: usize) -> Self {
        Self { start: self.start.wrapping_add(i * self.down + j * self.across), ..self }
    }
}

pub fn gemm<T: Scalar>(op_a: Op, op_b: Op, alpha: T, a: MatrixRef<T>, b: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    let (m, n, ldc) = (c.rows(), c.cols(), c.ld());
    let k = inner_size(op_a, op_b, (a.rows(), a.cols()), (b.rows(), b.cols()), (m, n));
    let (a, b) = (Operand::new(op_a, a), Operand::new(op_b, b));
    let product = Product { m, n, k, alpha, beta, a, b, c: c.as_mut_ptr(), ldc };
    // SAFETY: the shapes were checked, and `KIND` says what `T` is.
    unsafe { run(T::KIND, (&raw const product).cast()) }
}

pub fn gemv<T: Scalar>(op: Op, alpha: T, a: MatrixRef<T>, x: &[T], beta: T, y: &mut [T]) -> starpu_core::Result<()> {
    let (x, y) = (MatrixRef::from_slice(x.len(), 1, x.len(), x)?, MatrixMut::from_slice(y.len(), 1, y.len(), y)?);
    gemm(op, Op::N, alpha, a, x, beta, y);
    Ok(())
}

/// It is not generic, so that the kernels are compiled once, here.
///
/// # Safety
/// `product` is a valid `Product` of that kind.
unsafe fn run(kind: ScalarKind, product: *const ()) {
    macro_rules! run_as {
        ($ty:ty, $avx512:ident, $avx2:ident) => {{
            let multiply = match starpu_core::Isa::current() {
                #[cfg(target_arch = "x86_64")]
                starpu_core::Isa::Avx512 => blocks::multiply::<std::arch::x86_64::$avx512, $ty>,
                #[cfg(target_arch = "x86_64")]
                starpu_core::Isa::Avx2 => blocks::multiply::<std::arch::x86_64::$avx2, $ty>,
                _ => portable::multiply::<$ty>,
            };
            // SAFETY: the caller's contract, and the processor has the vector.
            unsafe { (*product.cast::<Product<$ty>>()).run(multiply) }
        }};
    }
    match kind {
        ScalarKind::F32 => run_as!(f32, __m512, __m256),
        ScalarKind::F64 => run_as!(f64, __m512d, __m256d),
        ScalarKind::C32 => run_as!(Complex<f32>, __m512, __m256),
        ScalarKind::C64 => run_as!(Complex<f64>, __m512d, __m256d),
    }
}

impl<T: Scalar> Product<T> {
    fn part(&self, rows: Range<usize>, cols: Range<usize>, steps: Range<usize>) -> Self {
        let (a, b) = (self.a.at(rows.start, steps.start), self.b.at(steps.start, cols.start));
        let c = self.c.wrapping_add(rows.start + cols.start * self.ldc);
        Self { m: rows.len(), n: cols.len(), k: steps.len(), a, b, c, ..*self }
    }

    /// # Safety
    /// The product is valid, and nothing else touches its `C`.
    unsafe fn output(&self) -> MatrixMut<'_, T> {
        // SAFETY: the caller's contract.
        unsafe { MatrixMut::from_raw(self.c, self.m, self.n, self.ldc) }
    }

    /// `C = beta C`
    ///
    /// # Safety
    /// As [`output`](Self::output).
    unsafe fn scale(&self) {
        // SAFETY: the caller's contract.
        let mut c = unsafe { self.output() };
        for j in (0..self.n).take_while(|_| self.beta != T::ONE) {
            c.col_mut(j).iter_mut().for_each(|c| *c = if self.beta == T::ZERO { T::ZERO } else { self.beta * *c });
        }
    }

    /// Deals with the edge cases, and cuts a long inner dimension into runs whose products are then added in order.
    ///
    /// # Safety
    /// As [`output`](Self::output), and the processor can run `multiply`.
    unsafe fn run(&self, multiply: unsafe fn(&Self)) {
        let Self { m, n, k, .. } = *self;
        // SAFETY: the caller's contract. Each run has an output of its own.
        unsafe {
            if m == 0 || n == 0 {
                return;
            } else if k == 0 || self.alpha == T::ZERO {
                return self.scale();
            } else if k < 16_384.max(32 * m.max(n)) || m * n > 1 << 16 {
                return multiply(self);
            }
            let runs = Cuts::into((k / 8192).min(32), k, 16);
            let mut sums = vec![T::ZERO; m * n * runs.len()];
            each_part(sums.chunks_mut(m * n).zip(runs), |(sum, steps)| {
                multiply(&Self { c: sum.as_mut_ptr(), ldc: m, beta: T::ZERO, ..self.part(0..m, 0..n, steps) });
            });
            self.scale();
            let mut c = self.output();
            for (sum, j) in sums.chunks(m).zip((0..n).cycle()) {
                c.col_mut(j).iter_mut().zip(sum).for_each(|(c, &sum)| *c += sum);
            }
        }
    }

    /// Calls `each` on a grid of parts of `C`, of at most `most` rows and columns, cut at multiples of `unit`. Rows
    /// are counted from `shift` before the first.
    fn share(&self, most: (usize, usize), unit: (usize, usize), shift: usize, each: impl Fn(&Self) + Sync) {
        let Self { m, n, k, .. } = *self;
        let work = (m * n).saturating_mul(k);
        if work < 2 * SMALL && m <= most.0 && n <= most.1 {
            return each(self);
        }
        let workers = available_workers().min(work / SMALL).max(1);
        let wanted = workers.max((work / LARGE).min(8 * workers));
        let (mut down, mut across) =
            (Cuts::at_most(m + shift, most.0, unit.0).len(), Cuts::at_most(n, most.1, unit.1).len());
        while down * across < wanted || down * across < 8 * workers && down * across % workers != 0 {
            match (down * unit.0 < m, across * unit.1 < n) {
                (true, can_widen) if !can_widen || m * across >= n * down => down += 1,
                (_, true) => across += 1,
                _ => break,
            }
        }
        let (rows, cols) = (Cuts::shifted(shift, m, |m| Cuts::into(down, m, unit.0)), Cuts::into(across, n, unit.1));
        each_chunk(down * across, |at| each(&self.part(rows.get(at % down), cols.get(at / down), 0..k)));
    }
}
