//! Private copies of a buffer that a parallel loop accumulates into at scattered places, which spare it atomics.
//!
//! Copying more elements than a thread has iterations would cost more than the loop. So a copy holds the start of a
//! large buffer, where a few busy bins would be, and the rest takes atomics.

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use super::lanes::{Element, Lanes, Mask, Vector, apart};
use super::{Nest, atomic, loops};
use crate::task::View;

/// Updates to one element wait for each other. So a small copy comes in this many banks, which lanes take in turn.
const BANKS: usize = 4;
/// The most bytes in a bank, for all to stay in the first-level cache.
const BANK_BYTES: usize = 4096;

/// The copies of one buffer, for one loop.
pub struct Copies<T> {
    whole: View,
    /// The elements in a copy.
    length: usize,
    /// The distance between its banks, or 0 if it has one.
    stride: usize,
    identity: T,
    /// One for each thread, which is empty until it is lent. None if one thread runs the whole loop in place.
    copies: Vec<CachePadded<Mutex<Vec<T>>>>,
}

/// What one thread accumulates into.
pub struct Lent<'c, T> {
    _own: Option<MutexGuard<'c, Vec<T>>>,
    whole: *mut T,
    /// The elements that no other thread has, and how many they are.
    start: *mut T,
    length: usize,
    stride: usize,
}

impl<T: Element> Copies<T> {
    /// For the buffer `whole`, where accumulating `identity` changes nothing.
    pub fn new(whole: View, identity: T, nest: &Nest) -> Self {
        let span = if whole.rows == 0 || whole.cols == 0 { 0 } else { (whole.cols - 1) * whole.ld + whole.rows };
        let (threads, share) = (nest.threads(), nest.iterations() as usize / nest.threads());
        let is_banked = !nest.is_small() && span <= (BANK_BYTES / size_of::<T>()).min(share / (4 * BANKS));
        let copies = (0..threads).filter(|_| threads > 1 || is_banked).map(|_| CachePadded::default()).collect();
        Self { whole, length: span.min(share), stride: if is_banked { span } else { 0 }, identity, copies }
    }

    /// A copy, until the result is dropped. A thread gets the same one each time, which its cache still holds.
    #[inline]
    pub fn lend(&self) -> Lent<'_, T> {
        let (whole, length, stride) = (self.whole.data(), self.length, self.stride);
        if self.copies.is_empty() {
            return Lent { _own: None, whole, start: whole, length: usize::MAX, stride };
        }
        let mut own = self.free_copy();
        Lent { start: own.as_mut_ptr(), _own: Some(own), whole, length, stride }
    }

    fn free_copy(&self) -> MutexGuard<'_, Vec<T>> {
        let (before, after) = self.copies.split_at(loops::seat() % self.copies.len());
        let mut own = after.iter().chain(before).find_map(|copy| copy.try_lock()).unwrap_or_else(|| after[0].lock());
        own.resize(self.length + (BANKS - 1) * self.stride, self.identity);
        own
    }

    /// Accumulates each copy into the buffer.
    ///
    /// # Safety
    /// The buffer is valid, and nothing else touches it.
    pub unsafe fn merge(&self, combine: impl Fn(T, T) -> T) {
        let View { rows, cols, ld, .. } = self.whole;
        let merge = |totals: &mut [T], parts: &[T]| {
            totals.iter_mut().zip(parts).for_each(|(total, &part)| *total = combine(*total, part))
        };
        for copy in self.copies.iter().filter(|_| self.length > 0) {
            let mut banks = copy.lock();
            let Some((copy, others)) = banks.split_at_mut_checked(self.length) else { continue };
            others.chunks(self.length).for_each(|bank| merge(copy, bank));
            for first in (0..cols).map(|col| col * ld).take_while(|&first| first < copy.len()) {
                // SAFETY: the caller's contract.
                let column = unsafe { std::slice::from_raw_parts_mut(self.whole.data::<T>().add(first), rows) };
                merge(column, &copy[first..]);
            }
        }
    }
}

impl<T: Element> Lent<'_, T> {
    /// Replaces an element with `change` of it.
    ///
    /// # Safety
    /// The buffer has that element, and during the loop all access to it comes here.
    #[inline(always)]
    pub unsafe fn update(&self, index: usize, change: impl Fn(T) -> T) {
        // SAFETY: the caller's contract.
        unsafe {
            if index < self.length {
                *self.start.add(index) = change(*self.start.add(index));
            } else {
                atomic::update(self.whole.add(index), change);
            }
        }
    }

    /// The same for each live lane, with `change` of the element and the lane.
    ///
    /// # Safety
    /// As [`update`](Self::update).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn update_lanes<L: Lanes, I: Element>(
        &self,
        index: Vector<L, I>,
        live: Mask<L>,
        change: impl Fn(T, usize) -> T,
    ) {
        let Self { start, length, stride, .. } = *self;
        let is_beyond = live & !index.lt(L::splat(length.min(I::GREATEST.to()).to()));
        if is_beyond.any() {
            // SAFETY: the caller's contract.
            let update = move |lane| unsafe { self.update(index.get(lane).to(), |old| change(old, lane)) };
            return apart(move || live.each(update));
        }
        let banks = Vector::<L, usize>::numbers().map(|lane| (lane % BANKS).to());
        (index + banks * L::splat(stride.to())).in_memory(
            #[inline(always)]
            |index| {
                // SAFETY: the caller's contract, and each bank has `length` elements.
                live.each(move |lane| unsafe {
                    let element = start.add(index.get(lane).to());
                    *element = change(*element, lane);
                })
            },
        )
    }
}
