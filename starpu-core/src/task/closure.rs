//! Closures as CPU tasks.

use std::fmt::Display;
use std::marker::PhantomData;

use super::{Codelet, Mode, Param, Task, View};
use crate::{Error, ErrorKind, Handle, Kind, KindMut, Result};

/// Marks a handle that a closure writes.
pub struct Mut<'a, K: ?Sized>(pub &'a Handle<'a, K>);

/// The data of a closure task: `&handle` to read, `Mut(&handle)` to write, or a tuple of up to eight of those.
///
/// # Safety
/// `MODES` lists what `add` adds, and `views` takes exactly those, writing only what is not `Read`.
pub unsafe trait Arguments<'a> {
    /// What the closure receives.
    type Views<'v>;
    #[doc(hidden)]
    const MODES: Modes;
    #[doc(hidden)]
    unsafe fn add(self, task: &mut Task<'a>);
    #[doc(hidden)]
    unsafe fn views<'v>(views: &mut &[View]) -> Self::Views<'v>;
}

/// A list of parameters that constants can join.
pub struct Modes([Param; 32], usize);

impl Modes {
    const fn of(mode: Mode, count: usize) -> Self {
        Self([Param { name: "", mode, on_host: false }; 32], count)
    }

    const fn then(mut self, more: Self) -> Self {
        let mut k = 0;
        while k < more.1 {
            self.0[self.1] = more.0[k];
            (self.1, k) = (self.1 + 1, k + 1);
        }
        self
    }
}

// SAFETY: it adds the kind's parts, and only reads them.
unsafe impl<'a, K: Kind + ?Sized> Arguments<'a> for &'a Handle<'_, K> {
    type Views<'v> = K::Ref<'v>;
    const MODES: Modes = Modes::of(Mode::Read, K::PARTS);

    unsafe fn add(self, task: &mut Task<'a>) {
        // SAFETY: the caller made the task for `MODES`.
        unsafe { task.with(self) }
    }

    unsafe fn views<'v>(views: &mut &[View]) -> K::Ref<'v> {
        // SAFETY: the caller passes the running task's views.
        unsafe { K::shared(views) }
    }
}

// SAFETY: it adds one part, for writing.
unsafe impl<'a, K: KindMut + ?Sized> Arguments<'a> for Mut<'a, K> {
    type Views<'v> = K::Mut<'v>;
    const MODES: Modes = Modes::of(Mode::ReadWrite, 1);

    unsafe fn add(self, task: &mut Task<'a>) {
        // SAFETY: the caller made the task for `MODES`.
        unsafe { task.with(self.0) }
    }

    unsafe fn views<'v>(views: &mut &[View]) -> K::Mut<'v> {
        // SAFETY: the caller passes the running task's views.
        unsafe { K::exclusive(views) }
    }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt)*))*) => {$(
        // SAFETY: each item goes through the members in the same order.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        unsafe impl<'a, $($ty: Arguments<'a>),*> Arguments<'a> for ($($ty,)*) {
            type Views<'v> = ($($ty::Views<'v>,)*);
            const MODES: Modes = Modes::of(Mode::Read, 0)$(.then($ty::MODES))*;

            unsafe fn add(self, task: &mut Task<'a>) {
                // SAFETY: the caller's contract.
                unsafe { $(self.$index.add(task);)* }
            }

            unsafe fn views<'v>(views: &mut &[View]) -> Self::Views<'v> {
                // SAFETY: the caller's contract.
                unsafe { ($($ty::views(views),)*) }
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}

/// What arbitrary Rust in a task may return: `()`, or a `Result<(), E>` whose error fails the task.
#[diagnostic::on_unimplemented(
    message = "a task returns `()` or `Result<(), E>`, not `{Self}`",
    note = "give results through a `&mut` argument"
)]
pub trait Outcome {
    #[doc(hidden)]
    fn into_result(self) -> Result<()>;
}

impl Outcome for () {
    #[inline]
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl<E: Display> Outcome for Result<(), E> {
    #[inline]
    fn into_result(self) -> Result<()> {
        self.map_err(|error| Error::new(ErrorKind::Task, error))
    }
}

struct Closure<'a, A, F, R>(PhantomData<(&'a (), A, F, R)>);

impl<'a, A: Arguments<'a>, F: FnOnce(A::Views<'_>) -> R, R: Outcome> Closure<'a, A, F, R> {
    const MODES: &'static Modes = &A::MODES;
    const CODELET: Codelet = Codelet::plain("closure", Self::MODES.0.split_at(Self::MODES.1).0, |body, mut views| {
        // SAFETY: `Task::closure` stored an `F`, and added the arguments of `A`.
        let (body, views) = unsafe { (body.cast::<F>().read(), A::views(&mut views)) };
        body(views).into_result()
    });
}

impl<'a> Task<'a> {
    /// A CPU task that runs arbitrary Rust, for glue code.
    ///
    /// ```
    /// # use starpu_core::{Mut, Runtime, Task};
    /// let rt = Runtime::new()?;
    /// let (x, total) = (rt.register(vec![1, 2, 3]), rt.variable(0));
    /// rt.submit(Task::closure((&x, Mut(&total)), |(x, total)| *total = x.iter().sum()))?;
    /// assert_eq!(*total.read()?, 6);
    /// # Ok::<(), starpu_core::Error>(())
    /// ```
    #[inline]
    pub fn closure<A, F, R>(data: A, body: F) -> Self
    where
        A: Arguments<'a>,
        F: FnOnce(A::Views<'_>) -> R + Send + 'static,
        R: Outcome,
    {
        // SAFETY: the codelet is made for these types.
        unsafe {
            let mut task = Self::from_raw(const { &Closure::<A, F, R>::CODELET }, body);
            data.add(&mut task);
            task
        }
    }
}
