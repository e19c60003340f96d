//! Borrowed dense matrices. The tiles of one matrix interleave in memory, so a view holds a pointer, never a slice.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};
use std::{fmt, slice};

use crate::{Error, Result};

/// A shared view of a column-major matrix.
pub struct MatrixRef<'a, T> {
    data: *const T,
    rows: usize,
    cols: usize,
    ld: usize,
    borrow: PhantomData<&'a [T]>,
}

/// An exclusive view of a column-major matrix.
pub struct MatrixMut<'a, T> {
    shape: MatrixRef<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it is a `&[T]` with gaps.
unsafe impl<T: Sync> Send for MatrixRef<'_, T> {}
// SAFETY: it is a `&[T]` with gaps.
unsafe impl<T: Sync> Sync for MatrixRef<'_, T> {}
// SAFETY: it is a `&mut [T]` with gaps.
unsafe impl<T: Send> Send for MatrixMut<'_, T> {}

pub(super) fn check_layout(rows: usize, cols: usize, ld: usize, length: usize) -> Result<()> {
    if ld < rows {
        return Err(Error::invalid(format_args!("the leading dimension {ld} is less than the {rows} rows")));
    }
    let needed = if rows == 0 || cols == 0 { 0 } else { (cols - 1) as u128 * ld as u128 + rows as u128 };
    if needed > length as u128 {
        let shape = format_args!("a {rows} x {cols} matrix with leading dimension {ld}");
        return Err(Error::invalid(format_args!("{shape} needs {needed} elements, but has {length}")));
    }
    Ok(())
}

impl<'a, T> MatrixRef<'a, T> {
    /// Views `data` as columns that start `ld` elements apart.
    ///
    /// # Errors
    /// If `ld` is less than `rows`, or `data` is too short.
    pub fn from_slice(rows: usize, cols: usize, ld: usize, data: &'a [T]) -> Result<Self> {
        check_layout(rows, cols, ld, data.len())?;
        // SAFETY: checked above.
        Ok(unsafe { Self::from_raw(data.as_ptr(), rows, cols, ld) })
    }

    /// Views memory as a matrix.
    ///
    /// # Safety
    /// `data` is aligned and not null, `ld >= rows`, and each `data + i + j * ld` is valid as a `&'a T`.
    #[inline]
    pub unsafe fn from_raw(data: *const T, rows: usize, cols: usize, ld: usize) -> Self {
        Self { data, rows, cols, ld, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The distance between the starts of two columns. A device may pack the columns closer than the host does.
    #[inline]
    pub fn ld(&self) -> usize {
        self.ld
    }

    /// The address of element `(0, 0)`.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.data
    }

    /// The same view.
    #[inline]
    pub fn view(&self) -> Self {
        *self
    }

    /// Column `j`.
    #[inline]
    #[track_caller]
    pub fn col(&self, j: usize) -> &'a [T] {
        // SAFETY: `sub` checked `j`, and a column is contiguous.
        unsafe { slice::from_raw_parts(self.sub(0..self.rows, j..j.wrapping_add(1)).data, self.rows) }
    }

    /// The block with these rows and columns.
    #[inline]
    #[track_caller]
    pub fn sub(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (m, n) = (self.rows, self.cols);
        let inside = rows.start <= rows.end && rows.end <= m && cols.start <= cols.end && cols.end <= n;
        assert!(inside, "block ({rows:?}, {cols:?}) is out of bounds for a {m} x {n} matrix");
        let offset = if rows.is_empty() || cols.is_empty() { 0 } else { rows.start + cols.start * self.ld };
        Self { data: self.data.wrapping_add(offset), rows: rows.len(), cols: cols.len(), ..*self }
    }

    #[inline]
    #[track_caller]
    fn address(&self, (i, j): (usize, usize)) -> *const T {
        let (m, n) = (self.rows, self.cols);
        assert!(i < m && j < n, "index ({i}, {j}) is out of bounds for a {m} x {n} matrix");
        self.data.wrapping_add(i + j * self.ld)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn at(self, at: (usize, usize)) -> &'a T {
        // SAFETY: `address` checked the index.
        unsafe { &*self.address(at) }
    }
}

