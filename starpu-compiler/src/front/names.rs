//! Finds the paths that an item takes from outside itself, before anything is known about them.

use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};

use super::{macros, types};
use crate::error::{Error, Result};
use crate::prim::Prim;

/// The float constants of `std`, in both precisions.
pub fn float_constant(name: &str) -> Option<(f32, f64)> {
    macro_rules! table {
        ($($constant:ident)*) => {
            match name {
                $(stringify!($constant) => Some((std::f32::consts::$constant, std::f64::consts::$constant)),)*
                _ => None,
            }
        };
    }
    table! {
        PI TAU E SQRT_2 LN_2 LN_10 LOG2_E LOG2_10 LOG10_E LOG10_2 FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI FRAC_1_SQRT_2
        FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8
    }
}

/// Types of `std` that are outside the language, and that no `#[device]` would bring in.
pub(super) fn is_foreign_type(name: &str) -> bool {
    matches!(
        name,
        "Vec"
            | "String"
            | "Box"
            | "Option"
            | "Result"
            | "str"
            | "char"
            | "u128"
            | "i128"
            | "Self"
            | "Some"
            | "None"
            | "Ok"
            | "Err"
    )
}

/// The first `count` segments of a path, without generic arguments.
pub fn prefix(path: &syn::Path, count: usize) -> syn::Path {
    let segments = path.segments.iter().take(count).map(|segment| syn::PathSegment::from(segment.ident.clone()));
    syn::Path { leading_colon: path.leading_colon, segments: segments.collect() }
}

pub fn spelling(path: &syn::Path, count: usize) -> String {
    let names: Vec<_> = path.segments.iter().take(count).map(|segment| segment.ident.unraw().to_string()).collect();
    format!("{}{}", if path.leading_colon.is_some() { "::" } else { "" }, names.join("::"))
}

/// Whether a path in an expression names something of a type, such as `f32::MAX` or `Op::N`.
pub(super) fn is_associated(path: &syn::Path) -> bool {
    let owner = path.segments.len().checked_sub(2).map(|at| path.segments[at].ident.to_string());
    owner.is_some_and(|owner| {
        owner.starts_with(char::is_uppercase) || is_foreign_type(&owner) || Prim::named(&owner).is_some()
    })
}

/// Whether a path is spelt as a variable is.
pub(super) fn is_variable(path: &syn::Path) -> bool {
    path.get_ident().is_some_and(|name| !name.to_string().trim_start_matches('_').starts_with(char::is_uppercase))
}

/// Whether a path leads into `std`, by its first segment.
pub(super) fn is_std(path: &syn::Path) -> bool {
    path.segments.len() > 1
        && ["std", "core", "mem", "cmp", "consts", "array", "f32", "f64"]
            .iter()
            .any(|root| path.segments[0].ident == root)
}

pub(super) fn parallelism(name: &str) -> Option<super::hir::Parallelism> {
    use super::hir::Parallelism::*;
    [
        ("parallel", Loop),
        ("parallel_unchecked", Unchecked),
        ("groups", Groups),
        ("groups_unchecked", UncheckedGroups),
        ("lanes", Lanes),
    ]
    .into_iter()
    .find(|kind| kind.0 == name)
    .map(|kind| kind.1)
}

/// Whether a pattern's lone name is a constant, as a capital letter says.
pub(super) fn is_constant_pattern(pattern: &syn::PatIdent) -> bool {
    pattern.by_ref.is_none()
        && pattern.mutability.is_none()
        && pattern.subpat.is_none()
        && pattern.ident.to_string().starts_with(char::is_uppercase)
}

/// What a first look at an item finds.
#[derive(Default)]
pub struct Survey {
    /// The paths that must be `#[device]` items or codelets.
    pub paths: Vec<syn::Path>,
    pub has_parallel_loop: bool,
    /// The first `cfg` inside it. A macro cannot know whether rustc keeps what that stands on.
    cfg: Option<syn::Attribute>,
    bound: Vec<String>,
    in_match_pattern: bool,
}

impl Survey {
    pub fn of(item: &syn::Item) -> Self {
        let mut survey = Self::default();
        survey.visit_item(item);
        survey
    }

    pub fn refuse_cfg(&self) -> Result<()> {
        let help = "put it on the whole item, or on a `#[device]` constant";
        self.cfg.as_ref().map_or(Ok(()), |cfg| {
            Err(Error::at(cfg, "`cfg` cannot be used inside a codelet or a `#[device]` item", help))
        })
    }

    fn note(&mut self, path: &syn::Path, count: usize) {
        let (name, spelt) = (path.segments[count - 1].ident.unraw().to_string(), spelling(path, count));
        let builtin = Prim::named(&name).is_some()
            || types::family(&name).is_some()
            || is_foreign_type(&name)
            || name == "Complex32"
            || name == "Complex64";
        let known = self.paths.iter().any(|known| spelling(known, usize::MAX) == spelt);
        if !builtin && !known && !is_std(path) && !self.bound.contains(&spelt) {
            self.paths.push(prefix(path, count));
        }
    }

