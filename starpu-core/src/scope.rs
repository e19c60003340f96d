//! Lending the program's own memory to tasks.

use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::data::region::Rect;
use crate::data::root::Root;
use crate::data::{Owner, Registered, register};
use crate::{Handle, Kind, Register, Result, Runtime, VariableHandle};

/// Registers borrowed data, for the length of a [`Runtime::scope`]. It also has all the methods of the runtime.
pub struct Scope<'scope, 'env: 'scope> {
    runtime: &'env Runtime,
    lent: Mutex<Vec<Arc<Owner>>>,
    /// Both lifetimes are invariant, as in `std::thread::Scope`.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Runtime {
    /// Runs `body`, in which tasks may use borrowed data in place. However `body` ends, this waits for those tasks
    /// and brings the data home before it returns.
    ///
    /// ```
    /// # use starpu_core::{Mut, Runtime, Task};
    /// let rt = Runtime::new()?;
    /// let mut mine = [3, 1, 2];
    /// rt.scope(|s| {
    ///     let h = s.register(&mut mine[..]);
    ///     rt.submit(Task::closure(Mut(&h), |h| h.sort()))?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(mine, [1, 2, 3]);
    /// # Ok::<(), starpu_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `body`; or the cause, if borrowed data is poisoned; or a deadlock, if a guard from outside the scope
    /// holds up a task on it, which is then cancelled. Also inside a task.
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        crate::task::wait::refuse_inside_task()?;
        let scope = Scope { runtime: self, lent: Mutex::default(), lifetimes: PhantomData };
        let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        let lent = std::mem::take(&mut *scope.lent.lock());
        let parts: Vec<_> = lent.iter().flat_map(|owner| owner.parts.iter().cloned()).collect();
        let returned = self.shared.give_back(&parts);
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        returned.map(|()| value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Lends a `&mut [T]`, a `&mut Matrix<T>`, a `MatrixMut<T>` or a `&mut Csr<T>`, with no copy.
    pub fn register<D: Register<'scope>>(&'scope self, data: D) -> Handle<'scope, D::Kind> {
        self.lend(data.into_parts())
    }

    /// Lends a single value.
    pub fn borrow<T: Send + Sync + 'static>(&'scope self, value: &'scope mut T) -> VariableHandle<'scope, T> {
        // SAFETY: the scope ends every task and guard on the root before `'scope` ends.
        self.lend(Registered::dense(unsafe { Root::borrowed(value, Rect::whole(1, 1), 1) }))
    }

    fn lend<K: Kind + ?Sized>(&self, data: Registered<K>) -> Handle<'scope, K> {
        let handle = register(&self.runtime.shared, data);
        self.lent.lock().push(Arc::clone(&handle.owner));
        handle
    }
}

impl Deref for Scope<'_, '_> {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.runtime
    }
}
