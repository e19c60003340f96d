//! Handles, and the ways to divide them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Index, Range, RangeBounds};
use std::sync::Arc;

use smallvec::SmallVec;

use super::region::Rect;
use super::root::Part;
use crate::runtime::Shared;
use crate::task::Access;
use crate::task::node::Action;
use crate::{Csr, Error, Kind, Matrix, Plain, ReadGuard, Result, Variable, WriteGuard};

pub(crate) type Parts = SmallVec<Arc<Part>, 1>;

/// What all the handles to one registration share. Tasks do not hold it: when the last handle goes, the memory is
/// freed by a step that follows them.
pub(crate) struct Owner {
    pub shared: Arc<Shared>,
    pub parts: Parts,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.parts.iter().for_each(|part| self.shared.release(part));
    }
}

/// Registered data, or a part of it. Clones name the same data, and any may be dropped with tasks pending.
///
/// `'a` is `'static` unless the data is borrowed by a [`Scope`](crate::Scope). Signatures can leave it out, as in
/// `fn solve(x: &VectorHandle<f64>)`.
///
/// ```
/// # use starpu_core::Runtime;
/// let x = Runtime::new()?.register(vec![0; 5]);
/// x.split(2)[1].write()?.fill(7);
/// assert_eq!(x.into_inner()?, [0, 0, 0, 7, 7]);
/// # Ok::<(), starpu_core::Error>(())
/// ```
pub struct Handle<'a, K: ?Sized> {
    pub(crate) owner: Arc<Owner>,
    pub(crate) parts: Parts,
    kind: PhantomData<(&'a (), Invariant<K>)>,
}

type Invariant<K> = fn(&K) -> &K;

/// A handle that codelets see as `&[T]` or `&mut [T]`.
pub type VectorHandle<'a, T> = Handle<'a, [T]>;
/// A handle that codelets see as `MatrixRef<T>` or `MatrixMut<T>`.
pub type MatrixHandle<'a, T> = Handle<'a, Matrix<T>>;
/// A handle that codelets see as `CsrRef<T>`.
pub type CsrHandle<'a, T> = Handle<'a, Csr<T>>;
/// A handle that codelets see as `&T` or `&mut T`.
pub type VariableHandle<'a, T> = Handle<'a, Variable<T>>;

impl<'a, K: Kind + ?Sized> Handle<'a, K> {
    pub(super) fn new(shared: &Arc<Shared>, parts: Parts) -> Self {
        Self { owner: Arc::new(Owner { shared: Arc::clone(shared), parts: parts.clone() }), parts, kind: PhantomData }
    }

    /// The part that tasks and guards may write. It is the only one, except in a CSR, where it is the values.
    pub(super) fn contents(&self) -> &Arc<Part> {
        self.parts.last().expect("a handle has a part")
    }

    fn rect(&self) -> Rect {
        self.parts[0].rect
    }

    fn with_parts(&self, parts: Parts) -> Self {
        Self { owner: Arc::clone(&self.owner), parts, kind: PhantomData }
    }

