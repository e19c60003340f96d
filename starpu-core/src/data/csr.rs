//! Sparse matrices in compressed sparse row form.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::memo::Memos;
use crate::{Error, Result};

/// A sparse matrix in compressed sparse row form. Its structure is checked once and never changes, which lets
/// codelets index through it with no bounds checks.
///
/// ```
/// # use starpu_core::Csr;
/// let a = Csr::new(2, 3, vec![0, 1, 3], vec![2, 0, 1], vec![5.0, 6.0, 7.0])?;
/// assert_eq!(&a.view().values()[a.view().row_range(1)], [6.0, 7.0]);
/// # Ok::<(), starpu_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Csr<T> {
    pub(crate) cols: usize,
    pub(crate) row_ptr: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    pub(crate) values: Vec<T>,
}

/// A shared view of a [`Csr`], or of some of its rows.
#[derive(Debug)]
pub struct CsrRef<'a, T> {
    pub(crate) cols: usize,
    /// One more than there are rows. The first need not be 0: it is where `columns` and `values` start.
    pub(crate) row_ptr: &'a [u32],
    pub(crate) columns: &'a [u32],
    pub(crate) values: &'a [T],
    pub(crate) memos: Option<&'a Memos>,
}

impl<T> Csr<T> {
    /// Row `i` holds the entries `row_ptr[i]..row_ptr[i + 1]`, in any order. Indices count from 0.
    ///
    /// # Errors
    /// If the lengths disagree, `row_ptr` decreases or a column is out of range.
    pub fn new(rows: usize, cols: usize, row_ptr: Vec<u32>, columns: Vec<u32>, values: Vec<T>) -> Result<Self> {
        Self::with_first_index(0, rows, cols, row_ptr, columns, values)
    }

    /// As [`new`](Self::new), for `row_ptr` and `columns` that count from `first`, which is 0 or 1. They are
    /// rewritten in place to count from 0.
    pub fn with_first_index(
        first: u32,
        rows: usize,
        cols: usize,
        mut row_ptr: Vec<u32>,
        mut columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self> {
        validate(first, rows, cols, &row_ptr, &columns, values.len())?;
        if first != 0 {
            row_ptr.iter_mut().chain(&mut columns).for_each(|index| *index -= first);
        }
        Ok(Self { cols, row_ptr, columns, values })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.view().rows()
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The stored values, for writing.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The matrix as a codelet reads it.
    pub fn view(&self) -> CsrRef<'_, T> {
        CsrRef { cols: self.cols, row_ptr: &self.row_ptr, columns: &self.columns, values: &self.values, memos: None }
    }

    /// Gives up `row_ptr`, `columns` and `values`.
    pub fn into_parts(self) -> (Vec<u32>, Vec<u32>, Vec<T>) {
        (self.row_ptr, self.columns, self.values)
    }
}

fn validate(first: u32, rows: usize, cols: usize, row_ptr: &[u32], columns: &[u32], values: usize) -> Result<()> {
    let (pointers, entries) = (row_ptr.len(), columns.len());
    let outside = |&column: &u32| column < first || (column - first) as usize >= cols;
    let problem = if first > 1 {
        format!("the first index is {first}, but must be 0 or 1")
    } else if pointers.checked_sub(1) != Some(rows) {
        format!("row_ptr has {pointers} elements, but needs one more than the {rows} rows")
    } else if entries != values {
        format!("there are {entries} columns but {values} values")
    } else if row_ptr[0] != first {
        format!("row_ptr starts at {}, but indices count from {first}", row_ptr[0])
    } else if let Some(row) = row_ptr.windows(2).position(|pair| pair[0] > pair[1]) {
        format!("row_ptr falls from {} to {} at row {row}", row_ptr[row], row_ptr[row + 1])
    } else if (row_ptr[rows] - first) as usize != entries {
        format!("row_ptr ends at {}, but there are {entries} entries", row_ptr[rows])
    } else if let Some(entry) = columns.iter().position(outside) {
        format!("entry {entry} is in column {}, but there are {cols} columns, counted from {first}", columns[entry])
    } else {
        return Ok(());
    };
    Err(Error::invalid(format_args!("invalid CSR: {problem}")))
}

impl<'a, T> CsrRef<'a, T> {
    /// Views borrowed arrays, checked as [`Csr::new`] checks them.
    pub fn new(rows: usize, cols: usize, row_ptr: &'a [u32], columns: &'a [u32], values: &'a [T]) -> Result<Self> {
        validate(0, rows, cols, row_ptr, columns, values.len())?;
        Ok(Self { cols, row_ptr, columns, values, memos: None })
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.row_ptr.len() - 1
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Where row `i` lies in [`columns`](Self::columns) and [`values`](Self::values).
    #[inline]
    #[track_caller]
    pub fn row_range(&self, i: usize) -> Range<usize> {
        assert!(i < self.rows(), "row {i} is out of bounds for {} rows", self.rows());
        (self.row_ptr[i] - self.row_ptr[0]) as usize..(self.row_ptr[i + 1] - self.row_ptr[0]) as usize
    }

    /// The column of each entry.
    #[inline]
    pub fn columns(&self) -> &'a [u32] {
        self.columns
    }

    /// The value of each entry.
    #[inline]
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// What a hand-written version keeps with these rows of a registered matrix, such as a faster form of them. It
    /// starts as the default, and is dropped when the values are written. Other matrices keep nothing.
    pub fn memo<M: Any + Default + Send + Sync>(&self) -> Option<Arc<M>> {
        Some(self.memos?.get((self.row_ptr.as_ptr().addr(), self.rows()), self.values.len()))
    }

    /// The same view.
    #[inline]
    pub fn view(&self) -> Self {
        *self
    }
}

impl<T> Clone for CsrRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for CsrRef<'_, T> {}
