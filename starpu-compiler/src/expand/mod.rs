//! What the attributes expand to.
//!
//! A macro cannot look up a name, so each `#[device]` item and each codelet also defines a macro of its own name,
//! which `use` imports with it. An attribute first lists the outside names that its item uses, and calls their macros
//! in a chain (`link`). Each adds its definition, and the last step compiles the item with all of them at hand.

mod codelet;
mod device;
mod emit;
mod link;
pub mod options;
mod params;
mod table;
mod tune;
mod witness;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

pub use codelet::codelet;
pub use device::device;
pub use emit::{Emitted, emit};
pub use link::link;

use crate::error::Error;

/// CUDA C as NVRTC compiled it.
#[derive(Default)]
pub struct Images {
    /// Ends in a NUL, unless it is empty.
    pub ptx: Vec<u8>,
    /// May be empty.
    pub cubin: Vec<u8>,
}

/// Compiles CUDA C, with fast math or without. With no NVRTC it gives empty images.
pub type Toolkit<'a> = &'a dyn Fn(&str, bool) -> Result<Images, String>;

/// Generated items raise no lints in the user's crate.
fn quiet() -> TokenStream {
    quote!(#[allow(warnings, unused, unreachable_pub, nonstandard_style, overflowing_literals, arithmetic_overflow, unconditional_panic, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)])
}

fn report(error: Error) -> TokenStream {
    if !error.is_rustcs {
        return error.messages.into_compile_error();
    }
    // Lints run only on code that has no errors, so this speaks only if rustc has nothing to say.
    let (message, span) = (error.messages.to_string(), error.messages.span());
    let call = quote_spanned!(span=> codelet_compiler(););
    quote! {
        const _: () = {
            #[must_use = #message]
            fn codelet_compiler() -> u8 { 0 }
            #[deny(unused_must_use)]
            #[allow(dead_code)]
            fn refuse() { #call }
        };
    }
}
