//! Private copies of a buffer that a parallel loop accumulates into at scattered places, which spare it atomics.

use parking_lot::Mutex;

use super::{Nest, atomic};
use crate::task::View;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// One thread runs the whole loop.
    InPlace,
    Copied,
    /// Copies would cost more than the loop.
    Atomic,
}

/// The copies of one buffer, for one loop.
pub struct Copies<T> {
    whole: View,
    /// The elements from the first to the last.
    span: usize,
    identity: T,
    method: Method,
    idle: Mutex<Vec<Vec<T>>>,
}

/// What one thread accumulates into.
pub struct Lent<'c, T> {
    copies: &'c Copies<T>,
    own: Vec<T>,
    start: *mut T,
    is_shared: bool,
}

impl<T: Copy> Copies<T> {
    /// For the buffer `whole`, where accumulating `identity` changes nothing.
    pub fn new(whole: View, identity: T, nest: &Nest) -> Self {
        let span = if whole.rows == 0 || whole.cols == 0 { 0 } else { (whole.cols - 1) * whole.ld + whole.rows };
        let method = match nest.threads() {
            1 => Method::InPlace,
            threads if (span as u64).saturating_mul(threads as u64) <= nest.iterations() => Method::Copied,
            _ => Method::Atomic,
        };
        Self { whole, span, identity, method, idle: Mutex::default() }
    }

    /// A buffer of the same shape, until the result is dropped.
    #[inline]
    pub fn lend(&self) -> Lent<'_, T> {
        let mut lent =
            Lent { copies: self, own: Vec::new(), start: self.whole.data(), is_shared: self.method == Method::Atomic };
        if self.method == Method::Copied {
            let idle = self.idle.lock().pop();
            lent.own = idle.unwrap_or_else(|| vec![self.identity; self.span]);
            lent.start = lent.own.as_mut_ptr();
        }
        lent
    }

    /// Accumulates each copy into the buffer.
    ///
    /// # Safety
    /// The buffer is valid, and nothing else touches it.
    pub unsafe fn merge(&self, combine: impl Fn(T, T) -> T) {
        let View { rows, cols, ld, .. } = self.whole;
        for copy in self.idle.lock().drain(..) {
            for first in (0..cols).map(|col| col * ld) {
                // SAFETY: the caller's contract.
                let column = unsafe { std::slice::from_raw_parts_mut(self.whole.data::<T>().add(first), rows) };
                column.iter_mut().zip(&copy[first..]).for_each(|(total, &part)| *total = combine(*total, part));
            }
        }
    }
}

impl<T: Copy> Lent<'_, T> {
    /// The first element.
    #[inline(always)]
    pub fn start(&self) -> *mut T {
        self.start
    }

    /// Replaces `*at` with `change(*at)`.
    ///
    /// # Safety
    /// As [`atomic::update`], and `at` is an element of this buffer.
    #[inline(always)]
    pub unsafe fn update(&self, at: *mut T, change: impl Fn(T) -> T) {
        // SAFETY: the caller's contract. No other thread has a buffer that is not shared.
        unsafe { if self.is_shared { atomic::update(at, change) } else { *at = change(*at) } }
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
