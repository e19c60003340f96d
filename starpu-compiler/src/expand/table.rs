//! The `Codelet` values that the runtime is given, and the entry points that call the user's own functions.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::codelet::Codelet;
use super::params::{self, Data, Param};
use super::{Images, Toolkit, quiet};
use crate::back::join;
use crate::compile::Variant;
use crate::error::{Error, Result};
use crate::front::hir::{Bound, Ty};
use crate::front::items::{generics, hash};
use crate::front::witness::describe;
use crate::limits::GENERICS;

/// Every choice of types for these bounds, with the last varying fastest.
pub fn choices(bounds: &[Bound]) -> Vec<Vec<Ty>> {
    bounds.iter().fold(vec![Vec::new()], |so_far, bound| {
        so_far
            .iter()
            .flat_map(|choice| bound.types().into_iter().map(move |ty| choice.iter().cloned().chain([ty]).collect()))
            .collect()
    })
}

/// A codelet, compiled with one choice of its tuned constants.
pub struct Tuning<'l> {
    pub label: String,
    /// For each choice of types.
    pub variants: Vec<Variant>,
    pub callees: Vec<&'l syn::Path>,
}

pub struct Table<'c>(&'c Codelet);

impl<'c> Table<'c> {
    pub fn new(codelet: &'c Codelet) -> Self {
        Self(codelet)
    }

