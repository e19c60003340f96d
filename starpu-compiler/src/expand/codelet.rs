//! `#[codelet]`

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;

use super::link::{self, Linked};
use super::options::{Mode, Options, TARGETS};
use super::params::{self, Param};
use super::table::{Table, Tuning};
use super::tune::{self, Choice};
use super::witness::witness;
use super::{Emitted, Toolkit, quiet, report};
use crate::compile::{Variant, compile};
use crate::error::{Error, Result};
use crate::front::hir::{Family, Function, Item, Key, Library, Ty};
use crate::front::items::{self, Arena, Context};
use crate::front::names::Survey;
use crate::limits::{GENERICS, check_nesting};

/// Functions whose names are also macros of `std`, which the chain would call.
const STD_MACROS: &str =
    " assert cfg column concat dbg env file format include line matches panic print test todo vec write ";

pub(super) struct Codelet {
    pub function: syn::ItemFn,
    pub options: Options,
    pub params: Vec<Param>,
}

impl Codelet {
    fn parse(arguments: &TokenStream, tokens: &TokenStream) -> Result<Self> {
        let function = match syn::parse2(tokens.clone())? {
            syn::Item::Fn(function) => function,
            other => {
                return Err(Error::at(
                    &other,
                    "`#[codelet]` goes on a `fn`",
                    "for a constant or a type, use `#[device]`",
                ));
            }
        };
        let options = Options::parse(arguments.clone())?;
        tune::apply(&function, &options.tunings[0])?;
        Ok(Self { params: params::parse(&function.sig, &options)?, function, options })
    }

    /// What its callers know of it.
    fn definition(&self) -> (Key, Library) {
        let signature = &self.function.sig;
        let arena = Arena::new();
        let targets = self.options.targets.map(|target| {
            target && items::generics(&signature.generics).is_ok_and(|generics| generics.len() <= GENERICS)
        });
        let known_as = Item::Codelet { signature: Context::new(&arena).loose_signature(signature), targets };
        let key = items::hash((
            signature.ident.span().file(),
            signature.ident.span().start().line,
            signature.to_token_stream().to_string(),
        ));
        (key, [(key, Rc::new(known_as))].into())
    }

    /// Whether the body may be any Rust, because no target needs it compiled.
    fn may_be_plain(&self, survey: &Survey) -> bool {
        let Options { targets, versions, .. } = &self.options;
        (1..4).all(|target| !targets[target] || versions[target].is_some())
            && (!survey.has_parallel_loop || !targets[0] || versions[0].is_some())
    }
}

/// Expands `#[codelet]`.
pub fn codelet(arguments: &TokenStream, tokens: &TokenStream, toolkit: Toolkit<'_>) -> TokenStream {
    let codelet = match check_nesting(tokens.clone()).and_then(|()| Codelet::parse(arguments, tokens)) {
        Ok(codelet) => codelet,
        Err(error) => return [tokens.clone(), report(error), stand_in(tokens)].into_iter().collect(),
    };
    let (signature, visibility) = (&codelet.function.sig, &codelet.function.vis);
    let survey = Survey::of(&syn::Item::Fn(codelet.function.clone()));
    // Arbitrary Rust may name a type that is also a derive macro, so it is not linked.
    let is_safe_to_link = |path: &syn::Path| {
        let name = items::last_name(path);
        (name.starts_with(char::is_lowercase) || !name.contains(char::is_lowercase))
            && !STD_MACROS.contains(&format!(" {name} "))
    };
    let rest =
        match survey.paths.is_empty() || codelet.may_be_plain(&survey) && !survey.paths.iter().all(is_safe_to_link) {
            true => finish(arguments, tokens, &Linked::default(), toolkit),
            false => link::chain("codelet", &survey.paths, arguments, tokens, true)
                .unwrap_or_else(|error| [report(error), Table::new(&codelet).plain()].into_iter().collect()),
        };
    let published = link::publish(&signature.ident, visibility, Some(codelet.definition()));
    [direct(&codelet).unwrap_or(tokens.clone()), interface(&codelet), published, rest].into_iter().collect()
}

/// With the `direct` option: the function, with a call of the CPU's version for its body.
fn direct(Codelet { function, options, params }: &Codelet) -> Option<TokenStream> {
    let version = options.versions[0].as_ref().filter(|_| options.direct)?;
    let syn::ItemFn { attrs, vis, sig: syn::Signature { ident, generics, .. }, .. } = function;
    let (names, types): (Vec<_>, Vec<_>) = params.iter().map(|param| (&param.name, &param.ty)).unzip();
    let bounds = &generics.where_clause;
    Some(quote! {
        #(#attrs)* #vis fn #ident #generics(#(#names: #types),*) #bounds {
            if let ::core::result::Result::Err(error) = ::starpu::Outcome::into_result(#version(#(#names),*)) {
                ::core::panic!("{error}");
            }
        }
    })
}

