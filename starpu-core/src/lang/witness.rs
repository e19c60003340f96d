//! Holds the compiler's idea of each type to rustc's.
//!
//! A macro sees no types, so the compiler infers them. It then emits a copy of the body that never runs, in which
//! each binding and literal passes through [`saw`] with the inferred type. That observes rustc's type without
//! steering it, so a disagreement is a compile error.

use std::marker::PhantomData;

use num_complex::Complex;

use super::Parallel;
use crate::{CsrRef, MatrixMut, MatrixRef};

/// A type of the codelet language. `Is` describes it in names that a user cannot shadow.
///
/// # Safety
/// `Is` is true to the layout of `Self`, since compiled code reads values by it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type of the codelet language",
    note = "if it is your own struct or enum, add `#[device]` to it"
)]
pub unsafe trait Ty {
    /// The description.
    type Is: ?Sized;
}

/// Describes the `#[device]` struct or enum whose definition hashes to `KEY`.
pub struct Named<const KEY: u64>;
/// Describes a matrix view.
pub struct Dense<T: ?Sized>(PhantomData<T>);
/// Describes a CSR view.
pub struct Sparse<T: ?Sized>(PhantomData<T>);

macro_rules! describe {
    ($([$($generics:tt)*] $ty:ty => $is:ty;)*) => {$(
        // SAFETY: the description is the type's own structure.
        unsafe impl<$($generics)*> Ty for $ty {
            type Is = $is;
        }
    )*};
    ($($ty:ty)*) => { describe!($([] $ty => $ty;)*); };
}

describe!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);
describe! {
    [T: Ty + ?Sized] &T => T::Is;
    [T: Ty + ?Sized] &mut T => T::Is;
    [T: Ty<Is: Sized>] [T] => [T::Is];
    [T: Ty<Is: Sized>, const N: usize] [T; N] => [T::Is; N];
    [T: Ty<Is: Sized>] Complex<T> => Complex<T::Is>;
    [T: Ty] MatrixRef<'_, T> => Dense<T::Is>;
    [T: Ty] MatrixMut<'_, T> => Dense<T::Is>;
    [T: Ty] CsrRef<'_, T> => Sparse<T::Is>;
}

/// Compiles only if `W` describes `T`.
pub const fn saw<W: ?Sized, T: Ty<Is = W>>(value: T) -> T {
    value
}

/// Compiles only if a loop's `parallel` is ours.
pub fn is_parallel<I>(iterator: Parallel<I>) -> Parallel<I> {
    iterator
}

/// Relates a function to itself alone.
#[diagnostic::on_unimplemented(
    message = "this function shadows a `#[device]` function of the same name",
    label = "a direct call would run this one, and a task the other",
    note = "add `#[device]` to this one too, or rename it"
)]
pub trait SameFunction<F> {}

impl<F> SameFunction<F> for F {}

/// Compiles only if both arguments are the same function.
pub fn same_function<F, G: SameFunction<F>>(_: F, _: G) {}

/// Stands in the chain of linking macros for a name that has none, and adds an empty definition.
#[doc(hidden)]
#[macro_export]
macro_rules! __absent {
    ([($($next:tt)*) $($later:tt)*] $($state:tt)*) => { $($next)*! { [$($later)*] $($state)* "" } };
}
