//! The macros of the language: assertions, panics and `matches!`.

use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;

use super::hir::*;
use super::infer::Infer;
use super::items::last_name;
use crate::error::{Error, Loc, Result};
use crate::limits::MESSAGE_VALUES;

/// The `match` that a `matches!` stands for.
pub(super) fn matches_as_match(call: &syn::Macro) -> syn::Result<syn::Expr> {
    if !call.path.is_ident("matches") {
        return Err(syn::Error::new(proc_macro2::Span::call_site(), "another macro"));
    }
    let split = |input: syn::parse::ParseStream<'_>| {
        let (subject, _) = (input.parse::<syn::Expr>()?, input.parse::<syn::Token![,]>()?);
        let mut pattern: Vec<_> = input.parse::<proc_macro2::TokenStream>()?.into_iter().collect();
        pattern.pop_if(|last| matches!(last, proc_macro2::TokenTree::Punct(comma) if comma.as_char() == ','));
        syn::parse2(quote!(match (#subject) { #(#pattern)* => true, _ => false }))
    };
    split.parse2(call.tokens.clone())
}

/// The pieces of text in a format string, and the name or number in each placeholder between them.
pub(super) fn split_format(format: &str) -> (Vec<String>, Vec<String>) {
    let (mut pieces, mut names, mut piece) = (Vec::new(), Vec::new(), String::new());
    let mut letters = format.chars().peekable();
    while let Some(letter) = letters.next() {
        if matches!(letter, '{' | '}') && letters.next_if_eq(&letter).is_none() {
            let placeholder: String = letters.by_ref().take_while(|&letter| letter != '}').collect();
            names.push(placeholder.split(':').next().unwrap_or_default().trim().to_owned());
            pieces.push(std::mem::take(&mut piece));
        } else {
            piece.push(letter);
        }
    }
    pieces.push(piece);
    (pieces, names)
}

/// The message of a failure, as it is built.
struct Message(Vec<String>, Vec<Expr>);

impl Message {
    fn text(&mut self, text: &str) {
        self.0.last_mut().expect("never empty").push_str(text);
    }
}

fn source_text(expr: &syn::Expr) -> String {
    let spaced = expr.to_token_stream().to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    [(" . ", "."), (" ()", "()"), (" [", "[")].into_iter().fold(spaced, |text, (from, to)| text.replace(from, to))
}

impl<'s> Infer<'_, 's> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Result<Expr> {
        let (name, loc) = (last_name(&call.path), Loc::from(call.bang_token.span));
        let help = match name.strip_prefix("debug_").unwrap_or(&name) {
            "matches" => return self.unobserved(|this| this.expr(this.cx.arena.alloc(matches_as_match(call)?))),
            "assert" | "assert_eq" | "assert_ne" | "panic" | "unreachable" | "unimplemented" | "todo" => "",
            "vec" => "use a fixed array, or pass a `scratch(..)` buffer",
            "print" | "println" | "eprint" | "eprintln" | "dbg" => {
                "print from a closure task, or show values in an `assert!` message"
            }
            _ => "a codelet has the assertion and panic macros, and `matches!`; use a `#[device]` function",
        };
        if !help.is_empty() {
            return Err(Error::at(&call.path, format_args!("`{name}!` is not part of the codelet language"), help));
        }
        let arguments = call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated)?;
        let arguments: &'s [syn::Expr] = self.cx.arena.alloc_extend(arguments);
        let checked =
            self.unobserved(|this| this.assertion(name.strip_prefix("debug_").unwrap_or(&name), arguments, loc))?;
        // The oracle is a release build. The assertion was read all the same, since it may decide a type.
        Ok(if name.starts_with("debug_") { self.unit(loc) } else { checked })
    }

    fn assertion(&mut self, name: &str, arguments: &'s [syn::Expr], loc: Loc) -> Result<Expr> {
        let (mut steps, mut message) = (Vec::new(), Message(vec![String::new()], Vec::new()));
        let (condition, rest) = match (name, arguments) {
            ("assert", [condition, rest @ ..]) => {
                message.text(&format!("assertion failed: {}", source_text(condition)));
                (self.expr_as(condition, &Ty::BOOL)?, rest)
            }
            ("assert_eq" | "assert_ne", [left, right, rest @ ..]) => {
                let (op, sign) = if name == "assert_eq" { (Binary::Eq, "==") } else { (Binary::Ne, "!=") };
                let [a, b] = [self.hold(left, &mut steps)?, self.hold(right, &mut steps)?];
                let (first, second) = (self.held(a, loc), self.held(b, loc));
                let condition = self.operation(op, first, second, loc.span())?;
                message.text(&format!("assertion failed: {} {sign} {}", source_text(left), source_text(right)));
                for (text, local) in [(" (left: ", a), (", right: ", b)] {
                    message.text(text);
                    let value = self.held(local, loc);
                    self.show_value(&mut message, value)?;
                }
                message.text(")");
                (condition, rest)
            }
            ("assert" | "assert_eq" | "assert_ne", _) => {
                return Err(Error::rustcs(loc.span(), "this assertion has too few arguments"));
            }
            (_, rest) => {
                message.text(if name == "panic" { "panicked" } else { name });
                (self.node(Kind::Int(0), Ty::BOOL, loc), rest)
            }
        };
        self.format(&mut message, rest)?;
        let ty = if name.starts_with("assert") { Ty::UNIT } else { Ty::Never };
        steps.push(self.node(Kind::Assert { condition, pieces: message.0, values: message.1 }, ty.clone(), loc));
        Ok(self.node(Kind::Block(steps), ty, loc))
    }

    /// Evaluates an operand once, into a local with no name.
    fn hold(&mut self, source: &'s syn::Expr, steps: &mut Vec<Expr>) -> Result<LocalId> {
        let value = self.expr(source).map(|value| self.deref_all(value))?;
        let (local, loc) = (self.declare(String::new(), false, Ty::Var(value.1)), value.2);
        steps.push(self.node(Kind::Let(Pat::Bind { local, by_ref: false, also: None }, Some(value)), Ty::UNIT, loc));
        Ok(local)
    }

    fn held(&mut self, local: LocalId, loc: Loc) -> Expr {
        self.node(Kind::Local(local), Ty::Var(self.locals[local].ty), loc)
    }

    fn show_value(&mut self, message: &mut Message, value: Expr) -> Result<()> {
        if message.1.len() == MESSAGE_VALUES {
            return Err(Error::new(
                value.2.span(),
                format_args!("a message shows at most {MESSAGE_VALUES} values"),
                "leave some out",
            ));
        }
        message.1.push(self.deref_all(value));
        message.0.push(String::new());
        Ok(())
    }

    fn format(&mut self, message: &mut Message, arguments: &'s [syn::Expr]) -> Result<()> {
        let Some((format, arguments)) = arguments.split_first() else { return Ok(()) };
        let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(format), .. }) = super::exprs::bare(format) else {
            return Err(Error::at(
                format,
                "a message must be a string literal",
                "write it in quotes, with `{}` for each value",
            ));
        };
        let ((pieces, names), mut next) = (split_format(&format.value()), 0..);
        message.text(": ");
        for (piece, name) in pieces.iter().zip(names) {
            let named = arguments.iter().find_map(|argument| match argument {
                syn::Expr::Assign(named) if named.left.to_token_stream().to_string() == name => Some(&*named.right),
                _ => None,
            });
            let source = match (named, if name.is_empty() { next.next() } else { name.parse().ok() }) {
                (Some(named), _) => named,
                (None, Some(at)) => match arguments.get(at) {
                    Some(syn::Expr::Assign(named)) => &named.right,
                    other => other.ok_or_else(|| Error::rustcs(format.span(), "this message has too few arguments"))?,
                },
                (None, None) => self.cx.arena.alloc(syn::LitStr::new(&name, format.span()).parse()?),
            };
            message.text(piece);
            let value = self.expr(source)?;
            self.show_value(message, value)?;
        }
        message.text(pieces.last().expect("never empty"));
        Ok(())
    }
}
