//! The product on processors that have no microkernel here: matrixmultiply, on blocks that the workers share.

use matrixmultiply::CGemmOption::Standard;
use starpu_core::{Scalar, ScalarKind};

use super::{Operand, Product};

/// # Safety
/// The product is valid.
pub unsafe fn multiply<T: Scalar>(product: &Product<T>) {
    product.share((product.m, product.n), (8, 8), 0, |&Product { m, n, k, alpha, beta, a, b, c, ldc }| {
        // matrixmultiply cannot conjugate.
        let plain = |x: Operand<T>, rows: usize, cols: usize, copy: &mut Vec<T>| {
            if !x.conjugate {
                return x;
            }
            // SAFETY: the caller's contract.
            copy.extend(starpu_core::parallel((0..rows, 0..cols)).map(|(i, j)| unsafe { *x.at(i, j).start }.conj()));
            Operand { start: copy.as_ptr(), down: 1, across: rows, conjugate: false }
        };
        let mut copies = (Vec::new(), Vec::new());
        let (a, b) = (plain(a, m, k, &mut copies.0), plain(b, k, n, &mut copies.1));
        macro_rules! call {
            ($function:ident $(, $option:expr)*) => {
                // SAFETY: `KIND` says what `T` is, and a `Complex` is two floats. The part is this thread's own.
                unsafe {
                    let [alpha, beta] = [alpha, beta].each_ref().map(|scalar| std::mem::transmute_copy(scalar));
                    matrixmultiply::$function(
                        $($option,)* m, k, n, alpha, a.start.cast(), a.down as isize, a.across as isize,
                        b.start.cast(), b.down as isize, b.across as isize, beta, c.cast(), 1, ldc as isize,
                    )
                }
            };
        }
        match T::KIND {
            ScalarKind::F32 => call!(sgemm),
            ScalarKind::F64 => call!(dgemm),
            ScalarKind::C32 => call!(cgemm, Standard, Standard),
            ScalarKind::C64 => call!(zgemm, Standard, Standard),
        }
    });
}
