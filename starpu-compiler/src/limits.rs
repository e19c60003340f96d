//! The stated limits. Past one, the answer is a compile error, and never a stack overflow or a long wait.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::error::{Error, Result};

/// Brackets, operators and branches before a token, in its own statement and in those round it.
pub const NESTING: usize = 256;
/// Expressions within expressions, with `#[device]` calls inlined.
pub const INLINED_DEPTH: usize = 400;
/// Expressions in a codelet, with `#[device]` calls inlined.
pub const INLINED_SIZE: usize = 100_000;
/// Bytes in the arrays that a codelet declares.
pub const ARRAY_BYTES: u64 = 1 << 20;
/// Bytes in the arrays that one iteration of a parallel loop declares.
pub const PRIVATE_BYTES: u64 = 64 << 10;
/// Bytes of shared memory in a work-group.
pub const SHARED_BYTES: u64 = 48 << 10;
/// Threads in a work-group. A longer `lanes` loop takes several turns.
pub const LANES: u64 = 1024;
/// Values in the message of an assertion, as a status slot has room for.
pub const MESSAGE_VALUES: usize = 6;
/// Type parameters of a codelet.
pub const GENERICS: usize = 2;
/// Variants that `tune(..)` builds.
pub const TUNINGS: usize = 32;
/// Items from outside that one item names.
pub const DEPENDENCIES: usize = 100;

/// One bracketed group that is being read.
struct Level {
    tokens: proc_macro2::token_stream::IntoIter,
    /// The depth at which each of its statements or list items starts.
    base: usize,
    depth: usize,
    after_braces: bool,
}

/// Refuses tokens so nested that parsing them could overflow the stack.
pub fn check_nesting(tokens: TokenStream) -> Result<()> {
    let level =
        |tokens: TokenStream, base| Level { tokens: tokens.into_iter(), base, depth: base, after_braces: false };
    let mut open = vec![level(tokens, 0)];
    while let Some(Level { tokens, base, depth, after_braces }) = open.last_mut() {
        let Some(token) = tokens.next() else {
            open.pop();
            continue;
        };
        let word = if let TokenTree::Ident(word) = &token { word.to_string() } else { String::new() };
        let starts_operand =
            matches!(token, TokenTree::Ident(_) | TokenTree::Literal(_)) && word != "else" && word != "as";
        match &token {
            TokenTree::Punct(punct) if matches!(punct.as_char(), ';' | ',' | '#') => *depth = *base,
            _ if *after_braces && starts_operand => *depth = *base + 1,
            TokenTree::Punct(_) | TokenTree::Group(_) => *depth += 1,
            _ => *depth += usize::from(matches!(&*word, "else" | "as" | "return" | "break" | "if" | "match" | "while")),
        }
        if *depth > NESTING {
            let problem = format!("this code nests more than {NESTING} levels deep");
            return Err(Error::new(token.span(), problem, "name some of its parts with `let`"));
        }
        *after_braces = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        if let TokenTree::Group(group) = token {
            let inner = level(group.stream(), *depth);
            open.push(inner);
        }
    }
    Ok(())
}
