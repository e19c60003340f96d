//! Sparse matrices.

mod cpu;
mod forms;
mod matrix_market;

pub use matrix_market::read_matrix_market;
use starpu_core::{CsrRef, Scalar, groups_unchecked, lanes};
use starpu_macros::{codelet, device};

#[device]
fn check_shapes(a: (usize, usize), x: usize, y: usize) {
    assert!(a.1 == x && a.0 == y, "A is {} x {}, x has {x} elements and y has {y}", a.0, a.1);
}

/// Where a row starts among the entries, or their end.
#[device]
fn start_of<T: Scalar>(a: CsrRef<T>, row: usize) -> usize {
    if row < a.rows() { a.row_range(row).start } else { a.values().len() }
}

/// The first row before which there is at least so much work. An entry counts as 1, and a row as `weight`.
#[device]
fn row_after<T: Scalar>(a: CsrRef<T>, weight: usize, work: usize) -> usize {
    let is_past = |row: usize| start_of(a, row) + row * weight >= work;
    // It starts from where even rows would put it.
    let share = work as f32 / (a.values().len() + a.rows() * weight) as f32;
    let guess = ((share * a.rows() as f32) as usize).min(a.rows());
    let (mut low, mut high, mut reach) = (guess, guess, 2);
    while low > 0 && is_past(low - 1) {
        (high, low, reach) = (low - 1, low.saturating_sub(reach), reach * 8);
    }
    while high < a.rows() && !is_past(high) {
        (low, high, reach) = (high + 1, a.rows().min(high + reach), reach * 8);
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_past(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

/// `y = A x`. The work is shared out by entries, and on a device a long row gets all the lanes of its group.
///
/// On the CPU, a registered matrix that is used again and again gets a faster form, which gives the same bits.
#[codelet(cpu = cpu::spmv, direct, fast_math)]
pub fn spmv<T: Scalar>(a: CsrRef<T>, x: &[T], y: &mut [T]) {
    const LANES: usize = 256;
    // A group takes the rows that start within its share of the entries and rows.
    const SHARE: usize = 2048 - LONG;
    const LONG: usize = 64;
    check_shapes((a.rows(), a.cols()), x.len(), y.len());
    let (columns, values) = (a.columns(), a.values());
    let product =
        |entry: usize| if entry < values.len() { values[entry] * x[columns[entry] as usize] } else { T::ZERO };
    // SAFETY: `row_after` never falls, so no two groups have a row in common.
    for g in unsafe { groups_unchecked(0..(values.len() + a.rows()).div_ceil(SHARE)) } {
        let (mut products, mut edges) = ([T::ZERO; SHARE + LONG], [0; 2]);
        for t in lanes(0..2) {
            edges[t] = row_after(a, 1, (g + t) * SHARE);
        }
        let (first, mut end) = (edges[0], edges[1]);
        let base = start_of(a, first);
        if start_of(a, end) - base > SHARE + LONG {
            end -= 1;
            let (entries, mut sum) = (a.row_range(end), T::ZERO);
            for t in lanes(0..LANES) {
                sum += (entries.start + t..entries.end).step_by(LANES).map(product).sum::<T>();
            }
            y[end] = sum;
        }
        let count = start_of(a, end) - base;
        for t in lanes(0..LANES) {
            for s in 0..(SHARE + LONG) / LANES {
                if s * LANES + t < count {
                    products[s * LANES + t] = product(base + s * LANES + t);
                }
            }
        }
        for row in lanes(first..end) {
            let entries = a.row_range(row);
            y[row] = products[entries.start - base..entries.end - base].iter().copied().sum();
        }
    }
}
