//! Faster forms of a block of sparse rows. Each adds a row's products in their stored order, so all give the same bits.

use std::ops::Range;

use starpu_core::{CsrRef, Isa, Scalar};

use super::start_of;

/// The most rows in a block.
pub const MOST_ROWS: usize = 1 << 16;
/// Rows of a band that are summed side by side.
const LANES: usize = 64;
/// Rows under which a band is not worth having.
const SHORT: usize = 8;
/// Bytes of `x` that stay in the second-level cache beside a block of `y`.
const PANEL: usize = 256 << 10;

pub enum Form<T> {
    /// The matrix as it is.
    Rows,
    /// Runs of rows whose entries lie on the same diagonals, and so need no indices. Their values are stored by
    /// diagonal, `LANES` rows at a time.
    Bands(Vec<(usize, Band)>, Vec<T>),
    /// Scattered entries, sorted by the panel of `x` that they read: where each panel's end, and then each entry's row
    /// in the block, column in the panel, and value.
    Panels(Vec<usize>, Vec<(u16, u16, T)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Band {
    /// No band at all, but rows as they are.
    Irregular,
    /// Each diagonal has one value, which is the first row's.
    Constant,
    Varying,
}

impl<T: Scalar> Form<T> {
    const PANEL: usize = PANEL / size_of::<T>();

    pub fn of(a: CsrRef<T>, rows: Range<usize>) -> Self {
        Self::bands(a, rows.clone()).or_else(|| Self::panels(a, rows)).unwrap_or(Self::Rows)
    }

    fn bands(a: CsrRef<T>, rows: Range<usize>) -> Option<Self> {
        let (columns, values) = (|row| &a.columns()[a.row_range(row)], |row| &a.values()[a.row_range(row)]);
        let continues = |row: usize| {
            let (above, here) = (columns(row - 1), columns(row));
            above.len() == here.len() && above.iter().zip(here).all(|(&above, &here)| here > 0 && here - 1 == above)
        };
        let (mut bands, mut stored, mut first, mut irregular) = (Vec::new(), Vec::new(), rows.start, 0);
        while first < rows.end {
            let end = (first + 1..rows.end).find(|&row| !continues(row)).unwrap_or(rows.end);
            let (width, all) = (values(first).len(), &a.values()[start_of(a, first)..start_of(a, end)]);
            let band = match end - first {
                ..SHORT => Band::Irregular,
                _ if all[width..] == all[..all.len() - width] => Band::Constant,
                _ => Band::Varying,
            };
            if band == Band::Varying {
                stored.reserve(start_of(a, rows.end) - start_of(a, first));
                for lanes in all.chunks(LANES * width) {
                    (0..width).for_each(|diagonal| stored.extend(lanes.chunks_exact(width).map(|row| row[diagonal])));
                }
            }
            irregular += if band == Band::Irregular { end - first } else { 0 };
            match bands.last_mut() {
                _ if irregular > rows.len() / 2 => return None,
                Some((length, Band::Irregular)) if band == Band::Irregular => *length += end - first,
                _ => bands.push((end - first, band)),
            }
            first = end;
        }
        Some(Self::Bands(bands, stored))
    }

    fn panels(a: CsrRef<T>, rows: Range<usize>) -> Option<Self> {
        let columns = &a.columns()[start_of(a, rows.start)..start_of(a, rows.end)];
        let panel = |column: u32| column as usize / Self::PANEL;
        let (count, leaps) =
            (a.cols().div_ceil(Self::PANEL), columns.windows(2).filter(|pair| panel(pair[0]) != panel(pair[1])));
        if count < 4 || count > columns.len() || leaps.count() < columns.len() / 8 {
            return None;
        }
        let mut next = vec![0; count + 1];
        columns.iter().for_each(|&column| next[panel(column) + 1] += 1);
        (0..count).for_each(|panel| next[panel + 1] += next[panel]);
        let mut entries = vec![(0, 0, T::ZERO); columns.len()];
        for row in rows.clone() {
            let (own, mut last) = (a.row_range(row), 0);
            for (&column, &value) in a.columns()[own.clone()].iter().zip(&a.values()[own]) {
                // A row that is out of order would be summed in another order.
                if panel(column) < std::mem::replace(&mut last, panel(column)) {
                    return None;
                }
                entries[next[last]] =
                    (u16::try_from(row - rows.start).ok()?, (column as usize % Self::PANEL) as u16, value);
                next[last] += 1;
            }
        }
        Some(Self::Panels(next, entries))
    }

    /// Sets `y` to the product of the rows from `first`, which are those that this form was made of.
    pub fn multiply(&self, a: CsrRef<T>, first: usize, x: &[T], y: &mut [T]) {
        match self {
            Self::Rows => by_rows(a, first, x, y),
            Self::Bands(bands, stored) => Isa::best(
                #[inline(always)]
                |mut y: &mut [T]| {
                    let (mut first, mut stored) = (first, &stored[..]);
                    for &(rows, band) in bands {
                        let y = y.split_off_mut(..rows).expect("the bands cover the block");
                        if band == Band::Irregular {
                            by_rows(a, first, x, y);
                        } else {
                            let (whole, rest) = y.as_chunks_mut::<LANES>();
                            for (k, y) in whole.iter_mut().enumerate() {
                                by_diagonals(
                                    a,
                                    first,
                                    (band == Band::Varying).then_some(&mut stored),
                                    &x[k * LANES..],
                                    y,
                                );
                            }
                            by_diagonals(
                                a,
                                first,
                                (band == Band::Varying).then_some(&mut stored),
                                x.get(whole.len() * LANES..).unwrap_or(&[]),
                                rest,
                            );
                        }
                        first += rows;
                    }
                },
            )(y),
            Self::Panels(ends, entries) => {
                y.fill(T::ZERO);
                for ((start, &end), x) in
                    [0].into_iter().chain(ends.iter().copied()).zip(ends).zip(x.chunks(Self::PANEL))
                {
                    for &(row, column, value) in &entries[start..end] {
                        y[usize::from(row)] += value * x[usize::from(column)];
                    }
                }
            }
        }
    }
}

fn by_rows<T: Scalar>(a: CsrRef<T>, first: usize, x: &[T], y: &mut [T]) {
    assert!(x.len() == a.cols() && first + y.len() <= a.rows());
    for (row, y) in (first..).zip(y) {
        // SAFETY: a CSR's entries and columns are within its arrays and its width, which is the length of `x`.
        let product = |entry| unsafe {
            *a.values().get_unchecked(entry) * *x.get_unchecked(*a.columns().get_unchecked(entry) as usize)
        };
        *y = a.row_range(row).fold(T::ZERO, |sum, entry| sum + product(entry));
    }
}

/// At most `LANES` rows of the band that starts at row `first`. `x` starts as far on as they do.
#[inline(always)]
fn by_diagonals<T: Scalar>(a: CsrRef<T>, first: usize, mut stored: Option<&mut &[T]>, x: &[T], y: &mut [T]) {
    let mut sums = [T::ZERO; LANES];
    let sums = &mut sums[..y.len()];
    for entry in a.row_range(first).filter(|_| !y.is_empty()) {
        let x = &x[a.columns()[entry] as usize..][..sums.len()];
        match &mut stored {
            Some(stored) => {
                let values = stored.split_off(..sums.len()).expect("each diagonal was stored");
                (0..sums.len()).for_each(|lane| sums[lane] += values[lane] * x[lane]);
            }
            None => (0..sums.len()).for_each(|lane| sums[lane] += a.values()[entry] * x[lane]),
        }
    }
    y.copy_from_slice(sums);
}