impl<'a, T> MatrixMut<'a, T> {
    /// Views `data` as columns that start `ld` elements apart.
    ///
    /// # Errors
    /// If `ld` is less than `rows`, or `data` is too short.
    pub fn from_slice(rows: usize, cols: usize, ld: usize, data: &'a mut [T]) -> Result<Self> {
        check_layout(rows, cols, ld, data.len())?;
        // SAFETY: checked above.
        Ok(unsafe { Self::from_raw(data.as_mut_ptr(), rows, cols, ld) })
    }

    /// Views memory as a matrix.
    ///
    /// # Safety
    /// `data` is aligned and not null, `ld >= rows`, and each `data + i + j * ld` is valid as a `&'a mut T`.
    #[inline]
    pub unsafe fn from_raw(data: *mut T, rows: usize, cols: usize, ld: usize) -> Self {
        // SAFETY: the caller's contract.
        Self { shape: unsafe { MatrixRef::from_raw(data, rows, cols, ld) }, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.shape.cols
    }

    /// The distance between the starts of two columns. A device may pack the columns closer than the host does.
    #[inline]
    pub fn ld(&self) -> usize {
        self.shape.ld
    }

    /// The address of element `(0, 0)`.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.shape.data.cast_mut()
    }

    /// Lends the matrix for reading.
    #[inline]
    pub fn view(&self) -> MatrixRef<'_, T> {
        self.shape
    }

    /// Lends the matrix for writing.
    #[inline]
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut { shape: self.shape, borrow: PhantomData }
    }

    /// Column `j`.
    #[inline]
    #[track_caller]
    pub fn col(&self, j: usize) -> &[T] {
        self.shape.col(j)
    }

    /// Column `j`, for writing.
    #[inline]
    #[track_caller]
    pub fn col_mut(&mut self, j: usize) -> &mut [T] {
        let rows = self.rows();
        // SAFETY: `sub` checked `j`, a column is contiguous, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.sub(0..rows, j..j.wrapping_add(1)).as_mut_ptr(), rows) }
    }

    /// Lends the block with these rows and columns.
    #[inline]
    #[track_caller]
    pub fn sub(&mut self, rows: Range<usize>, cols: Range<usize>) -> MatrixMut<'_, T> {
        MatrixMut { shape: self.shape.sub(rows, cols), borrow: PhantomData }
    }

    /// The rows before `row`, and the rest. Codelets cannot use it.
    #[inline]
    #[track_caller]
    pub fn split_at_row(self, row: usize) -> (Self, Self) {
        let block = |rows| Self { shape: self.shape.sub(rows, 0..self.cols()), borrow: PhantomData };
        (block(0..row), block(row..self.rows()))
    }

    /// The columns before `col`, and the rest. Codelets cannot use it.
    #[inline]
    #[track_caller]
    pub fn split_at_col(self, col: usize) -> (Self, Self) {
        let block = |cols| Self { shape: self.shape.sub(0..self.rows(), cols), borrow: PhantomData };
        (block(0..col), block(col..self.cols()))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn at_mut(self, at: (usize, usize)) -> &'a mut T {
        // SAFETY: `address` checked the index, and the view is exclusive and consumed.
        unsafe { &mut *self.shape.address(at).cast_mut() }
    }
}

impl<T> Clone for MatrixRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MatrixRef<'_, T> {}

impl<T> Index<(usize, usize)> for MatrixRef<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &T {
        self.at(at)
    }
}

impl<T> Index<(usize, usize)> for MatrixMut<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &T {
        self.shape.at(at)
    }
}

impl<T> IndexMut<(usize, usize)> for MatrixMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        self.view_mut().at_mut(at)
    }
}

impl<T: PartialEq> PartialEq for MatrixRef<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        (self.rows, self.cols) == (other.rows, other.cols) && (0..self.cols).all(|j| self.col(j) == other.col(j))
    }
}

impl<T: fmt::Debug> fmt::Debug for MatrixRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |i| fmt::from_fn(move |f| f.debug_list().entries((0..self.cols).map(|j| self.at((i, j)))).finish());
        f.debug_list().entries((0..self.rows).map(row)).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for MatrixMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.fmt(f)
    }
}