    fn note_value(&mut self, path: &syn::Path) {
        let name = super::items::last_name(path);
        if parallelism(&name).is_some() {
            self.has_parallel_loop |= !self.bound.contains(&name);
        } else {
            self.note(path, path.segments.len() - usize::from(is_associated(path)));
        }
        visit::visit_path(self, path);
    }

    fn note_function(&mut self, function: &syn::Expr) {
        if let syn::Expr::Path(syn::ExprPath { qself: None, path, .. }) = super::exprs::bare(function) {
            self.note_value(path);
        }
    }

    fn scoped(&mut self, work: impl FnOnce(&mut Self)) {
        let bound = self.bound.len();
        work(self);
        self.bound.truncate(bound);
    }
}

impl<'a> Visit<'a> for Survey {
    fn visit_attribute(&mut self, attribute: &'a syn::Attribute) {
        if attribute.path().is_ident("cfg") && self.cfg.is_none() {
            self.cfg = Some(attribute.clone());
        }
    }

    fn visit_generics(&mut self, generics: &'a syn::Generics) {
        self.bound.extend(generics.type_params().map(|param| param.ident.unraw().to_string()));
    }

    fn visit_type_path(&mut self, ty: &'a syn::TypePath) {
        self.note(&ty.path, ty.path.segments.len());
        visit::visit_path(self, &ty.path);
    }

    fn visit_expr_path(&mut self, expr: &'a syn::ExprPath) {
        if expr.qself.is_none() && !is_variable(&expr.path) {
            self.note_value(&expr.path);
        }
    }

    fn visit_expr_call(&mut self, call: &'a syn::ExprCall) {
        self.note_function(&call.func);
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &'a syn::ExprMethodCall) {
        if ["map", "filter", "fold", "for_each", "any", "all"].iter().any(|name| call.method == name) {
            call.args.last().into_iter().for_each(|function| self.note_function(function));
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_struct(&mut self, expr: &'a syn::ExprStruct) {
        self.note_value(&expr.path);
        visit::visit_expr_struct(self, expr);
    }

    fn visit_pat(&mut self, pattern: &'a syn::Pat) {
        match pattern {
            syn::Pat::Ident(name) if self.in_match_pattern && is_constant_pattern(name) => {
                self.note_value(&name.ident.clone().into())
            }
            syn::Pat::Ident(name) => self.bound.push(name.ident.unraw().to_string()),
            syn::Pat::Struct(syn::PatStruct { path, .. }) | syn::Pat::TupleStruct(syn::PatTupleStruct { path, .. }) => {
                self.note_value(path)
            }
            _ => {}
        }
        visit::visit_pat(self, pattern);
    }

    fn visit_item_fn(&mut self, item: &'a syn::ItemFn) {
        self.scoped(|this| {
            // A function that calls itself must not wait for its own definition.
            this.bound.push(item.sig.ident.unraw().to_string());
            visit::visit_item_fn(this, item);
        });
    }

    fn visit_block(&mut self, block: &'a syn::Block) {
        self.scoped(|this| {
            this.bound.extend(block.stmts.iter().filter_map(|stmt| inner_item(stmt).map(|(name, _)| name)));
            visit::visit_block(this, block);
        });
    }

    fn visit_local(&mut self, local: &'a syn::Local) {
        local.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_arm(&mut self, arm: &'a syn::Arm) {
        arm.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        self.scoped(|this| {
            this.in_match_pattern = true;
            this.visit_pat(&arm.pat);
            this.in_match_pattern = false;
            this.visit_expr(&arm.body);
        });
    }

    fn visit_expr_for_loop(&mut self, expr: &'a syn::ExprForLoop) {
        expr.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        self.visit_expr(&expr.expr);
        self.scoped(|this| {
            this.visit_pat(&expr.pat);
            this.visit_block(&expr.body);
        });
    }

    fn visit_expr_closure(&mut self, expr: &'a syn::ExprClosure) {
        self.scoped(|this| visit::visit_expr_closure(this, expr));
    }

    fn visit_macro(&mut self, call: &'a syn::Macro) {
        if let Ok(matches) = macros::matches_as_match(call) {
            return self.visit_expr(&matches);
        }
        for argument in
            call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated).into_iter().flatten()
        {
            match &argument {
                syn::Expr::Assign(named) => self.visit_expr(&named.right),
                syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(format), .. }) => {
                    let captured = macros::split_format(&format.value())
                        .1
                        .into_iter()
                        .filter(|name| name.starts_with(char::is_uppercase));
                    captured.filter_map(|name| syn::parse_str(&name).ok()).for_each(|path| self.note_value(&path));
                }
                other => self.visit_expr(other),
            }
        }
    }
}

/// An inner `fn` or `const`, with its name.
pub(super) fn inner_item(stmt: &syn::Stmt) -> Option<(String, &syn::Item)> {
    let syn::Stmt::Item(item) = stmt else { return None };
    match item {
        syn::Item::Fn(function) => Some((function.sig.ident.unraw().to_string(), item)),
        syn::Item::Const(constant) => Some((constant.ident.unraw().to_string(), item)),
        _ => None,
    }
}
