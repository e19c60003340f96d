//! Types that the runtime may fill with zeros.

use num_complex::Complex;

/// Numbers, `bool`, and arrays and `#[device]` structs of them: what temporaries and `write(..)` arguments hold.
///
/// # Safety
/// All-zero bytes are a valid value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be filled with zeros",
    note = "temporaries, `discard`, `write(..)` and `scratch(..)` take numbers, and arrays and `#[device]` structs of them"
)]
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($ty:ty)*) => {$(
        // SAFETY: zero is a value of each of these.
        unsafe impl Plain for $ty {}
    )*};
}

plain!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);
// SAFETY: it holds nothing but `T`s.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}
// SAFETY: it holds nothing but `T`s.
unsafe impl<T: Plain> Plain for Complex<T> {}
