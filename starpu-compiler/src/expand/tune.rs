//! `tune(TILE = [16, 32])`: a copy of the function for each value of its constants.

use quote::ToTokens;

use crate::back::join;
use crate::error::{Error, Result};
use crate::limits::TUNINGS;

/// A value for each tuned constant.
pub type Choice = Vec<(syn::Ident, syn::Expr)>;

/// Combines the choices so far with those of `NAME = [..]`, or of `(A, B) = [(..), ..]`.
pub fn extend(choices: &[Choice], option: &syn::Expr) -> Result<Vec<Choice>> {
    let malformed = || {
        let help = "write `tune(TILE = [16, 32])`, or `tune((ROWS, COLS) = [(4, 8), (8, 8)])`";
        Error::at(option, "this does not list the values of a constant", help)
    };
    let members = |list: &syn::Expr| match list {
        syn::Expr::Tuple(tuple) => tuple.elems.iter().cloned().collect(),
        one => vec![one.clone()],
    };
    let syn::Expr::Assign(syn::ExprAssign { left, right, .. }) = option else { return Err(malformed()) };
    let syn::Expr::Array(values) = &**right else { return Err(malformed()) };
    let names = members(left).into_iter().map(|name| syn::parse2(name.into_token_stream()).map_err(|_| malformed()));
    let names: Vec<syn::Ident> = names.collect::<Result<_>>()?;
    if values.elems.is_empty() || values.elems.iter().any(|value| members(value).len() != names.len()) {
        return Err(malformed());
    } else if choices.len() * values.elems.len() > TUNINGS {
        let problem = format_args!("a codelet has at most {TUNINGS} tuned variants");
        return Err(Error::at(option, problem, "list the combinations that matter, as tuples"));
    }
    let with =
        |choice: &Choice, value| choice.iter().cloned().chain(names.iter().cloned().zip(members(value))).collect();
    Ok(choices.iter().flat_map(|choice| values.elems.iter().map(|value| with(choice, value))).collect())
}

pub fn apply(function: &syn::ItemFn, choice: &Choice) -> Result<syn::ItemFn> {
    let mut function = function.clone();
    for (name, value) in choice {
        let constant = function.block.stmts.iter_mut().find_map(|stmt| match stmt {
            syn::Stmt::Item(syn::Item::Const(constant)) if constant.ident == *name => Some(constant),
            _ => None,
        });
        let missing = || Error::at(name, format_args!("the body has no `const {name}`"), "declare it at the top");
        *constant.ok_or_else(missing)?.expr = value.clone();
    }
    Ok(function)
}

pub fn label(choice: &Choice) -> String {
    join(choice.iter().map(|(name, value)| format!("{name} = {}", value.to_token_stream())))
}
