//! Private copies of a buffer that a parallel loop accumulates into at scattered places, which spare it atomics.
//!
//! Copying more elements than a thread has iterations would cost more than the loop. So a copy holds the start of a
//! large buffer, where a few busy bins would be, and the rest takes atomics.

use parking_lot::Mutex;

use super::lanes::{Element, Lanes, Mask, Vector, apart};
use super::{Nest, atomic};
use crate::task::View;

/// The copies of one buffer, for one loop.
pub struct Copies<T> {
    whole: View,
    /// The elements in a copy, or `None` if one thread runs the whole loop in place.
    length: Option<usize>,
    identity: T,
    idle: Mutex<Vec<Vec<T>>>,
}

/// What one thread accumulates into.
pub struct Lent<'c, T> {
    copies: &'c Copies<T>,
    own: Vec<T>,
    /// The elements that no other thread has, and how many they are.
    start: *mut T,
    length: usize,
}

impl<T: Element> Copies<T> {
    /// For the buffer `whole`, where accumulating `identity` changes nothing.
    pub fn new(whole: View, identity: T, nest: &Nest) -> Self {
        let span = if whole.rows == 0 || whole.cols == 0 { 0 } else { (whole.cols - 1) * whole.ld + whole.rows };
        let length = (nest.threads() > 1).then(|| span.min(nest.iterations() as usize / nest.threads()));
        Self { whole, length, identity, idle: Mutex::default() }
    }

    /// A copy, until the result is dropped.
    #[inline]
    pub fn lend(&self) -> Lent<'_, T> {
        let Some(length) = self.length else {
            return Lent { copies: self, own: Vec::new(), start: self.whole.data(), length: usize::MAX };
        };
        let idle = self.idle.lock().pop();
        let mut own = idle.unwrap_or_else(|| vec![self.identity; length]);
        Lent { copies: self, start: own.as_mut_ptr(), own, length }
    }

    /// Accumulates each copy into the buffer.
    ///
    /// # Safety
    /// The buffer is valid, and nothing else touches it.
    pub unsafe fn merge(&self, combine: impl Fn(T, T) -> T) {
        let View { rows, cols, ld, .. } = self.whole;
        for copy in self.idle.lock().drain(..) {
            for first in (0..cols).map(|col| col * ld).take_while(|&first| first < copy.len()) {
                // SAFETY: the caller's contract.
                let column = unsafe { std::slice::from_raw_parts_mut(self.whole.data::<T>().add(first), rows) };
                column.iter_mut().zip(&copy[first..]).for_each(|(total, &part)| *total = combine(*total, part));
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
                atomic::update(self.copies.whole.data::<T>().add(index), change);
            }
        }
    }

    /// The same for each live lane, with `change` of the element and the lane.
    ///
    /// # Safety
    /// As [`update`](Self::update).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn update_lanes<L: Lanes>(
        &self,
        index: Vector<L, usize>,
        live: Mask<L>,
        change: impl Fn(T, usize) -> T,
    ) {
        let (start, is_beyond) = (self.start, live & !index.lt(L::splat(self.length)));
        let index = index.in_memory();
        // SAFETY: the caller's contract.
        unsafe {
            if is_beyond.any() {
                apart(move || live.each(|lane| self.update(index.get(lane), |old| change(old, lane))));
            } else {
                live.each(move |lane| *start.add(index.get(lane)) = change(*start.add(index.get(lane)), lane));
            }
        }
    }
}

impl<T> Drop for Lent<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if !self.own.is_empty() {
            self.copies.idle.lock().push(std::mem::take(&mut self.own));
        }
    }
}