    pub fn generic_params(&self) -> TokenStream {
        let params = &self.0.function.sig.generics.params;
        quote!(#params)
    }

    pub fn turbofish(&self) -> TokenStream {
        let names = self.0.function.sig.generics.params.iter().filter_map(|param| match param {
            syn::GenericParam::Type(syn::TypeParam { ident, .. })
            | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
            syn::GenericParam::Lifetime(_) => None,
        });
        quote!(::<#(#names),*>)
    }

    /// The function's own `where` clause, and what a task needs of its type parameters.
    pub fn bounds(&self) -> TokenStream {
        let generics = &self.0.function.sig.generics;
        let (own, params) = (
            generics.where_clause.iter().flat_map(|clause| &clause.predicates),
            generics.type_params().map(|param| &param.ident),
        );
        quote!(#(#own,)* #(#params: ::core::marker::Send + ::core::marker::Sync + 'static,)*)
    }

    /// Turbofishes for each choice of types, if the type parameters allow a list of them.
    fn instances(&self) -> Option<Vec<TokenStream>> {
        let bounds: Vec<_> =
            generics(&self.0.function.sig.generics).ok()?.into_iter().map(|(_, bound)| bound).collect();
        let spell = |choice: Vec<Ty>| {
            format!("::<{}>", join(choice.iter().filter_map(|ty| describe(ty, &[])))).parse().expect("types")
        };
        (bounds.len() <= GENERICS).then(|| choices(&bounds).into_iter().map(spell).collect())
    }

    /// `__params`, and the entry points that call Rust of the user's: `__cpu` and `__device`.
    fn entry_points(&self, with_cpu: bool) -> TokenStream {
        let Codelet { function, options, params } = self.0;
        let (generics, bounds, turbofish, (packed, pattern)) =
            (self.generic_params(), self.bounds(), self.turbofish(), params::pack(params));
        let [values, views, on, device, callee] =
            ["values", "views", "on", "device", "callee"].map(|name| syn::Ident::new(name, Span::mixed_site()));
        let arguments = |data: &dyn Fn(&Data) -> TokenStream| {
            params
                .iter()
                .map(|Param { name, data: own, .. }| own.as_ref().map_or(quote!(#name), data))
                .collect::<Vec<_>>()
        };
        let head = quote!(#values: *mut ::core::primitive::u8, mut #views: &[::starpu::__private::View]);
        let name = &function.sig.ident;

        let on_host = arguments(&|Data { kind, writable, .. }| match writable {
            true => quote!(unsafe { <#kind as ::starpu::KindMut>::exclusive(&mut #views) }),
            false => quote!(unsafe { <#kind as ::starpu::Kind>::shared(&mut #views) }),
        });
        let (path, types) = (
            options.versions[0].as_ref().map_or(quote!(#name #turbofish), |path| quote!(#path)),
            params.iter().map(|param| &param.ty),
        );
        // The pointer's type keeps a version from asking for more than the task lends it, or from being `unsafe`.
        let cpu = with_cpu.then(|| {
            quote! {
                unsafe fn __cpu<#generics>(#head) -> ::starpu::Result<()> where #bounds {
                    let #callee: fn(#(#types),*) -> _ = #path;
                    let #pattern = unsafe { #values.cast::<#packed>().read() };
                    ::starpu::Outcome::into_result(#callee(#(#on_host),*))
                }
            }
        });

        let on_device =
            arguments(&|Data { kind, .. }| quote!(::starpu::native::DeviceData::<#kind>::take(&mut #views)));
        let versions = [(1, quote!(on_cuda)), (2, quote!(on_opencl))].into_iter().filter_map(|(target, method)| {
            let path = options.versions[target].as_ref()?;
            Some(quote!(#on.#method(|#device| unsafe { let #callee = #path; let #pattern = *#values.cast::<#packed>(); #callee(#device, #(#on_device),*) })?))
        });
        let device = self.has_device_versions().then(|| quote! {
            unsafe fn __device<#generics>(#head, #on: &mut ::starpu::__private::Launcher<'_>) -> ::starpu::Result<bool> where #bounds {
                ::core::result::Result::Ok(#(#versions)||*)
            }
        });
        let shapes = arguments(&|Data { kind, .. }| quote!(::starpu::__private::shape_of::<#kind>(&mut #views)));
        let cost = options.cost.as_ref().map(|path| {
            quote! {
                unsafe fn __cost<#generics>(#head) -> ::starpu::__private::Estimate where #bounds {
                    let #pattern = *unsafe { &*#values.cast::<#packed>() };
                    ::starpu::__private::Estimate::of(#path(#(#shapes),*))
                }
            }
        });
        let described = params::describe(params, options);
        quote!(const fn __params<#generics>() -> &'static [::starpu::__private::Param] where #bounds { #described } #cpu #device #cost)
    }

    fn has_device_versions(&self) -> bool {
        self.0.options.versions[1..].iter().any(Option::is_some)
    }

    fn implement(
        &self,
        entry_points: &TokenStream,
        select: &TokenStream,
        variants: Option<TokenStream>,
    ) -> TokenStream {
        let (name, quiet, generics, bounds) =
            (&self.0.function.sig.ident, quiet(), self.generic_params(), self.bounds());
        let variants = variants
            .map(|variants| quote!(#[doc(hidden)] pub const __VARIANTS: &'static [::starpu::Codelet] = &[#variants];));
        quote! {
            #quiet impl #name {
                /// The compiled codelet, which has the generated sources and the compiler's report.
                #[inline]
                pub const fn codelet<#generics>() -> &'static ::starpu::Codelet where #bounds { #select }
                #variants
                #entry_points
            }
        }
    }

    /// `generated` is the fingerprint of the generated code, which has what the function itself only calls.
    fn model(&self, name: &str, turbofish: &TokenStream, generated: &TokenStream) -> TokenStream {
        let Codelet { function, options, .. } = self.0;
        let (name, written) =
            (options.model.as_deref().unwrap_or(name), hash((quote!(#function).to_string(), turbofish.to_string())));
        quote!(::starpu::__private::Model { name: #name, fingerprint: #written ^ #generated })
    }

    /// The table of a codelet whose body is called as it is.
    pub fn plain(&self) -> TokenStream {
        let (name, targets) = (self.0.function.sig.ident.unraw().to_string(), self.0.options.targets);
        let codelet = |turbofish: &TokenStream| {
            let cpu = if targets[0] {
                quote!(::core::option::Option::Some(Self::__cpu #turbofish))
            } else {
                quote!(::core::option::Option::None)
            };
            let device = match self.has_device_versions() {
                true => quote!(::core::option::Option::Some(const { &::starpu::__private::DeviceCode {
                    targets: [#(#targets),*],
                    run: |values, views, on| unsafe { Self::__device #turbofish(values, views, on)?.then_some(()).ok_or_else(::starpu::native::decline) },
                    needs: ::starpu::__private::Needs::NONE,
                    always_ends: true,
                } })),
                false => quote!(::core::option::Option::None),
            };
            let estimate =
                if self.0.options.cost.is_some() { quote!(Some(Self::__cost #turbofish)) } else { quote!(None) };
            let model = self.model(&name, turbofish, &quote!(0));
            quote!(::starpu::Codelet { name: #name, model: #model, params: Self::__params #turbofish(), cpu: #cpu, compiled: false, estimate: ::core::option::Option::#estimate, device: #device, program: ::core::option::Option::None })
        };
        let (own, variants) = (
            codelet(&self.turbofish()),
            self.instances().map(|all| all.iter().map(codelet).map(|one| quote!(#one,)).collect()),
        );
        self.implement(&self.entry_points(targets[0]), &quote!(const { &#own }), variants)
    }

    pub fn compiled(&self, tunings: &[Tuning<'_>], toolkit: Toolkit<'_>) -> Result<TokenStream> {
        let Codelet { function, options, .. } = self.0;
        let (name, targets, quiet) = (function.sig.ident.unraw().to_string(), options.targets, quiet());
        let (mut modules, mut links, mut table) = (TokenStream::new(), TokenStream::new(), TokenStream::new());
        for (t, Tuning { variants, callees, .. }) in tunings.iter().enumerate() {
            let (outer, inner) =
                (format_ident!("__starpu_code{t}"), (0..variants.len()).map(|k| format_ident!("variant{k}")));
            let code = variants.iter().map(|variant| self.module(variant, toolkit)).collect::<Result<Vec<_>>>()?;
            modules.extend(quote!(mod #outer { pub enum Link {} #(pub mod #inner { #code })* }));
            links.extend((!callees.is_empty()).then(|| quote!(impl #outer::Link { pub const CALLEES: &'static [&'static [::starpu::Codelet]] = &[#(#callees::__VARIANTS),*]; })));
        }
        let some = |is_some: bool, value: TokenStream| match is_some {
            true => quote!(::core::option::Option::Some(#value)),
            false => quote!(::core::option::Option::None),
        };
        let device_code = |run: TokenStream, needs: &TokenStream, ends: &[TokenStream]| quote!(::starpu::__private::DeviceCode { targets: [#(#targets),*], run: #run, needs: #needs::NEEDS, always_ends: #(#ends::ALWAYS_ENDS)&&* });
        for (k, turbofish) in self.instances().expect("the type parameters were checked").iter().enumerate() {
            let all: Vec<TokenStream> =
                (0..tunings.len()).map(|t| format!("__starpu_code{t}::variant{k}").parse().expect("a path")).collect();
            let first = &all[0];
            let [mut estimate, mut cpu, mut run, mut compiled] =
                [quote!(estimate), quote!(cpu), quote!(device), quote!(COMPILED)].map(|item| quote!(#first::#item));
            if tunings.len() > 1 {
                let (list, tuned) = (format_ident!("__STARPU_TUNINGS{k}"), quote!(::starpu::__private::Tuning));
                let each = all.iter().zip(tunings).map(|(module, Tuning { label, .. })| {
                    let cpu = some(targets[0] && options.versions[0].is_none(), quote!(#module::cpu));
                    let device = device_code(quote!(#module::device), module, std::slice::from_ref(module));
                    let device = some(options.has_devices(), device);
                    quote!(#tuned { label: #label, program: &#module::PROGRAM, estimate: #module::estimate, cpu: #cpu, device: #device })
                });
                modules.extend(quote!(static #list: &[#tuned] = &[#(#each),*];));
                estimate = quote!(|values, views| unsafe { #tuned::estimate_all(#list, values, views) });
                cpu = quote!(|values, views| unsafe { #tuned::run_on_cpu(#list, values, views) });
                run = quote!((|values, views, on: &mut ::starpu::__private::Launcher<'_>| unsafe { on.tuned(#list, values, views) }));
                compiled = quote!(false);
            }
            if options.versions[0].is_some() {
                cpu = quote!(Self::__cpu #turbofish);
            }
            if self.has_device_versions() {
                run = quote!(|values, views, on| unsafe { if Self::__device #turbofish(values, views, on)? { ::core::result::Result::Ok(()) } else { #run(values, views, on) } });
            }
            if options.cost.is_some() {
                estimate = quote!(Self::__cost #turbofish);
            }
            let (device, model) = (
                device_code(run, first, &all),
                self.model(&tunings[0].variants[k].name, turbofish, &quote!(#first::FINGERPRINT)),
            );
            let (cpu, device) = (some(targets[0], cpu), some(options.has_devices(), quote!(&#device)));
            table.extend(quote!(::starpu::Codelet { name: #name, model: #model, params: Self::__params #turbofish(), cpu: #cpu, compiled: #compiled,
                estimate: ::core::option::Option::Some(#estimate), device: #device, program: ::core::option::Option::Some(&#first::PROGRAM) },));
        }
        let bounds = generics(&function.sig.generics)?;
        let index = function.sig.generics.type_params().zip(bounds).fold(
            quote!(0),
            |index, (syn::TypeParam { ident, .. }, (_, bound))| {
                let count = bound.types().len();
                quote!((#index) * #count + <#ident as ::starpu::Scalar>::KIND as ::core::primitive::usize)
            },
        );
        let implementation = self.implement(
            &self.entry_points(options.versions[0].is_some()),
            &quote!(&Self::__VARIANTS[#index]),
            Some(table),
        );
        Ok(quote!(#quiet const _: () = { #modules #links #implementation };))
    }

    /// The generated code of one variant.
    fn module(&self, variant: &Variant, toolkit: Toolkit<'_>) -> Result<TokenStream> {
        let Variant { name, sources, host, kernels, stamp, sites, report, needs, always_ends, calls, .. } = variant;
        let (options, span) = (&self.0.options, self.0.function.sig.ident.span());
        let of_callees = |template: &str| {
            calls
                .iter()
                .map(|(callee, variant)| template.replace('@', &format!("super::Link::CALLEES[{callee}][{variant}]")))
                .collect::<String>()
        };
        let mut code = format!("use ::starpu::__private::*;\n{}{host}", sources[0]);
        code +=
            &format!("pub const COMPILED: bool = {}{};", options.versions[0].is_none(), of_callees(" && @.compiled"));
        if options.has_devices() {
            code += &format!("pub const NEEDS: Needs = {needs}{};", of_callees(".and(@.device.unwrap().needs)"));
            code += &format!(
                "pub const ALWAYS_ENDS: bool = {always_ends}{};",
                of_callees(" && @.device.unwrap().always_ends")
            );
        }
        let code: TokenStream = code.parse().expect("the printer writes Rust");
        let refused = |log| {
            Error::new(
                span,
                format_args!("NVRTC could not compile this codelet: {log}"),
                "check STARPU_CUDA_ARCH; otherwise this is a fault in starpu",
            )
        };
        let Images { ptx, cubin } = if options.targets[1] && !kernels.is_empty() {
            toolkit(&sources[1], options.fast_math).map_err(refused)?
        } else {
            Images::default()
        };
        // Moving a codelet within its file changes nothing that it does.
        let lines =
            sources.iter().chain([host]).flat_map(|source| source.lines()).filter(|line| !line.starts_with("#line"));
        let fingerprint = hash(lines.collect::<Vec<_>>());
        let c_string = |text: &str| Literal::c_string(&std::ffi::CString::new(text).expect("a name has no NUL"));
        let kernels = kernels
            .iter()
            .map(|(name, fallible)| (c_string(name), fallible))
            .map(|(name, fallible)| quote!(Kernel { name: #name, fallible: #fallible }));
        let (ptx, cubin, stamp, fast_math, count) =
            (Literal::byte_string(&ptx), Literal::byte_string(&cubin), c_string(stamp), options.fast_math, sites.len());
        Ok(quote! {
            #code
            pub const FINGERPRINT: u64 = #fingerprint;
            static SITES: [&str; #count] = [#(#sites),*];
            pub static PROGRAM: Program = Program { name: #name, fingerprint: FINGERPRINT, sources: [#(#sources),*], ptx: #ptx, cubin: #cubin, kernels: &[#(#kernels),*],
                stamp: #stamp, sites: &SITES, fast_math: #fast_math, report: #report, fallbacks: ::core::sync::atomic::AtomicU64::new(0) };
        })
    }
}
