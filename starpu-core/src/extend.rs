//! For libraries that move a runtime's data themselves, as `starpu-mpi` does: what a task will touch, and data on loan.
//!
//! ```
//! # extern crate starpu_core as starpu;
//! use starpu::extend::{Loan, Use};
//!
//! let rt = starpu::Runtime::new()?;
//! let x = rt.register(vec![0u8; 4]);
//! x.lend(Use::Update, None, |loan| {
//!     let loan: Loan = loan.unwrap();
//!     // SAFETY: the loan is for writing, and holds bytes.
//!     std::thread::spawn(move || unsafe { (*loan.bytes()).fill(7) });
//! })?;
//! assert_eq!(*x.read()?, [7; 4]); // waits until the loan is dropped
//! # Ok::<(), starpu::Error>(())
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::data::coherence::Intent;
use crate::runtime::Shared;
use crate::task::node::{Ready, ReadyList};
use crate::task::{Mode, Param, Reducer, View};
use crate::{Codelet, Error, ErrorKind, Handle, KindMut, Result, Task, TaskId};

/// What is done with data.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// It is only read.
    Read,
    /// It is read and written.
    Update,
    /// Its old contents do not matter. A loan for this also ends any poison.
    Replace,
    /// Only its shape matters.
    Scratch,
    /// It is accumulated into.
    Reduce(Reduction),
}

/// The operation of a `reduce(..)` argument, for its type of element.
#[derive(Clone, Copy)]
pub struct Reduction(&'static Reducer);

impl PartialEq for Reduction {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

/// One data argument of a task.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Argument {
    /// What [`Handle::set_tag`] set, or 0.
    pub tag: u64,
    /// Whether it is all of what was registered.
    pub is_whole: bool,
    /// What the task does with it.
    pub usage: Use,
}

/// Data in host memory. Tasks that conflict with its use wait until this is dropped, on any thread, and so does
/// `wait_all`. Dropping it may call other loans' callbacks.
pub struct Loan {
    shared: Arc<Shared>,
    task: Option<Ready>,
    outcome: Result<()>,
}

type Borrower = (Use, Box<dyn FnOnce(Result<Loan>) + Send>);

const fn loan(params: &'static [Param]) -> Codelet {
    Codelet::plain("loan", params, |_, _| unreachable!("a loan has no worker"))
}
static LOANS: [Codelet; 2] = [
    loan(&[Param { name: "", mode: Mode::Read, on_host: false }]),
    loan(&[Param { name: "", mode: Mode::ReadWrite, on_host: false }]),
];

#[inline]
pub(crate) fn is_loan(codelet: &Codelet) -> bool {
    LOANS.as_ptr_range().contains(&std::ptr::from_ref(codelet))
}

impl Task<'_> {
    /// Its data arguments. A CSR counts as three.
    #[inline]
    pub fn arguments(&self) -> impl Iterator<Item = Argument> {
        self.modes().map(|(part, mode)| Argument {
            tag: part.root.tag.load(Ordering::Relaxed),
            is_whole: part.rect == part.root.whole,
            usage: match mode {
                Mode::Read => Use::Read,
                Mode::ReadWrite | Mode::Commute => Use::Update,
                Mode::Write => Use::Replace,
                Mode::Scratch => Use::Scratch,
                Mode::Reduce(reducer) => Use::Reduce(Reduction(reducer)),
            },
        })
    }
}

impl<K: KindMut + ?Sized> Handle<'_, K> {
    /// Marks the registered data with a number, which [`Task::arguments`] shows for every part of it.
    pub fn set_tag(&self, tag: u64) {
        self.parts[0].root.tag.store(tag, Ordering::Relaxed);
    }

    /// Takes a turn at the data like a task, also `after` another, and calls `borrower` with it then, or with its poison. The call may be
    /// made at once, or on any of the runtime's threads. It should be short, and may not wait.
    ///
    /// # Errors
    /// If the data has gaps between its columns, or the runtime has been dropped.
    pub fn lend(
        &self,
        usage: Use,
        after: Option<TaskId>,
        borrower: impl FnOnce(Result<Loan>) + Send + 'static,
    ) -> Result<TaskId> {
        if self.parts[0].root.host_span(&self.parts[0].rect) != self.parts[0].bytes() {
            return Err(Error::invalid("cannot lend a matrix with gaps between its columns"));
        }
        // SAFETY: the codelet has one parameter and is never run. `Shared::lend` takes the values.
        let task = unsafe {
            let mut task =
                Task::from_raw::<Borrower>(&LOANS[usize::from(usage != Use::Read)], (usage, Box::new(borrower)));
            task.with(self);
            task
        };
        self.owner.shared.submit(after.iter().fold(task, Task::after))
    }
}

