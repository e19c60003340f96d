//! Cuts the iterations of a generated parallel loop into chunks.

use std::ops::Range;

use parking_lot::Mutex;

use super::for_each_chunk;
use crate::{Error, ErrorKind, Result};

/// Operations under which a chunk is not worth another core.
const CHUNK_WORK: f64 = 60_000.0;
/// Iterations under which a chunk of a reduction is not worth its partial result.
const REDUCTION_CHUNK: u64 = 256;
const MAX_CHUNKS: u64 = 1024;

/// A run of the innermost counter, and the two outer counters.
pub type Row = (Range<u64>, u64, u64);

/// The iteration counts of a parallel loop, innermost first, and the operations in one iteration.
#[derive(Clone, Copy)]
pub struct Nest {
    counts: [u64; 3],
    total: u64,
    work: f64,
    in_order: bool,
}

/// The iterations of a loop with these counts.
pub(crate) fn total(counts: [u64; 3]) -> Result<u64> {
    let total = if counts.contains(&0) { Some(0) } else { counts.into_iter().try_fold(1, u64::checked_mul) };
    total.ok_or_else(|| Error::new(ErrorKind::Task, "a parallel loop has more than 2^64 iterations"))
}

impl Nest {
    /// A loop that runs on one core, first iteration to last, if `in_order` is set.
    #[inline]
    pub fn new(counts: [u64; 3], work: f64, in_order: bool) -> Result<Self> {
        Ok(Self { counts, total: total(counts)?, work, in_order })
    }

    #[inline]
    fn is_small(&self) -> bool {
        self.in_order || self.total as f64 * self.work < 2.0 * CHUNK_WORK
    }

    /// Passes the rows of chunk `k`, which holds `size` iterations, to `row`.
    #[inline]
    fn rows(&self, k: u64, size: u64, mut row: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let (mut at, end) = (k * size, (k * size).saturating_add(size).min(self.total));
        if self.counts[0] == self.total {
            return row((at..end, 0, 0));
        }
        let [width, height, _] = self.counts;
        let (mut x, mut y, mut z) = (at % width, at / width % height, at / width / height);
        while at < end {
            let length = (width - x).min(end - at);
            row((x..x + length, y, z))?;
            (at, x, y, z) = if y + 1 == height { (at + length, 0, 0, z + 1) } else { (at + length, 0, y + 1, z) };
        }
        Ok(())
    }

    /// Runs every row.
    ///
    /// # Safety
    /// Rows may run at once on other threads, although `row` holds raw pointers.
    #[inline]
    pub unsafe fn run(self, row: &dyn Fn(Row) -> Result<()>) -> Result<()> {
        if self.total == 0 {
            return Ok(());
        } else if self.is_small() {
            return self.rows(0, self.total, row);
        }
        let chunks = ((self.total as f64 * self.work / CHUNK_WORK) as u64).clamp(1, MAX_CHUNKS);
        let size = self.total.div_ceil(chunks);
        // Whole vectors, where there are enough iterations for that.
        let size = if size > 64 { size.saturating_add(63) / 64 * 64 } else { size };
        let row = Racy(row);
        for_each_chunk(self.total.div_ceil(size) as usize, |k| self.rows(k as u64, size, row.get()))
    }

    /// Runs every row, each chunk folding into its own copy of `identity`, and passes the copies to `merge` in order.
    /// The chunks depend on the iteration count alone, so a float sum has the same bits on every run.
    ///
    /// # Safety
    /// As [`run`](Self::run).
    #[inline]
    pub unsafe fn reduce<T: Copy + Send + Sync>(
        self,
        identity: T,
        row: &dyn Fn((Row, T)) -> Result<T>,
        mut merge: impl FnMut(T),
    ) -> Result<()> {
        if self.total == 0 {
            return Ok(());
        }
        let size = if self.in_order { self.total } else { reduction_chunk(self.total) };
        let row = Racy(row);
        let fold = |k| {
            let mut partial = identity;
            self.rows(k, size, |run| row.get()((run, partial)).map(|folded| partial = folded)).map(|()| partial)
        };
        let chunks = self.total.div_ceil(size);
        if self.is_small() {
            return (0..chunks).try_for_each(|k| fold(k).map(&mut merge));
        }
        let partials: Vec<_> = (0..chunks).map(|_| Mutex::new(identity)).collect();
        for_each_chunk(partials.len(), |k| fold(k as u64).map(|partial| *partials[k].lock() = partial))?;
        partials.into_iter().for_each(|partial| merge(partial.into_inner()));
        Ok(())
    }
}

/// About the square root of `total` times 16: few iterations may each be long, and many need few chunks.
fn reduction_chunk(total: u64) -> u64 {
    if total <= 16 * REDUCTION_CHUNK {
        total.div_ceil(16).next_power_of_two()
    } else {
        (16 * total.isqrt()).max(total.div_ceil(MAX_CHUNKS)).next_multiple_of(REDUCTION_CHUNK)
    }
}

/// A body that the compiler has proved free of races.
struct Racy<'a, F: ?Sized>(&'a F);

// SAFETY: the contract of `Nest::run`.
unsafe impl<F: ?Sized> Sync for Racy<'_, F> {}

impl<'a, F: ?Sized> Racy<'a, F> {
    fn get(&self) -> &'a F {
        self.0
    }
}
