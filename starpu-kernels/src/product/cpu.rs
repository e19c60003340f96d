//! The product on the CPU: matrixmultiply on blocks of `C`, which idle workers share.

use matrixmultiply::CGemmOption::Standard;
use starpu_core::{Matrix, MatrixMut, MatrixRef, Result, Scalar, ScalarKind, available_workers, for_each_chunk};

use super::{Op, inner_size};

/// Multiply-adds under which a block is not worth another core.
const BLOCK_WORK: usize = 1 << 19;

/// A pointer into `C`, whose blocks do not overlap.
struct Output<T>(*mut T);

// SAFETY: each chunk writes its own block.
unsafe impl<T> Sync for Output<T> {}

pub(super) fn gemm<T: Scalar>(
    op_a: Op,
    op_b: Op,
    alpha: T,
    a: MatrixRef<T>,
    b: MatrixRef<T>,
    beta: T,
    mut c: MatrixMut<T>,
) -> Result<()> {
    let (m, n, ldc) = (c.rows(), c.cols(), c.ld());
    let k = inner_size(op_a, op_b, (a.rows(), a.cols()), (b.rows(), b.cols()), (m, n));
    let k = if alpha == T::ZERO { 0 } else { k };
    // matrixmultiply cannot conjugate.
    let conjugate = |op, x: MatrixRef<T>| {
        let is_complex = matches!(T::KIND, ScalarKind::C32 | ScalarKind::C64);
        (op == Op::C && is_complex).then(|| Matrix::from_fn(x.rows(), x.cols(), |i, j| x[(i, j)].conj()))
    };
    let copies = [conjugate(op_a, a), conjugate(op_b, b)];
    let (a, b) = (copies[0].as_ref().map_or(a, Matrix::view), copies[1].as_ref().map_or(b, Matrix::view));
    let strides = |op, x: MatrixRef<T>| if op == Op::N { (1, x.ld()) } else { (x.ld(), 1) };
    let ((a_down, a_across), (b_down, b_across), output) =
        (strides(op_a, a), strides(op_b, b), &Output(c.as_mut_ptr()));

    let blocks = available_workers().min((m * n).saturating_mul(k) / BLOCK_WORK).max(1);
    let (height, width) = if m > n { (m.div_ceil(blocks), n) } else { (m, n.div_ceil(blocks)) };
    for_each_chunk(if m * n == 0 { 0 } else { m.div_ceil(height) * n.div_ceil(width) }, |block| {
        let (i, j) = if m > n { (block * height, 0) } else { (0, block * width) };
        let (a, b, c) = (
            a.as_ptr().wrapping_add(i * a_down),
            b.as_ptr().wrapping_add(j * b_across),
            output.0.wrapping_add(i + j * ldc),
        );
        macro_rules! multiply {
            ($function:ident $(, $option:expr)*) => {
                // SAFETY: `KIND` says what `T` is, and a `Complex` is two floats. The shapes were checked, and the
                // block is this chunk's own.
                unsafe {
                    let [alpha, beta] = [alpha, beta].each_ref().map(|scalar| std::mem::transmute_copy(scalar));
                    matrixmultiply::$function(
                        $($option,)* height.min(m - i), k, width.min(n - j), alpha, a.cast(), a_down as isize, a_across as isize,
                        b.cast(), b_down as isize, b_across as isize, beta, c.cast(), 1, ldc as isize,
                    )
                }
            };
        }
        match T::KIND {
            ScalarKind::F32 => multiply!(sgemm),
            ScalarKind::F64 => multiply!(dgemm),
            ScalarKind::C32 => multiply!(cgemm, Standard, Standard),
            ScalarKind::C64 => multiply!(zgemm, Standard, Standard),
        }
        Ok(())
    })
}
