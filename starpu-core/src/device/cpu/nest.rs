//! Cuts the iterations of a generated parallel loop into chunks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::loops::run_chunks;
use crate::{Error, ErrorKind, Result};

/// Operations under which a chunk is not worth another core.
const CHUNK_WORK: f64 = 8_000.0;
/// Operations in a loop that takes a fraction of a millisecond.
const BRIEF_WORK: f64 = 2e6;
const MAX_CHUNKS: u64 = 1024;
/// The iterations after which a chunk looks for the failure of another.
const PATIENCE: u64 = 1 << 20;
/// The bytes of one loop's data that a core can expect to find in the cache afterwards.
const CACHE: u64 = 32 << 20;
/// The iterations in a tile's row. The cache holds a line for each.
const STRIP: usize = 512;

/// A rectangle of iterations, which is not empty: runs of the two inner counters, and the third.
pub type Rows = (Range<usize>, Range<usize>, usize);

/// The iteration counts of a parallel loop, innermost first, and the operations in one iteration.
#[derive(Clone, Copy)]
pub struct Nest {
    counts: [u64; 3],
    total: u64,
    work: f64,
    /// The iterations that run side by side.
    lanes: u64,
    in_order: bool,
    in_tiles: bool,
}

/// The iterations of a loop with these counts.
pub(crate) fn total(counts: [u64; 3]) -> Result<u64> {
    let total = if counts.contains(&0) { Some(0) } else { counts.into_iter().try_fold(1, u64::checked_mul) };
    total.ok_or_else(|| Error::new(ErrorKind::Task, "a parallel loop has more than 2^64 iterations"))
}

impl Nest {
    /// A loop that runs on one core, first iteration to last, if `in_order` is set. `units` is that of its sweep, or 0.
    #[inline]
    pub fn new(counts: [u64; 3], work: f64, units: u64, in_order: bool) -> Result<Self> {
        let lanes = if units > 1 { 16 * units } else { (8 * units).max(1) };
        Ok(Self { counts, total: total(counts)?, work, lanes, in_order, in_tiles: false })
    }

    /// Has long rows cut up, so that each row of a tile finds the cache lines that the one before it fetched.
    #[inline]
    pub fn in_tiles(self) -> Self {
        Self { in_tiles: true, ..self }
    }

    #[inline]
    pub(super) fn is_small(&self) -> bool {
        self.in_order || self.total as f64 * self.work < 2.0 * CHUNK_WORK
    }

    /// A worker takes many chunks, so that their number need not grow as fast as the work.
    fn chunks(&self) -> u64 {
        ((self.total as f64 * self.work / CHUNK_WORK).powf(0.7) as u64).clamp(1, MAX_CHUNKS)
    }

    fn is_brief(&self) -> bool {
        self.total as f64 * self.work < BRIEF_WORK
    }

    pub(super) fn iterations(&self) -> u64 {
        self.total
    }

    /// The most threads that may run its rows.
    pub(super) fn threads(&self) -> usize {
        if self.is_small() { 1 } else { super::with_runtime(|shared| shared.config.cpus).unwrap_or(1) }
    }

    /// Rounds a number of iterations up to whole rows, or else to whole blocks of so many lanes.
    fn rounded(&self, size: u64, lanes: u64) -> u64 {
        let unit = match size {
            _ if self.in_tiles && self.counts[1] >= 64 => self.counts[0] * (self.counts[1] / 1024).clamp(1, 4) * 8,
            _ if size >= self.counts[0] => self.counts[0],
            64.. if self.lanes == 1 => 64,
            _ => lanes,
        };
        size.checked_next_multiple_of(unit).unwrap_or(self.total)
    }

