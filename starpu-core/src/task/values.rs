//! A task's by-value arguments, with their types erased.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// One argument, padded to a multiple of 8 bytes, so that compiled code can find each at a known offset.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Slot<T>(pub T);

/// An argument, then the rest: another `Pack` or `()`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pack<T, Rest>(pub Slot<T>, pub Rest);

type Storage = [MaybeUninit<u64>; 4];

/// Any `Send` value. A small one needs no allocation.
pub(crate) struct Values {
    storage: Storage,
    class: &'static Class,
}

struct Class {
    boxed: bool,
    drop: Option<unsafe fn(*mut Storage)>,
    /// The class once the value has been moved out.
    spent: Option<&'static Class>,
}

struct ClassOf<T>(PhantomData<T>);

impl<T> ClassOf<T> {
    const CLASS: Class = if size_of::<T>() > size_of::<Storage>() || align_of::<T>() > align_of::<Storage>() {
        let spent = const { &Class { boxed: true, drop: Some(drop_as::<Box<MaybeUninit<T>>>), spent: None } };
        Class { boxed: true, drop: Some(drop_as::<Box<T>>), spent: Some(spent) }
    } else {
        let spent = Some(&Class { boxed: false, drop: None, spent: None });
        Class { boxed: false, drop: if std::mem::needs_drop::<T>() { Some(drop_as::<T>) } else { None }, spent }
    };
}

/// # Safety
/// `storage` holds a `T`, which is not used again.
unsafe fn drop_as<T>(storage: *mut Storage) {
    // SAFETY: the caller's contract.
    unsafe { storage.cast::<T>().drop_in_place() }
}

impl Values {
    #[inline]
    pub fn new<T: Send + 'static>(value: T) -> Self {
        let class = const { &ClassOf::<T>::CLASS };
        let mut storage = [MaybeUninit::uninit(); 4];
        // SAFETY: what is written fits the storage in size and alignment.
        unsafe {
            if class.boxed {
                storage.as_mut_ptr().cast::<Box<T>>().write(Box::new(value));
            } else {
                storage.as_mut_ptr().cast::<T>().write(value);
            }
        }
        Self { storage, class }
    }

    /// The address of the value.
    #[inline]
    pub fn address(&mut self) -> *mut u8 {
        let storage = self.storage.as_mut_ptr();
        // SAFETY: a `Box` of a sized type is a pointer.
        if self.class.boxed { unsafe { storage.cast::<*mut u8>().read() } } else { storage.cast() }
    }

    /// The address of the value, which the caller now has to drop.
    #[inline]
    pub fn take(&mut self) -> *mut u8 {
        if self.needs_drop() {
            self.class = self.class.spent.expect("a task runs once");
        }
        self.address()
    }

    #[inline]
    pub fn needs_drop(&self) -> bool {
        self.class.drop.is_some()
    }
}

impl Default for Values {
    #[inline]
    fn default() -> Self {
        Self::new(())
    }
}

impl Drop for Values {
    #[inline]
    fn drop(&mut self) {
        if let Some(drop) = self.class.drop {
            // SAFETY: `new` stored the value that this class drops.
            unsafe { drop(&mut self.storage) }
        }
    }
}
