//! Cutting work into parts, and sharing those among the idle workers.

use std::ops::Range;
use std::sync::Mutex;

use starpu_core::for_each_chunk;

/// `0..total` in balanced pieces, which start at multiples of a unit.
#[derive(Clone, Copy)]
pub struct Cuts {
    pub total: usize,
    unit: usize,
    /// How far before 0 the multiples are counted from.
    shift: usize,
    /// The units in a piece, and how many pieces have one more.
    size: usize,
    longer: usize,
    next: usize,
    count: usize,
}

impl Cuts {
    #[inline]
    pub fn into(count: usize, total: usize, unit: usize) -> Self {
        let units = total.div_ceil(unit);
        let (size, longer) = if count > 1 { (units / count, units % count) } else { (units, 0) };
        Self { total, unit, shift: 0, size, longer, next: 0, count }
    }

    /// The fewest pieces of at most `most`, or of one unit.
    #[inline]
    pub fn at_most(total: usize, most: usize, unit: usize) -> Self {
        let count = if total <= most { 1 } else { total.div_ceil(unit).div_ceil((most / unit).max(1)) };
        Self::into(count, total, unit)
    }

    /// Cuts `0..shift + total`, and leaves out the first `shift`, which is less than a unit.
    #[inline]
    pub fn shifted(shift: usize, total: usize, cut: impl FnOnce(usize) -> Self) -> Self {
        Self { total, shift, ..cut(shift + total) }
    }

    /// A piece. It is empty past the last.
    #[inline]
    pub fn get(&self, index: usize) -> Range<usize> {
        let edge = |index: usize| {
            ((index * self.size + index.min(self.longer)) * self.unit).saturating_sub(self.shift).min(self.total)
        };
        edge(index)..edge(index + 1)
    }
}

impl Iterator for Cuts {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        let piece = (self.next < self.count).then(|| self.get(self.next))?;
        self.next += 1;
        Some(piece)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count - self.next, Some(self.count - self.next))
    }
}

impl ExactSizeIterator for Cuts {}

pub fn each_chunk(chunks: usize, each: impl Fn(usize) + Sync) {
    let outcome = for_each_chunk(chunks, |chunk| {
        each(chunk);
        Ok(())
    });
    outcome.unwrap_or_else(|panic| panic!("{panic}"));
}

/// Hands each part to one thread.
pub fn each_part<P>(parts: impl ExactSizeIterator<Item = P> + Send, each: impl Fn(P) + Sync) {
    let (count, parts) = (parts.len(), Mutex::new(parts));
    let next = || parts.lock().expect("no panic under this lock").next();
    each_chunk(count, |_| each(next().expect("the parts were counted")));
}