/// Keeps `name::task(..)` from adding errors of its own, when the attribute itself is wrong.
fn stand_in(tokens: &TokenStream) -> TokenStream {
    let head = tokens.clone().into_iter().take_while(|token| !matches!(token, proc_macro2::TokenTree::Group(body) if body.delimiter() == proc_macro2::Delimiter::Brace));
    let Ok(function) = syn::parse2::<syn::ItemFn>(quote!(#(#head)* {})) else { return TokenStream::new() };
    if function.sig.receiver().is_some() {
        return TokenStream::new();
    }
    let (name, visibility, quiet) = (&function.sig.ident, &function.vis, quiet());
    let (params, published) = (
        function.sig.inputs.iter().map(|_| quote!(_: impl ::core::marker::Sized)),
        link::publish(name, visibility, None),
    );
    quote!(#quiet #visibility enum #name {} #quiet impl #name { pub fn task<'task>(#(#params),*) -> ::starpu::Task<'task> { loop {} } } #published)
}

/// The type of the function's name, and its `task`.
fn interface(codelet: &Codelet) -> TokenStream {
    let Codelet { function: syn::ItemFn { sig, vis, .. }, options, params } = codelet;
    let (name, quiet, table) = (&sig.ident, quiet(), Table::new(codelet));
    let (generics, bounds, turbofish) = (table.generic_params(), table.bounds(), table.turbofish());
    let declared = params.iter().map(|Param { name, ty, data }| match data {
        Some(params::Data { kind, .. }) => quote!(#name: &'task ::starpu::Handle<'_, #kind>),
        None => quote!(#name: #ty),
    });
    let zeroed = params
        .iter()
        .filter(|param| matches!(options.mode(&param.name.unraw().to_string()), Some(Mode::Write | Mode::Scratch)));
    let zeroed = zeroed.filter_map(|param| Some(&param.data.as_ref()?.element));
    let (handles, (_, values)) =
        (params.iter().filter(|param| param.data.is_some()).map(|param| &param.name), params::pack(params));
    let (about, task) =
        (format!("The codelet of the function `{name}`."), syn::Ident::new("task", proc_macro2::Span::mixed_site()));
    let function = syn::Ident::new("__starpu_function", proc_macro2::Span::mixed_site());
    quote! {
        #[doc = #about]
        #quiet #vis enum #name {}

        #quiet impl #name {
            /// A task that calls the function, with a handle for each data parameter.
            #[inline]
            pub fn task<'task, #generics>(#(#declared),*) -> ::starpu::Task<'task> where #bounds #(#zeroed: ::starpu::Plain,)* {
                unsafe {
                    let mut #task = ::starpu::Task::from_raw(Self::codelet #turbofish(), #values);
                    #(#task.with(#handles);)*
                    #task
                }
            }

            /// Counts as a use of the function, which tasks may be the only ones to make.
            fn #function<#generics>() where #bounds {
                let _ = #name #turbofish;
            }
        }
    }
}

/// Compiles a codelet, once what it uses has been linked.
pub fn finish(arguments: &TokenStream, tokens: &TokenStream, linked: &Linked, toolkit: Toolkit<'_>) -> TokenStream {
    let codelet = Codelet::parse(arguments, tokens).expect("it was parsed before");
    let (table, survey) = (Table::new(&codelet), Survey::of(&syn::Item::Fn(codelet.function.clone())));
    let compiled = survey.refuse_cfg().and_then(|()| {
        let tunings = codelet.options.tunings.iter().map(|choice| tuning(&codelet, choice, tokens, linked));
        let (witnesses, tunings): (TokenStream, Vec<_>) = tunings.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        Ok([witnesses, table.compiled(&tunings, toolkit)?])
    });
    match compiled {
        Ok(parts) => parts.into_iter().collect(),
        Err(_) if linked.is_broken || codelet.may_be_plain(&survey) => table.plain(),
        Err(error) => [report(error), table.plain()].into_iter().collect(),
    }
}

pub fn definition(arguments: &TokenStream, tokens: &TokenStream) -> Result<(Key, Library)> {
    Ok(Codelet::parse(arguments, tokens)?.definition())
}

/// The sources of a codelet's first tuning. One that may be any Rust has none, unless it is in the language.
pub fn emit(
    arguments: &TokenStream,
    tokens: &TokenStream,
    link: impl FnOnce() -> Result<Linked>,
) -> Result<Vec<Emitted>> {
    let codelet = Codelet::parse(arguments, tokens)?;
    let Options { tunings, fast_math, .. } = &codelet.options;
    match link().and_then(|linked| Ok(tuning(&codelet, &tunings[0], tokens, &linked)?.1.variants)) {
        Err(_) if codelet.may_be_plain(&Survey::of(&syn::Item::Fn(codelet.function.clone()))) => Ok(Vec::new()),
        variants => Ok(variants?
            .into_iter()
            .map(|Variant { name, sources, .. }| Emitted { name, sources, fast_math: *fast_math })
            .collect()),
    }
}

/// Compiles the function with one choice of its tuned constants, and gives its witness too.
fn tuning<'l>(
    codelet: &Codelet,
    choice: &Choice,
    tokens: &TokenStream,
    linked: &'l Linked,
) -> Result<(TokenStream, Tuning<'l>)> {
    let (item, arena) = (Box::new(syn::Item::Fn(tune::apply(&codelet.function, choice)?)), Arena::new());
    let mut cx = Context::new(&arena);
    linked.install(&mut cx, &codelet.function.sig.ident, tokens);
    let syn::Item::Fn(source) = &*item else { unreachable!("made above") };
    let function = cx.function(source)?;
    check_signature(codelet, &function, &cx)?;
    let variants = variants(codelet, &function, &cx)?;
    let callees = variants[0].callees.iter().map(|key| callee(codelet, *key, linked)).collect::<Result<_>>()?;
    let Context { witness: observed, library, .. } = cx;
    let witness = witness(item, observed, Some(&function.signature), linked, &library);
    Ok((witness, Tuning { label: tune::label(choice), variants, callees }))
}

fn check_signature(codelet: &Codelet, function: &Function, cx: &Context<'_>) -> Result<()> {
    let signature = &codelet.function.sig;
    if function.signature.result != Ty::UNIT {
        return Err(Error::at(
            &signature.output,
            "a codelet returns nothing",
            "give the result through a `&mut` parameter",
        ));
    } else if function.signature.generics.len() > GENERICS {
        return Err(Error::at(
            &signature.generics,
            format_args!("a codelet has at most {GENERICS} type parameters"),
            "it is built for each choice of them",
        ));
    }
    for (Param { ty: written, data, .. }, ty) in codelet.params.iter().zip(&function.signature.params) {
        let element = match (data, ty) {
            (Some(_), Ty::Of(Family::Ref, target)) if let Ty::Of(Family::Slice, element) = &**target => element,
            (Some(_), Ty::Of(_, element)) => element,
            _ => ty,
        };
        if !cx.has_layout(element) {
            let help = "use numbers, `bool`, `Complex`, arrays that are not empty, or a `#[device]` struct in place of a tuple";
            return Err(Error::at(written, "a codelet cannot take this type, whose layout is not fixed", help));
        } else if data.is_some() && codelet.options.has_devices() && !cx.is_plain_data(element) {
            return Err(Error::at(
                written,
                "data on a device must be valid for any bits, and a `bool` or an enum is not",
                "use `u8` or `u32`, or `target = \"cpu\"`",
            ));
        }
    }
    Ok(())
}

fn variants(codelet: &Codelet, function: &Function, cx: &Context<'_>) -> Result<Vec<Variant>> {
    let params: Vec<_> = codelet
        .params
        .iter()
        .map(|param| (param.name.unraw().to_string(), param.data.as_ref().is_some_and(|data| data.writable)))
        .collect();
    let variant = |generics: Vec<Ty>| {
        let suffix = |ty: &Ty| match ty {
            Ty::Of(_, part) if let Ty::Prim(prim) = **part => format!("_c{}", prim.bits()),
            Ty::Prim(prim) => format!("_{}", prim.name()),
            _ => unreachable!("a type parameter is a `Scalar`"),
        };
        let name = function.signature.name.clone() + &generics.iter().map(suffix).collect::<String>();
        compile(&cx.library, function, &generics, &params, &codelet.options, name)
    };
    super::table::choices(&function.signature.generics).into_iter().map(variant).collect()
}

/// The path of a codelet that this one calls, which must be built for all the same targets.
fn callee<'l>(codelet: &Codelet, key: Key, linked: &'l Linked) -> Result<&'l syn::Path> {
    let found = linked.found.iter().find(|(_, definition)| definition.key == key);
    let (path, definition) = found.expect("a `#[device]` function calls no codelet");
    let Item::Codelet { targets, .. } = &*definition.library[&key] else { unreachable!("only codelets are called") };
    // A hand-written CPU version never falls back on the body.
    match (usize::from(codelet.options.versions[0].is_some())..4)
        .find(|&target| codelet.options.targets[target] && !targets[target])
    {
        _ if !targets.contains(&true) => Err(Error::at(
            path,
            "a codelet can call only those whose type parameters are `Real` or `Scalar`",
            "submit it as a task",
        )),
        Some(target) => Err(Error::at(
            path,
            format_args!("this codelet is not built for `{}`, and its caller is", TARGETS[target]),
            "give both the same `target` list",
        )),
        None => Ok(path),
    }
}
