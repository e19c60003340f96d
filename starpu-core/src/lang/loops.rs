//! Parallel loops, as the direct call runs them: in order, with the first range fastest.

use std::iter::StepBy;
use std::ops::{Range, RangeInclusive};

/// One range of a parallel loop: `a..b`, `a..=b`, or either with `step_by`.
#[diagnostic::on_unimplemented(message = "a parallel loop runs over ranges of integers, not `{Self}`")]
pub trait Axis: Iterator<Item: Copy> + Clone {}

impl<T: Copy> Axis for Range<T> where Self: Iterator<Item = T> {}
impl<T: Copy> Axis for RangeInclusive<T> where Self: Iterator<Item = T> {}
impl<A: Axis> Axis for StepBy<A> {}

/// What a parallel loop runs over: an [`Axis`], or a tuple of two or three.
#[diagnostic::on_unimplemented(message = "a parallel loop runs over a range or a tuple of two or three, not `{Self}`")]
pub trait Space {
    /// The loop variable: an integer or a tuple of them.
    type Point;

    /// Every point, with the first range fastest.
    fn points(self) -> impl Iterator<Item = Self::Point>;
}

impl<A: Axis> Space for A {
    type Point = A::Item;

    fn points(self) -> impl Iterator<Item = Self::Point> {
        self
    }
}

impl<A: Axis, B: Axis> Space for (A, B) {
    type Point = (A::Item, B::Item);

    fn points(self) -> impl Iterator<Item = Self::Point> {
        let (a, b) = self;
        let any = a.clone().next().is_some();
        b.take_while(move |_| any).flat_map(move |j| a.clone().map(move |i| (i, j)))
    }
}

impl<A: Axis, B: Axis, C: Axis> Space for (A, B, C) {
    type Point = (A::Item, B::Item, C::Item);

    fn points(self) -> impl Iterator<Item = Self::Point> {
        let plane = (self.0, self.1);
        let any = plane.clone().points().next().is_some();
        self.2.take_while(move |_| any).flat_map(move |k| plane.clone().points().map(move |(i, j)| (i, j, k)))
    }
}

/// The iterator of a parallel loop.
pub struct Parallel<I>(I);

impl<I: Iterator> Iterator for Parallel<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

/// Marks a `for` loop whose iterations may run at once. The compiler proves that they do not race.
///
/// ```
/// # use starpu_core::parallel;
/// let points: Vec<_> = parallel((0..2, 1..=2)).collect();
/// assert_eq!(points, [(0, 1), (1, 1), (0, 2), (1, 2)]);
/// ```
pub fn parallel<S: Space>(space: S) -> Parallel<impl Iterator<Item = S::Point>> {
    Parallel(space.points())
}

/// [`parallel`] without the race proof, for a scatter through a permutation. Bounds are still checked.
///
/// # Safety
/// No iteration writes an element that another reads or writes, except by accumulating into it.
pub unsafe fn parallel_unchecked<S: Space>(space: S) -> Parallel<impl Iterator<Item = S::Point>> {
    parallel(space)
}

/// Marks a parallel loop over work-groups. Its body holds [`lanes`] loops, and arrays declared in it are shared memory.
pub fn groups<S: Space>(space: S) -> Parallel<impl Iterator<Item = S::Point>> {
    parallel(space)
}

/// [`groups`] without the race proof between groups. That between the lanes of a group is still made.
///
/// # Safety
/// As [`parallel_unchecked`].
pub unsafe fn groups_unchecked<S: Space>(space: S) -> Parallel<impl Iterator<Item = S::Point>> {
    parallel(space)
}

/// Marks a parallel loop over the threads of one of [`groups`]. A barrier follows it.
pub fn lanes<S: Space>(space: S) -> Parallel<impl Iterator<Item = S::Point>> {
    parallel(space)
}
