//! Compile errors, and the places that they point at.

use proc_macro2::Span;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

/// Why a codelet or a `#[device]` item was refused.
#[derive(Debug)]
pub struct Error {
    pub messages: syn::Error,
    /// The code looks wrong as Rust, so rustc has the better message, and this one is shown only if it has none.
    pub is_rustcs: bool,
}

impl Error {
    pub fn new(span: Span, problem: impl std::fmt::Display, help: impl std::fmt::Display) -> Self {
        syn::Error::new(span, format!("{problem}\nhelp: {help}")).into()
    }

    /// Points at all of `tokens`.
    pub fn at(tokens: &impl quote::ToTokens, problem: impl std::fmt::Display, help: impl std::fmt::Display) -> Self {
        syn::Error::new_spanned(tokens, format!("{problem}\nhelp: {help}")).into()
    }

    pub fn rustcs(span: Span, problem: impl std::fmt::Display) -> Self {
        let help = "spell out the types here; if that is not it, this is a fault in starpu";
        Self { is_rustcs: true, ..Self::new(span, problem, help) }
    }

    pub fn with_note(mut self, span: Span, note: &str) -> Self {
        self.messages.combine(syn::Error::new(span, note));
        self
    }
}

impl From<syn::Error> for Error {
    fn from(messages: syn::Error) -> Self {
        Self { messages, is_rustcs: false }
    }
}

/// A place in an item's source. Only the line survives when the item is used from elsewhere.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Loc {
    pub line: u32,
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Loc {
    pub fn span(self) -> Span {
        self.span.unwrap_or_else(Span::call_site)
    }
}

impl From<Span> for Loc {
    fn from(span: Span) -> Self {
        Self { line: span.start().line as u32, span: Some(span) }
    }
}
