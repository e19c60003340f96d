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
/// | `cpu = path`, `cuda = path`, `opencl = path` | a hand-written version |
#[proc_macro_attribute]
pub fn codelet(arguments: TokenStream, item: TokenStream) -> TokenStream {
    starpu_compiler::codelet(&arguments.into(), &item.into(), &toolkit::compile).into()
}

/// Makes a `fn`, `const`, `struct` or `enum` usable in codelets, wherever an ordinary `use` brings it.
#[proc_macro_attribute]
pub fn device(arguments: TokenStream, item: TokenStream) -> TokenStream {
    starpu_compiler::device(&arguments.into(), &item.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn link(input: TokenStream) -> TokenStream {
    starpu_compiler::link(input.into(), &toolkit::compile).into()
}
