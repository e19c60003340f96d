//! Matrices as grids of square tiles, and the product of two as one batch.

use std::ops::Range;

use starpu_core::{MatrixHandle, MatrixMut, MatrixRef, Scalar, parallel};
use starpu_macros::{codelet, device};

#[cfg(feature = "cuda")]
use crate::cublas;
use crate::product::{Op, gemm, shape_after};
use crate::share::each_part;

/// Rows and columns.
type Block = (Range<usize>, Range<usize>);

/// How the tiles of a matrix are stored.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As views of one column-major matrix.
    Lapack,
    /// Each on its own, side by side in a matrix that is one tile high, a row of the grid after another. A tile at
    /// an edge takes the room of a whole one.
    Tile,
}

/// A matrix as a grid of tiles.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The rows of the matrix.
    pub rows: usize,
    /// The columns of the matrix.
    pub cols: usize,
    /// The side of a tile.
    pub tile: usize,
    /// How the tiles are stored.
    pub format: Format,
}

/// The shape of a batched product: `C` is `m` x `n`, and the inner size is `k`.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    /// What is done to `A` first.
    pub op_a: Op,
    /// What is done to `B` first.
    pub op_b: Op,
    /// The rows of `C`.
    pub m: usize,
    /// The columns of `C`.
    pub n: usize,
    /// The inner size.
    pub k: usize,
    /// The side of a tile.
    pub tile: usize,
    /// How all three matrices are stored.
    pub format: Format,
}

#[device]
fn storage(tiling: Tiling) -> (usize, usize) {
    let Tiling { rows, cols, tile, format } = tiling;
    assert!(tile > 0, "a tile cannot be empty");
    match format {
        Format::Lapack => (rows, cols),
        Format::Tile => (tile, rows.div_ceil(tile).saturating_mul(cols.div_ceil(tile)).saturating_mul(tile)),
    }
}

/// Where an element is stored.
#[device]
fn place(tiling: Tiling, i: usize, j: usize) -> (usize, usize) {
    let Tiling { cols, tile, format, .. } = tiling;
    if format == Format::Lapack { (i, j) } else { (i % tile, i / tile * cols.next_multiple_of(tile) + j) }
}

#[device]
fn check(tiling: Tiling, shape: (usize, usize)) {
    let (Tiling { rows, cols, .. }, needed) = (tiling, storage(tiling));
    assert!(shape == needed, "the tiles of a {rows} x {cols} matrix are stored as {needed:?}, not {shape:?}");
}

#[device]
fn tilings(batch: Batch) -> (Tiling, Tiling, Tiling) {
    let Batch { op_a, op_b, m, n, k, tile, format } = batch;
    let of = |(rows, cols): (usize, usize)| Tiling { rows, cols, tile, format };
    (of(shape_after(op_a, (m, k))), of(shape_after(op_b, (k, n))), of((m, n)))
}

/// Where the block of `op(X)` at `(i, j)` is stored. It lies within one row of tiles of `X`.
#[device]
fn block(tiling: Tiling, op: Op, corner: (usize, usize), shape: (usize, usize)) -> (Range<usize>, Range<usize>) {
    let (corner, (rows, cols)) = (shape_after(op, corner), shape_after(op, shape));
    let (i, j) = place(tiling, corner.0, corner.1);
    (i..i + rows, j..j + cols)
}

impl Tiling {
    /// The rows and columns of the matrix that stores the tiles.
    pub fn storage(self) -> (usize, usize) {
        storage(self)
    }

    /// The rows and columns of the grid.
    pub fn grid(self) -> (usize, usize) {
        (self.rows.div_ceil(self.tile), self.cols.div_ceil(self.tile))
    }

    /// The tile in row `i` and column `j` of the grid, as a part of the matrix that stores it.
    ///
    /// # Panics
    /// If that has another shape than [`storage`](Self::storage), or the grid has no such tile.
    pub fn tile<'a, T: Scalar>(self, stored: &MatrixHandle<'a, T>, i: usize, j: usize) -> MatrixHandle<'a, T> {
        check(self, (stored.rows(), stored.cols()));
        assert!(i < self.grid().0 && j < self.grid().1, "a grid of {:?} has no tile ({i}, {j})", self.grid());
        let (i, j) = (i * self.tile, j * self.tile);
        let (rows, cols) = block(self, Op::N, (i, j), (self.tile.min(self.rows - i), self.tile.min(self.cols - j)));
        stored.sub(rows, cols)
    }
}

impl Batch {
    /// The tilings of `A`, `B` and `C`.
    pub fn tilings(self) -> [Tiling; 3] {
        tilings(self).into()
    }

    /// Checks the shapes of what stores `A`, `B` and `C`.
    pub(crate) fn check(self, shapes: [(usize, usize); 3]) {
        self.tilings().into_iter().zip(shapes).for_each(|(tiling, shape)| check(tiling, shape));
    }

    /// The products that update the row of tiles at row `i`, in the `Tile` format: where each finds `A`, `B` and `C`,
    /// and whether it is the first to touch that `C`. Tiles that lie side by side in `B` and `C` are one product.
    pub(crate) fn products(self, i: usize) -> impl Iterator<Item = ([Block; 3], bool)> {
        let (Self { op_a, op_b, m, n, k, tile, .. }, [a, b, c]) = (self, self.tilings());
        let width = if op_b == Op::N { n.max(1) } else { tile };
        parallel(((0..k).step_by(tile), (0..n).step_by(width))).map(move |(l, j)| {
            let (rows, cols, depth) = (tile.min(m - i), width.min(n - j), tile.min(k - l));
            let operands = [block(a, op_a, (i, l), (rows, depth)), block(b, op_b, (l, j), (depth, cols))];
            let [a, b] = operands;
            ([a, b, block(c, Op::N, (i, j), (rows, cols))], l == 0)
        })
    }
}