impl Shared {
    /// Hands a loan that has become ready to its borrower.
    pub(crate) fn lend(self: &Arc<Self>, mut task: Ready, ready: &mut ReadyList) {
        // SAFETY: `Handle::lend` stored this type, and it is taken once.
        let (usage, borrower) = unsafe { task.split().1.values.take().cast::<Borrower>().read() };
        let (part, serial) = (Arc::clone(&task.header().args[0].part), task.serial());
        let intent = match usage {
            Use::Read => Intent::Read,
            Use::Replace => Intent::Overwrite,
            _ => Intent::Update,
        };
        (intent == Intent::Overwrite).then(|| part.root.clear_poison(&part.rect));
        let loan = match self.check_inputs(&mut task).and_then(|()| part.root.bring_home(&part.rect, intent)) {
            Ok(()) => Ok(Loan { shared: Arc::clone(self), task: Some(task), outcome: Ok(()) }),
            Err(cause) => {
                self.end_elsewhere(task, Err(cause.clone()), ready);
                Err(cause)
            }
        };
        let _inside = crate::task::wait::InsideTask::enter();
        if let Err(panic) = Error::catch(|| {
            borrower(loan);
            Ok(())
        }) {
            self.failures.lock().notice(serial, &panic);
        }
    }
}

impl Loan {
    fn view(&self) -> (View, usize) {
        let part = &self.task.as_ref().expect("only `drop` takes it").header().args[0].part;
        (part.view(), part.bytes())
    }

    /// The data. It may be read while the loan lasts, and unless that is for [`Use::Read`], written with valid elements.
    pub fn bytes(&self) -> *mut [u8] {
        let (view, bytes) = self.view();
        std::ptr::slice_from_raw_parts_mut(view.data(), bytes)
    }

    /// Ends the loan as a failed task ends: what it could write is poisoned.
    pub fn fail(mut self, cause: Error) {
        self.outcome = Err(cause);
    }

    /// Fills the data with what changes nothing in a reduction.
    ///
    /// # Safety
    /// The loan is for writing, and the reduction is for its type of element.
    pub unsafe fn start(&self, Reduction(reducer): Reduction) -> Result<()> {
        let (view, bytes) = self.view();
        // SAFETY: the caller's contract.
        unsafe {
            view.data::<u8>().write_bytes(0, bytes);
            reducer
                .start
                .as_ref()
                .and_then(|start| start.cpu)
                .map_or(Ok(()), |start| start(std::ptr::dangling_mut(), &[view]))
        }
    }

    /// Accumulates a partial result into the data.
    ///
    /// # Safety
    /// As [`start`](Self::start), and `part` is aligned and holds as many elements.
    pub unsafe fn merge(&self, Reduction(reducer): Reduction, part: *const u8) -> Result<()> {
        let (view, _) = self.view();
        let part = View::host(part).at(0, view.rows, view.cols, view.rows, 0);
        // SAFETY: the caller's contract.
        reducer.merge.cpu.map_or(Ok(()), |merge| unsafe { merge(std::ptr::dangling_mut(), &[part, view]) })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (mut ready, task) = (ReadyList::new(), self.task.take().expect("it is dropped once"));
        let abandoned = std::thread::panicking().then(|| Error::new(ErrorKind::Task, "the holder of a loan panicked"));
        self.shared.end_elsewhere(task, abandoned.map_or(self.outcome.clone(), Err), &mut ready);
        self.shared.dispatch(&mut ready);
    }
}
