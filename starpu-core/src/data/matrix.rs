//! The owned dense matrix.

use std::fmt;
use std::ops::{Index, IndexMut};

use super::matrix_view::check_layout;
use crate::{Error, MatrixMut, MatrixRef, Result};

/// A column-major matrix. Element `(i, j)` is at `i + j * ld`.
///
/// ```
/// # use starpu_core::Matrix;
/// let a = Matrix::from_fn(2, 3, |i, j| 10 * i + j);
/// assert_eq!(a[(1, 2)], 12);
/// assert_eq!(a.view().col(1), [1, 11]);
/// ```
#[derive(Clone)]
pub struct Matrix<T> {
    pub(crate) data: Vec<T>,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) ld: usize,
}

impl<T> Matrix<T> {
    /// A matrix whose element `(i, j)` is `element(i, j)`.
    pub fn from_fn(rows: usize, cols: usize, mut element: impl FnMut(usize, usize) -> T) -> Self {
        let mut data = Vec::with_capacity(area(rows, cols));
        for j in 0..if rows == 0 { 0 } else { cols } {
            data.extend((0..rows).map(|i| element(i, j)));
        }
        Self { data, rows, cols, ld: rows }
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self
    where
        T: Clone + Default,
    {
        Self { data: vec![T::default(); area(rows, cols)], rows, cols, ld: rows }
    }

    /// Takes `rows * cols` elements, column after column.
    ///
    /// # Errors
    /// If `data` has another length.
    pub fn from_vec(rows: usize, cols: usize, data: Vec<T>) -> Result<Self> {
        if rows.checked_mul(cols) != Some(data.len()) {
            return Err(Error::invalid(format_args!("{} elements do not make a {rows} x {cols} matrix", data.len())));
        }
        Ok(Self { data, rows, cols, ld: rows })
    }

    /// Takes columns that start `ld` elements apart. The padding between them is never read or written.
    ///
    /// # Errors
    /// If `ld` is less than `rows`, or `data` is too short.
    pub fn from_padded(rows: usize, cols: usize, ld: usize, data: Vec<T>) -> Result<Self> {
        check_layout(rows, cols, ld, data.len())?;
        Ok(Self { data, rows, cols, ld })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The distance between the starts of two columns.
    pub fn ld(&self) -> usize {
        self.ld
    }

    /// The elements, with any padding.
    pub fn as_slice(&self) -> &[T] {
        &self.data
    }

    /// Gives up the elements, with any padding.
    pub fn into_vec(self) -> Vec<T> {
        self.data
    }

    /// The matrix with no padding.
    #[cfg(any(feature = "nalgebra", feature = "ndarray"))]
    pub(crate) fn packed(mut self) -> Self {
        let mut positions = 0usize..;
        if self.ld > self.rows {
            self.data.retain(|_| positions.next().is_some_and(|at| at % self.ld < self.rows));
        }
        self.data.truncate(self.rows * self.cols);
        Self { ld: self.rows, ..self }
    }

    /// The matrix as a codelet reads it.
    pub fn view(&self) -> MatrixRef<'_, T> {
        // SAFETY: the constructors checked the layout, and the view borrows `self`.
        unsafe { MatrixRef::from_raw(self.data.as_ptr(), self.rows, self.cols, self.ld) }
    }

    /// The matrix as a codelet writes it.
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        // SAFETY: the constructors checked the layout, and the view borrows `self` exclusively.
        unsafe { MatrixMut::from_raw(self.data.as_mut_ptr(), self.rows, self.cols, self.ld) }
    }
}

fn area(rows: usize, cols: usize) -> usize {
    rows.checked_mul(cols).unwrap_or_else(|| panic!("a {rows} x {cols} matrix does not fit in memory"))
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &T {
        self.view().at(at)
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        self.view_mut().at_mut(at)
    }
}

impl<T: PartialEq> PartialEq for Matrix<T> {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl<T: fmt::Debug> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