    fn block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let Rect { row, col, .. } = self.rect();
        let rect = Rect { row: row + rows.start, col: col + cols.start, rows: rows.len(), cols: cols.len() };
        self.with_parts([Part::new(&self.parts[0].root, rect, 0)].into())
    }

    /// Waits for the tasks that write this data, and no others, and lends it for reading.
    ///
    /// # Errors
    /// If the data is poisoned, if the wait could never end, or inside a task.
    pub fn read(&self) -> Result<ReadGuard<'a, K>> {
        ReadGuard::wait(self)
    }

    /// As [`read`](Self::read), but gives `None` in place of waiting for a task.
    pub fn try_read(&self) -> Result<Option<ReadGuard<'a, K>>> {
        ReadGuard::attempt(self)
    }

    /// Waits for the tasks that use this data, and lends it for writing. It fails as [`read`](Self::read) does.
    pub fn write(&self) -> Result<WriteGuard<'a, K>> {
        WriteGuard::wait(self)
    }

    /// Makes poisoned data usable again, for the tasks and guards that follow. Its values are then unspecified.
    pub fn clear_poison(&self) {
        self.owner.shared.act(Action::ClearPoison, self.contents());
    }

    /// Drops the contents, which read as zeros from here on. Devices then have nothing to copy in or back, and a
    /// whole temporary gives up its host memory.
    pub fn discard(&self)
    where
        K::Element: Plain,
    {
        self.owner.shared.act(Action::Discard, self.contents());
    }

    /// Asks for the host memory to be page-locked before its next transfer, which makes copies to and from a CUDA
    /// device faster and asynchronous. Data that travels repeatedly is pinned without asking.
    pub fn pin(&self) {
        self.parts.iter().for_each(|part| part.root.coherence.request_pin());
    }

    /// Waits for the tasks, and takes each root's vector.
    fn dissolve<R>(self, build: impl FnOnce(&Parts) -> Option<R>) -> Result<R> {
        if self.parts.iter().any(|part| part.rect != part.root.whole) {
            return Err(Error::invalid("`into_inner` needs the whole data, but this handle is a part"));
        }
        if Arc::strong_count(&self.owner) > 1 {
            return Err(Error::invalid("`into_inner` needs the last handle, but clones, parts or guards are alive"));
        }
        // Every part, since a task on rows with no entries reads a CSR's row pointers alone.
        drop(self.owner.shared.lease(&self.parts, Access::ReadWrite, true)?);
        build(&self.parts).ok_or_else(|| Error::invalid("`into_inner` cannot take data that a scope has borrowed"))
    }
}

/// The `n` contiguous, balanced pieces of `0..length`.
pub(crate) fn pieces(length: usize, n: usize) -> impl Iterator<Item = Range<usize>> {
    let edge = move |k: usize| k * (length / n) + k.min(length % n);
    (0..n).map(move |k| edge(k)..edge(k + 1))
}

#[track_caller]
fn within(range: impl RangeBounds<usize>, length: usize) -> Range<usize> {
    let after = |&at: &usize| at as u128 + 1;
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(before) => after(before),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => after(last),
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => length as u128,
    };
    assert!(start <= end && end <= length as u128, "range {start}..{end} is out of bounds for length {length}");
    start as usize..end as usize
}

impl<T: Send + Sync + 'static> VectorHandle<'_, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.rect().rows
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where this part starts in the registered vector.
    pub fn offset(&self) -> usize {
        self.rect().row
    }

    /// Exactly `n` contiguous parts, whose lengths differ by at most one.
    pub fn split(&self, n: usize) -> Vec<Self> {
        pieces(self.len(), n).map(|range| self.slice(range)).collect()
    }

    /// The part with these elements.
    ///
    /// # Panics
    /// If the range is out of bounds, as slicing a `Vec` does.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        self.block(within(range, self.len()), 0..1)
    }

    /// Waits for the tasks that use the vector, and gives it back.
    ///
    /// # Errors
    /// As [`read`](Self::read), and if this is a part or other handles to the data are alive.
    pub fn into_inner(self) -> Result<Vec<T>> {
        // SAFETY: the handle's type is the root's, and `dissolve` brought the data home and holds the last handle.
        self.dissolve(|parts| unsafe { parts[0].root.take() })
    }
}

impl<T: Send + Sync + 'static> VariableHandle<'_, T> {
    /// Waits for the tasks that use the value, and gives it back. It fails as a vector's `into_inner` does.
    pub fn into_inner(self) -> Result<T> {
        // SAFETY: as for a vector.
        self.dissolve(|parts| unsafe { parts[0].root.take() }?.pop())
    }
}

