//! Types as they are written.

use super::hir::*;
use super::infer::{Class, Infer};
use super::items::last_name;
use super::names;
use crate::error::{Error, Result};
use crate::prim::Prim;

pub fn family(name: &str) -> Option<Family> {
    Some(match name {
        "MatrixRef" | "MatrixMut" => Family::Matrix,
        "CsrRef" => Family::Csr,
        "Complex" => Family::Complex,
        "Range" => Family::Range,
        "RangeInclusive" => Family::RangeInclusive,
        _ => return None,
    })
}

pub fn is_static(reference: &syn::TypeReference) -> bool {
    reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static")
}

/// The type arguments of a path segment.
pub fn type_arguments(segment: &syn::PathSegment) -> Vec<&syn::Type> {
    match &segment.arguments {
        syn::PathArguments::AngleBracketed(list) => types_in(list),
        _ => Vec::new(),
    }
}

pub(super) fn types_in(list: &syn::AngleBracketedGenericArguments) -> Vec<&syn::Type> {
    list.args.iter().filter_map(|arg| if let syn::GenericArgument::Type(ty) = arg { Some(ty) } else { None }).collect()
}

impl<'s> Infer<'_, 's> {
    pub(super) fn parse_type(&mut self, ty: &'s syn::Type) -> Result<Ty> {
        self.known_type(ty).or_else(|error| if self.loose { Ok(Ty::Var(0)) } else { Err(error) })
    }

    fn known_type(&mut self, ty: &'s syn::Type) -> Result<Ty> {
        Ok(match ty {
            // A task takes this by value.
            syn::Type::Reference(reference) if self.loose && is_static(reference) => Ty::Var(0),
            syn::Type::Paren(syn::TypeParen { elem, .. }) | syn::Type::Group(syn::TypeGroup { elem, .. }) => {
                self.parse_type(elem)?
            }
            syn::Type::Infer(_) => self.fresh(Class::Any),
            syn::Type::Reference(reference) => self.parse_type(&reference.elem)?.reference(),
            syn::Type::Slice(slice) => Ty::of(Family::Slice, self.parse_type(&slice.elem)?),
            syn::Type::Array(array) => Ty::Array(Box::new(self.parse_type(&array.elem)?), self.length(&array.len)?),
            syn::Type::Tuple(tuple) => {
                Ty::Tuple(tuple.elems.iter().map(|item| self.parse_type(item)).collect::<Result<_>>()?)
            }
            syn::Type::Path(path) if path.qself.is_none() => self.named_type(&path.path, path.path.segments.len())?,
            _ => return Err(unknown_type(ty)),
        })
    }

    pub(super) fn length(&mut self, length: &'s syn::Expr) -> Result<u64> {
        self.cx.evaluate(length, Prim::Usize).map(|length| length as u64)
    }

    /// The type that the first `count` segments of a path name.
    pub(super) fn named_type(&mut self, path: &'s syn::Path, count: usize) -> Result<Ty> {
        let segment = &path.segments[count - 1];
        let name = syn::ext::IdentExt::unraw(&segment.ident).to_string();
        if let Some(ty) = self.type_names.get(&name).filter(|_| count == 1) {
            return Ok(ty.clone());
        } else if let Some(prim) = Prim::named(&name) {
            return Ok(Ty::Prim(prim));
        } else if let Some(real) =
            [("Complex32", Prim::F32), ("Complex64", Prim::F64)].iter().find(|alias| alias.0 == name)
        {
            return Ok(Ty::of(Family::Complex, Ty::Prim(real.1)));
        } else if let Some(family) = family(&name) {
            let inner = match type_arguments(segment)[..] {
                [inner] => self.parse_type(inner)?,
                _ => self.fresh(Class::Any),
            };
            if family == Family::Complex
                && !matches!(inner, Ty::Prim(Prim::F32 | Prim::F64) | Ty::Param(_) | Ty::Var(_))
            {
                return Err(Error::at(
                    segment,
                    "only complex numbers of floats are supported",
                    "use `Complex<f32>` or `Complex<f64>`",
                ));
            }
            return Ok(Ty::of(family, inner));
        } else if names::is_foreign_type(&name) {
            return Err(unknown_type(segment));
        }
        match self.outer_item(path, count)? {
            (key, Item::Struct { .. } | Item::Enum { .. }) => Ok(Ty::Named(key)),
            _ => Err(Error::rustcs(segment.ident.span(), format_args!("`{}` is not a type", last_name(path)))),
        }
    }
}

fn unknown_type(tokens: &impl quote::ToTokens) -> Error {
    let help = "use numbers of up to 64 bits, `bool`, `Complex`, tuples, fixed arrays, slices, matrix views or `#[device]` types";
    Error::at(tokens, "this type is not part of the codelet language", help)
}
