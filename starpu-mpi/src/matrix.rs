//! A matrix in tiles, dealt out over a grid of ranks.

use std::ops::{Index, Range};

use starpu_core::{Error, ErrorKind, Matrix, MatrixRef, Mut, Plain, Result, Task, parallel};

use crate::{Distributed, World};

/// A 2-D block-cyclic matrix. `matrix[(i, j)]` is the tile in row `i` and column `j` of its grid.
///
/// The ranks form the squarest `p` x `q` grid with `p <= q`, and rank `i % p * q + j % q` owns that tile.
pub struct BlockCyclic<'w, T: Plain> {
    world: &'w World,
    shape: (usize, usize),
    tile: usize,
    tiles: Matrix<Distributed<'w, Matrix<T>>>,
}

fn span(k: usize, tile: usize, end: usize) -> Range<usize> {
    k * tile..end.min((k * tile).saturating_add(tile))
}

impl World {
    #[track_caller]
    fn deal<'w, T: Plain>(
        &'w self,
        shape: (usize, usize),
        tile: usize,
        mut make: impl FnMut(usize, Range<usize>, Range<usize>) -> Distributed<'w, Matrix<T>>,
    ) -> BlockCyclic<'w, T> {
        assert!(tile > 0, "a tile cannot be empty");
        let p = (1..=self.size().isqrt()).rfind(|p| self.size().is_multiple_of(*p)).expect("1 divides it");
        let (q, (rows, cols)) = (self.size() / p, shape);
        let tiles = Matrix::from_fn(rows.div_ceil(tile), cols.div_ceil(tile), |i, j| {
            make(i % p * q + j % q, span(i, tile, rows), span(j, tile, cols))
        });
        BlockCyclic { world: self, shape, tile, tiles }
    }

    /// A matrix in square tiles, of which each rank makes its own. Those at the edges are smaller.
    ///
    /// # Panics
    /// If `tile` is 0.
    #[track_caller]
    pub fn block_cyclic<T: Plain>(
        &self,
        rows: usize,
        cols: usize,
        tile: usize,
        mut element: impl FnMut(usize, usize) -> T,
    ) -> BlockCyclic<'_, T> {
        self.deal((rows, cols), tile, |owner, rows, cols| {
            self.matrix(owner, rows.len(), cols.len(), |i, j| element(rows.start + i, cols.start + j))
        })
    }

    /// Deals out a matrix of this shape from the rank `root`. The others pass `None`.
    ///
    /// # Errors
    /// On `root`, if it passes no matrix of that shape.
    ///
    /// # Panics
    /// If `tile` is 0, or there is no rank `root`.
    #[track_caller]
    pub fn scatter<T: Plain>(
        &self,
        root: usize,
        source: Option<MatrixRef<T>>,
        shape: (usize, usize),
        tile: usize,
    ) -> Result<BlockCyclic<'_, T>> {
        assert!(root < self.size(), "the root is {root}, but there are {} ranks", self.size());
        let source = source.filter(|source| self.rank() == root && (source.rows(), source.cols()) == shape);
        if self.rank() == root && source.is_none() {
            return Err(Error::new(
                ErrorKind::Invalid,
                format_args!("rank {root} must pass a {} x {} matrix to scatter", shape.0, shape.1),
            ));
        }
        let mut outcome = Ok(());
        let matrix = self.deal(shape, tile, |owner, rows, cols| {
            let tile =
                self.add(owner, (rows.len(), cols.len()), |_| self.runtime().temporary_matrix(rows.len(), cols.len()));
            let send = || {
                if let Some(source) = source.map(|source| source.sub(rows.clone(), cols.clone())) {
                    (*tile).write().map(|mut own| {
                        (0..cols.len()).for_each(|j| own.view_mut().col_mut(j).copy_from_slice(source.col(j)))
                    })?;
                }
                if owner != root {
                    self.directory.borrow_mut().transfer(tile.id, (root, owner), None)?;
                    (self.rank() == root).then(|| (*tile).discard());
                }
                Ok(())
            };
            outcome = outcome.clone().and(send());
            tile
        });
        outcome.map(|()| matrix)
    }
}

impl<T: Plain> BlockCyclic<'_, T> {
    /// The number of rows of tiles, and of columns.
    pub fn grid(&self) -> (usize, usize) {
        (self.tiles.rows(), self.tiles.cols())
    }

    /// Collects the matrix on the rank `root`. Every rank calls this, and the others get `None`.
    ///
    /// # Errors
    /// If the ranks have not run the same program. On `root`, also if a tile is poisoned.
    ///
    /// # Panics
    /// If there is no rank `root`.
    #[track_caller]
    pub fn gather(&self, root: usize) -> Result<Option<Matrix<T>>> {
        assert!(root < self.world.size(), "the root is {root}, but there are {} ranks", self.world.size());
        let (rt, (rows, cols)) = (self.world.runtime(), self.shape);
        let whole = (self.world.rank() == root).then(|| rt.temporary_matrix::<T>(rows, cols));
        for (i, j) in parallel((0..self.tiles.rows(), 0..self.tiles.cols())) {
            self[(i, j)].access(5, Some(root..root + 1))?;
            if let Some(part) =
                whole.as_ref().map(|whole| whole.sub(span(i, self.tile, rows), span(j, self.tile, cols)))
            {
                let copy = Task::closure((&*self[(i, j)], Mut(&part)), |(from, mut to)| {
                    (0..to.cols()).for_each(|j| to.col_mut(j).copy_from_slice(from.col(j)))
                });
                rt.submit(copy)?;
            }
        }
        self.world.fence()?;
        whole.map(|whole| whole.into_inner()).transpose()
    }
}

impl<'w, T: Plain> Index<(usize, usize)> for BlockCyclic<'w, T> {
    type Output = Distributed<'w, Matrix<T>>;

    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &Self::Output {
        &self.tiles[at]
    }
}