impl<'a, T: Send + Sync + 'static> MatrixHandle<'a, T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rect().rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.rect().cols
    }

    /// The row and column at which this part starts in the registered matrix.
    pub fn offset(&self) -> (usize, usize) {
        (self.rect().row, self.rect().col)
    }

    /// The block with these rows and columns.
    ///
    /// # Panics
    /// If a range is out of bounds.
    #[track_caller]
    pub fn sub(&self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        self.block(within(rows, self.rows()), within(cols, self.cols()))
    }

    /// Exactly `n` balanced blocks of whole rows, as a vector of that many rows splits.
    pub fn split(&self, n: usize) -> Vec<Self> {
        pieces(self.rows(), n).map(|rows| self.sub(rows, ..)).collect()
    }

    /// Exactly `n` balanced blocks of whole columns.
    pub fn split_cols(&self, n: usize) -> Vec<Self> {
        pieces(self.cols(), n).map(|cols| self.sub(.., cols)).collect()
    }

    /// A grid of `height` x `width` tiles. Those at the edges are smaller.
    ///
    /// # Panics
    /// If `height` or `width` is 0.
    #[track_caller]
    pub fn tiles(&self, height: usize, width: usize) -> Tiles<'a, T> {
        assert!(height > 0 && width > 0, "tiles cannot be {height} x {width}");
        let span = |k: usize, size: usize, end: usize| k * size..(k * size).saturating_add(size).min(end);
        let (rows, cols) = (self.rows(), self.cols());
        Tiles(Matrix::from_fn(rows.div_ceil(height), cols.div_ceil(width), |i, j| {
            self.block(span(i, height, rows), span(j, width, cols))
        }))
    }

    /// Waits for the tasks that use the matrix, and gives it back. It fails as a vector's `into_inner` does.
    pub fn into_inner(self) -> Result<Matrix<T>> {
        let (rows, cols) = (self.rows(), self.cols());
        // SAFETY: as for a vector.
        self.dissolve(|parts| Some(Matrix { data: unsafe { parts[0].root.take() }?, rows, cols, ld: parts[0].root.ld }))
    }
}

impl<T: Send + Sync + 'static> CsrHandle<'_, T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rect().rows - 1
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.parts[1].tag
    }

    /// The number of stored entries.
    pub fn entries(&self) -> usize {
        self.contents().rect.rows
    }

    /// The row at which this part starts in the registered matrix.
    pub fn offset(&self) -> usize {
        self.rect().row
    }

    /// Exactly `n` blocks of rows, as a vector of that many rows splits.
    pub fn split(&self, n: usize) -> Vec<Self> {
        pieces(self.rows(), n).map(|rows| self.slice(rows)).collect()
    }

    /// The part with these rows.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[track_caller]
    pub fn slice(&self, rows: impl RangeBounds<usize>) -> Self {
        let rows = within(rows, self.rows());
        // SAFETY: the handle keeps the row pointers alive, and nothing writes them.
        let row_ptr = unsafe { <[u32]>::shared(&mut &[self.parts[0].view()][..]) };
        let (first, end) = (row_ptr[rows.start] as usize, row_ptr[rows.end] as usize);
        let part = |k: usize, row, rows, tag| Part::new(&self.parts[k].root, Rect { row, col: 0, rows, cols: 1 }, tag);
        let pointers = part(0, self.offset() + rows.start, rows.len() + 1, self.parts[0].tag);
        let parts = [pointers, part(1, first, end - first, self.cols()), part(2, first, end - first, first)];
        self.with_parts(parts.into_iter().collect())
    }

    /// Waits for the tasks that use the matrix, and gives it back. It fails as a vector's `into_inner` does.
    pub fn into_inner(self) -> Result<Csr<T>> {
        let cols = self.cols();
        // SAFETY: as for a vector.
        self.dissolve(|parts| unsafe {
            Some(Csr {
                cols,
                row_ptr: parts[0].root.take()?,
                columns: parts[1].root.take()?,
                values: parts[2].root.take()?,
            })
        })
    }
}

impl<K: Kind + ?Sized> Clone for Handle<'_, K> {
    fn clone(&self) -> Self {
        self.with_parts(self.parts.clone())
    }
}

impl<K: Kind + ?Sized> fmt::Debug for Handle<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<{}>({:?})", std::any::type_name::<K>(), self.rect())
    }
}

/// The tiles of a matrix. `tiles[(i, j)]` is the handle in row `i` and column `j` of the grid.
pub struct Tiles<'a, T>(Matrix<MatrixHandle<'a, T>>);

impl<'a, T> Tiles<'a, T> {
    /// The number of rows of tiles.
    pub fn rows(&self) -> usize {
        self.0.rows()
    }

    /// The number of columns of tiles.
    pub fn cols(&self) -> usize {
        self.0.cols()
    }

    /// Every tile, column after column.
    pub fn iter(&self) -> impl Iterator<Item = &MatrixHandle<'a, T>> {
        self.0.as_slice().iter()
    }
}

impl<'a, T> Index<(usize, usize)> for Tiles<'a, T> {
    type Output = MatrixHandle<'a, T>;

    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &Self::Output {
        &self.0[at]
    }
}
