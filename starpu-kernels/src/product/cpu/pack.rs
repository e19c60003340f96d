//! Copies of the operands, in the order in which the microkernel reads them.
//!
//! A complex product is a real one of twice the height and depth: each element of `A` becomes the 2 x 2 matrix that
//! multiplies by it, and the columns of `B` and `C` are already lists of reals.

use starpu_core::Scalar;

use super::vector::Vector;
use super::{Cuts, Operand, Product};

/// Calls `each(i, j, row)` with the elements `(i, j..j + LANES)` of a matrix, padded with zeros.
///
/// # Safety
/// The processor has `V`, and the matrix is valid.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
pub unsafe fn by_rows<V: Vector>(
    (from, ld): (*const V::Real, usize),
    (rows, cols): (usize, usize),
    mut each: impl FnMut(usize, usize, V),
) {
    for j in (0..cols).step_by(V::LANES) {
        for i in (0..rows).step_by(V::LANES) {
            // SAFETY: the caller's contract. The mask and the test keep each load within the matrix.
            unsafe {
                let (mut square, mask) = ([V::splat(V::Real::ZERO); 16], V::mask(V::LANES.min(rows - i)));
                for k in 0..V::LANES {
                    if j + k < cols {
                        square[k] = V::load_some(from.add(i + (j + k) * ld), mask);
                    }
                }
                // Shuffling the two halves together, once for each bit of an index, transposes.
                for _ in 0..V::LANES.ilog2() {
                    let before = square;
                    for k in 0..V::LANES / 2 {
                        [square[2 * k], square[2 * k + 1]] = before[k].zip(before[k + V::LANES / 2]);
                    }
                }
                for k in 0..V::LANES {
                    if i + k < rows {
                        each(i + k, j, square[k]);
                    }
                }
            }
        }
    }
}

/// Packs all of a product's `A`, if that is transposed or complex, into columns of `height` reals. A complex one
/// takes in `alpha`, and the conjugation of `B`.
///
/// # Safety
/// The processor has `V`, the product is valid, and `to` has room.
pub unsafe fn a<V: Vector, T: Scalar>(product: &Product<T>, to: *mut V::Real, height: usize) {
    let Product { m, k, alpha, a, b, .. } = *product;
    // SAFETY: the caller's contract. `T` is `V::Real`, or a pair of them.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                if size_of::<T>() == size_of::<V::Real>() {
                    return by_rows(
                        (a.start.cast(), a.down),
                        (k, m),
                        #[inline(always)]
                        |l, i, column: V| column.store(to.add(i + l * height)),
                    );
                }
                let [a_sign, b_sign] = [a, b].map(|x| V::Real::from_f64(if x.conjugate { -1.0 } else { 1.0 }));
                let [p, q]: [V::Real; 2] = std::mem::transmute_copy(&alpha);
                for l in 0..k {
                    let (from, to) = (a.start.add(l * a.across).cast::<[V::Real; 2]>(), to.add(2 * l * height));
                    let (first, second) = (to.cast::<[V::Real; 2]>(), to.add(height).cast::<[V::Real; 2]>());
                    let expand = |i: usize, [re, im]: [V::Real; 2]| {
                        let (re, im) = (p * re - q * a_sign * im, q * re + p * a_sign * im);
                        (*first.add(i), *second.add(i)) = ([re, im], [-b_sign * im, b_sign * re]);
                    };
                    match a.down {
                        1 => (0..m).for_each(|i| expand(i, *from.add(i))),
                        down => (0..m).for_each(|i| expand(i, *from.add(i * down))),
                    }
                    (m..height / 2).for_each(|i| expand(i, [V::Real::ZERO; 2]));
                }
            },
        );
    }
}

/// The most columns in a panel of `B`, and the room that its copy needs after its end.
pub const SLACK: usize = 8;

/// Packs a transposed `B` as panels that start `pitch` apart, each row after row.
///
/// # Safety
/// `b` is valid for `depth` rows and these columns, and `to` has room.
pub unsafe fn b_by_rows<T: Scalar>(b: Operand<T>, depth: usize, panels: Cuts, to: *mut T, pitch: usize) {
    for rows in Cuts::at_most(depth, 16, 1) {
        for (panel, cols) in panels.enumerate() {
            for l in rows.clone() {
                // SAFETY: the caller's contract. What is copied past a row is overwritten by the next, or is slack.
                unsafe {
                    let (from, to) = (b.at(l, cols.start).start, to.add(panel * pitch + l * cols.len()));
                    match panels.total - cols.start {
                        SLACK.. => to.copy_from_nonoverlapping(from, SLACK),
                        _ => to.copy_from_nonoverlapping(from, cols.len()),
                    }
                }
            }
        }
    }
}

/// Packs a transposed `B` column after column.
///
/// # Safety
/// As [`b_by_rows`].
pub unsafe fn b_by_columns<T: Scalar>(b: Operand<T>, depth: usize, cols: usize, to: *mut T) {
    for rows in Cuts::at_most(depth, 8, 1) {
        for j in 0..cols {
            // SAFETY: the caller's contract.
            rows.clone().for_each(|l| unsafe { *to.add(l + j * depth) = *b.at(l, j).start });
        }
    }
}