    /// Passes the iterations from `start` to `end`, as far as there are any, to `rows` in rectangles.
    #[inline]
    fn rows(&self, start: u64, end: u64, mut rows: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let [mut at, end] = [start, end.min(self.total)].map(|at| at as usize);
        if self.counts[0] == self.total && at < end {
            return rows((at..end, 0..1, 0));
        }
        let [width, height, _] = self.counts.map(|count| count as usize);
        while at < end {
            let (x, y, z) = (at % width, at / width % height, at / width / height);
            let length = (width - x).min(end - at);
            let count = if length < width { 1 } else { ((end - at) / width).min(height - y) };
            let strip = if self.in_tiles { STRIP } else { length };
            for left in (x..x + length).step_by(strip) {
                rows((left..left + strip.min(x + length - left), y..y + count, z))?;
            }
            at += length * count;
        }
        Ok(())
    }

    /// The same for a chunk, which gives up once any chunk has `failed`.
    #[inline]
    fn chunk(&self, start: u64, end: u64, failed: &AtomicBool, mut rows: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let (mut at, end) = (start, end.min(self.total));
        while at < end && !failed.load(Ordering::Relaxed) {
            let count = if end - at > PATIENCE { self.rounded(PATIENCE, self.lanes).min(end - at) } else { end - at };
            self.rows(at, at + count, &mut rows).inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
            at += count;
        }
        Ok(())
    }

    /// Whether so many bytes from each iteration would not stay in the cache.
    #[inline]
    pub fn outgrows_cache(&self, bytes: u64) -> bool {
        self.total.saturating_mul(bytes) > CACHE
    }

    /// Runs every row.
    ///
    /// # Safety
    /// Rows may run at once on other threads, although `row` holds raw pointers.
    #[inline]
    pub unsafe fn run(self, row: &dyn Fn((Rows, ())) -> Result<()>) -> Result<()> {
        if self.total == 0 {
            return Ok(());
        } else if self.is_small() {
            return self.rows(0, self.total, |run| row((run, ())));
        }
        // Equal shares matter more than whole blocks.
        let (threads, row, failed) = (self.threads() as u64, Racy(row), AtomicBool::new(false));
        let share = self.rounded(self.total.div_ceil(threads), self.lanes.min(16));
        let size = self.rounded(share.div_ceil(self.chunks().div_ceil(threads)), self.lanes);
        let per_share = share.div_ceil(size);
        run_chunks((self.total.div_ceil(share) * per_share) as usize, self.is_brief(), &|k| {
            let (base, offset) = (k as u64 / per_share * share, k as u64 % per_share * size);
            let [start, end] = [offset, offset.saturating_add(size).min(share)].map(|at| base.saturating_add(at));
            self.chunk(start, end, &failed, |run| row.get()((run, ())))
        })
    }

    /// Runs every row, each chunk folding into its own copy of `identity`, and passes the copies to `merge` in order.
    /// The chunks depend on the loop's sizes alone, so a float sum has the same bits on every run.
    ///
    /// # Safety
    /// As [`run`](Self::run).
    #[inline]
    pub unsafe fn reduce<T: Copy + Send + Sync>(
        self,
        identity: T,
        row: &dyn Fn((Rows, T)) -> Result<T>,
        merge: impl FnMut(T),
    ) -> Result<()> {
        if self.total == 0 {
            return Ok(());
        }
        let size = if self.is_small() {
            self.total
        } else {
            self.rounded(self.total.div_ceil(self.chunks().next_power_of_two()), self.lanes)
        };
        let (row, failed) = (Racy(row), AtomicBool::new(false));
        let fold = |k| {
            let (mut partial, start) = (identity, k * size);
            self.chunk(start, u64::saturating_add(start, size), &failed, |run| {
                row.get()((run, partial)).map(|folded| partial = folded)
            })
            .map(|()| partial)
        };
        if self.is_small() {
            return fold(0).map(merge);
        }
        let partials: Vec<_> = (0..self.total.div_ceil(size)).map(|_| CachePadded::new(Mutex::new(identity))).collect();
        run_chunks(partials.len(), self.is_brief(), &|k| fold(k as u64).map(|partial| *partials[k].lock() = partial))?;
        partials.into_iter().map(|partial| partial.into_inner().into_inner()).for_each(merge);
        Ok(())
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

/// An array of generated code, which no vector access should straddle two cache lines of.
#[repr(align(64))]
pub struct Aligned<T>(pub T);