/// Copies a matrix into the `Tile` format. The rest of an edge tile becomes zeros.
#[codelet]
pub fn to_tiles<T: Scalar>(tile: usize, a: MatrixRef<T>, mut tiles: MatrixMut<T>) {
    check(Tiling { rows: a.rows(), cols: a.cols(), tile, format: Format::Tile }, (tiles.rows(), tiles.cols()));
    let width = a.cols().next_multiple_of(tile).max(1);
    for (row, col) in parallel((0..tiles.rows(), 0..tiles.cols())) {
        let (i, j) = (col / width * tile + row, col % width);
        tiles[(row, col)] = if i < a.rows() && j < a.cols() { a[(i, j)] } else { T::ZERO };
    }
}

/// Copies a matrix out of the `Tile` format.
#[codelet]
pub fn from_tiles<T: Scalar>(tile: usize, tiles: MatrixRef<T>, mut a: MatrixMut<T>) {
    let tiling = Tiling { rows: a.rows(), cols: a.cols(), tile, format: Format::Tile };
    check(tiling, (tiles.rows(), tiles.cols()));
    for (i, j) in parallel((0..a.rows(), 0..a.cols())) {
        a[(i, j)] = tiles[place(tiling, i, j)];
    }
}

/// `C = alpha op(A) op(B) + beta C` on every tile of `C` at once, by the rules of [`gemm`](fn@gemm).
///
/// Tiles in the `Lapack` format are one matrix, and so one product. In the `Tile` format CUDA makes a batched call.
#[codelet(cpu = on_cpu, cuda = cublas::gemm_batch, cost = operations, direct, fast_math)]
pub fn gemm_batch<T: Scalar>(batch: Batch, alpha: T, a: MatrixRef<T>, b: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    let (Batch { op_a, op_b, m, n, k, tile, format }, (of_a, of_b, of_c)) = (batch, tilings(batch));
    check(of_a, (a.rows(), a.cols()));
    check(of_b, (b.rows(), b.cols()));
    check(of_c, (c.rows(), c.cols()));
    if format == Format::Lapack {
        return gemm(op_a, op_b, alpha, a, b, beta, c);
    }
    let (k, alpha) = if alpha == T::ZERO || k == 0 { (0, T::ZERO) } else { (k, alpha) };
    let width = n.next_multiple_of(tile).max(1);
    for (row, col) in parallel((0..c.rows(), 0..c.cols())) {
        let (i, j, mut sum) = (col / width * tile + row, col % width, T::ZERO);
        if i < m && j < n {
            for l in (0..k).step_by(tile) {
                let (x, y) = (block(of_a, op_a, (i, l), (1, 1)), block(of_b, op_b, (l, j), (1, 1)));
                for step in 0..tile.min(k - l) {
                    let (down, across) = shape_after(op_a, (0, step));
                    let x = a[(x.0.start + down, x.1.start + across)];
                    let (down, across) = shape_after(op_b, (step, 0));
                    let y = b[(y.0.start + down, y.1.start + across)];
                    sum += if op_a == Op::C { x.conj() } else { x } * if op_b == Op::C { y.conj() } else { y };
                }
            }
            crate::product::update(alpha, sum, beta, &mut c[(row, col)]);
        }
    }
}

fn operations<T>(batch: Batch, _: T, _: (usize, usize), _: (usize, usize), _: T, _: (usize, usize)) -> f64 {
    (size_of::<T>() / 2) as f64 * batch.m as f64 * batch.n as f64 * batch.k as f64
}

fn on_cpu<T: Scalar>(batch: Batch, alpha: T, a: MatrixRef<T>, b: MatrixRef<T>, beta: T, c: MatrixMut<T>) {
    batch.check([(a.rows(), a.cols()), (b.rows(), b.cols()), (c.rows(), c.cols())]);
    let Batch { op_a, op_b, m, n, k, tile, format } = batch;
    if format == Format::Lapack {
        return gemm(op_a, op_b, alpha, a, b, beta, c);
    }
    let (width, mut rest) = (n.next_multiple_of(tile), Some(c));
    let rows_of_tiles = (0..if n == 0 { 0 } else { m }).step_by(tile).map(|i| {
        let (row, after) = rest.take().expect("put back below").split_at_col(width);
        rest = Some(after);
        (i, row)
    });
    each_part(rows_of_tiles, |(i, mut c)| {
        if k == 0 {
            let height = tile.min(m - i);
            let [a, b] =
                [(height, 0), (0, n)].map(|(rows, cols)| MatrixRef::from_slice(rows, cols, rows, &[]).expect("empty"));
            gemm(Op::N, Op::N, alpha, a, b, beta, c.sub(0..height, 0..n));
        }
        for ([x, y, (rows, cols)], is_first) in batch.products(i) {
            let c = c.sub(rows, cols.start % width..cols.start % width + cols.len());
            gemm(op_a, op_b, alpha, a.sub(x.0, x.1), b.sub(y.0, y.1), if is_first { beta } else { T::ONE }, c);
        }
    });
}
