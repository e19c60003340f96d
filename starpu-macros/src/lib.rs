//! The `#[codelet]` and `#[device]` attributes of the `starpu` crate, which documents them.

mod toolkit;

use proc_macro::TokenStream;

/// Makes a plain function a task that runs on every core and on devices.
///
/// The function stays as written. `name::task(..)` makes a task of it, and `name::codelet()` gives the generated
/// code.
///
/// | Option | Meaning |
/// |---|---|
/// | `target = "cpu,cuda,opencl,fpga"` | where it can run; the default is the first three |
/// | `write(y)` | the old contents are not needed, and what is not written reads as zero |
/// | `scratch(tmp)` | the task gets a zeroed buffer of its own, in the shape of the handle |
/// | `commute(c)` | tasks that update `c` exclude each other, in any order |
/// | `reduce(total = sum)` | tasks accumulate into private copies: `sum`, `product`, `min` or `max` |
/// | `on_host(a)` | devices stream `a` from host memory |
/// | `fast_math` | allows fused and reordered arithmetic |
/// | `vectorize = true` | CPU loops run in vector lanes whatever the compiler expects of that. `false` forbids it |
/// | `tune(TILE = [16, 32])` | builds a variant for each value of a `const` in the body, and keeps the fastest |
/// | `cpu = path`, `cuda = path`, `opencl = path` | a hand-written version |
/// | `direct` | the direct call runs the hand-written CPU version too |
/// | `model = "name"`, `cost = path` | the name of its stored timings, and its own count of a task's operations |
///
/// ```
/// use starpu::prelude::*;
///
/// #[codelet]
/// fn double(x: &mut [u32]) {
///     for i in parallel(0..x.len()) {
///         x[i] *= 2;
///     }
/// }
/// # fn main() -> starpu::Result<()> {
/// let rt = Runtime::new()?;
/// let x = rt.register(vec![1, 2]);
/// rt.submit(double::task(&x))?;
/// assert_eq!(*x.read()?, [2, 4]);
/// # Ok(())
/// # }
/// ```
#[proc_macro_attribute]
pub fn codelet(arguments: TokenStream, item: TokenStream) -> TokenStream {
    starpu_compiler::codelet(&arguments.into(), &item.into(), &toolkit::compile).into()
}

/// Makes a `fn`, `const`, `struct` or `enum` usable in codelets, wherever an ordinary `use` brings it.
///
/// ```
/// use starpu::prelude::*;
///
/// #[device]
/// fn square(x: f32) -> f32 {
///     x * x
/// }
///
/// #[codelet]
/// fn squares(x: &mut [f32]) {
///     for i in parallel(0..x.len()) {
///         x[i] = square(x[i]);
///     }
/// }
/// # fn main() {
/// let mut x = [3.0];
/// squares(&mut x);
/// assert_eq!(x, [9.0]);
/// # }
/// ```
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    starpu_compiler::device(&arguments.into(), &item.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn link(input: TokenStream) -> TokenStream {
    starpu_compiler::link(input.into(), &toolkit::compile).into()
}
