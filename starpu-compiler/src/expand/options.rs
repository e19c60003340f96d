//! The options of `#[codelet(..)]`.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::Parser;

use super::tune::{self, Choice};
use crate::error::{Error, Result};
use crate::ir::Op;

pub const TARGETS: [&str; 4] = ["cpu", "cuda", "opencl", "fpga"];

pub enum Mode {
    Write,
    Scratch,
    Commute,
    /// With the word that names it.
    Reduce(&'static str, Op),
}

#[derive(Default)]
pub struct Options {
    pub targets: [bool; 4],
    pub modes: Vec<(syn::Ident, Mode)>,
    pub on_host: Vec<syn::Ident>,
    pub fast_math: bool,
    /// Whether CPU loops run in vector lanes, if the user has decided that.
    pub vectorize: Option<bool>,
    /// The name of its stored timings.
    pub model: Option<String>,
    /// The user's own count of its operations.
    pub cost: Option<syn::Path>,
    /// Whether the direct call runs the CPU's hand-written version too.
    pub direct: bool,
    /// Without `tune`, there is one, which is empty.
    pub tunings: Vec<Choice>,
    /// The hand-written version for each target.
    pub versions: [Option<syn::Path>; 4],
}

fn refuse(tokens: &impl quote::ToTokens, problem: &str, help: &str) -> syn::Error {
    Error::at(tokens, problem, help).messages
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self { targets: [true, true, true, false], tunings: vec![Choice::new()], ..Self::default() };
        syn::meta::parser(|option| options.read(&option)).parse2(tokens.clone())?;
        if let Some((path, target)) = options
            .versions
            .iter()
            .zip(0..)
            .find_map(|(path, target)| Some((path.as_ref().filter(|_| !options.targets[target])?, target)))
        {
            return Err(Error::at(
                path,
                format_args!("this version is for `{}`, which `target` leaves out", TARGETS[target]),
                "add it to `target`",
            ));
        }
        if options.direct && options.versions[0].is_none() {
            return Err(Error::at(&tokens, "`direct` needs a hand-written CPU version", "add `cpu = path`"));
        }
        // A target whose feature is off is dropped.
        for (target, is_on) in (1..).zip([cfg!(feature = "cuda"), cfg!(feature = "opencl"), cfg!(feature = "opencl")]) {
            options.targets[target] &= is_on;
            options.versions[target].take_if(|_| !is_on);
        }
        Ok(options)
    }

    fn read(&mut self, option: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<()> {
        match &*crate::front::items::last_name(&option.path) {
            "target" => {
                let list: syn::LitStr = option.value()?.parse()?;
                self.targets = [false; 4];
                for name in list.value().split(',').map(str::trim) {
                    let unknown = || {
                        refuse(
                            &list,
                            &format!("`{name}` is not a target"),
                            "list some of `cpu`, `cuda`, `opencl` and `fpga`, with commas",
                        )
                    };
                    self.targets[TARGETS.iter().position(|known| *known == name).ok_or_else(unknown)?] = true;
                }
            }
            "fast_math" => self.fast_math = true,
            "direct" => self.direct = true,
            "vectorize" => self.vectorize = Some(option.value()?.parse::<syn::LitBool>()?.value),
            "model" => self.model = Some(option.value()?.parse::<syn::LitStr>()?.value()),
            "cost" => self.cost = Some(option.value()?.parse()?),
            "tune" => {
                let constants;
                syn::parenthesized!(constants in option.input);
                for constant in constants.parse_terminated(<syn::Expr as syn::parse::Parse>::parse, syn::Token![,])? {
                    self.tunings = tune::extend(&self.tunings, &constant).map_err(|error| error.messages)?;
                }
            }
            name @ ("cpu" | "cuda" | "opencl") => {
                self.versions[TARGETS.iter().position(|known| *known == name).expect("these are targets")] =
                    Some(option.value()?.parse()?);
            }
            name @ ("write" | "scratch" | "commute" | "reduce" | "on_host") => {
                option.parse_nested_meta(|argument| self.read_argument(name, &argument))?
            }
            _ => {
                let help = "the options are `target`, `write`, `scratch`, `commute`, `reduce`, `on_host`, `tune`, `fast_math`, `vectorize`, `model`, `cost`, `cpu`, `cuda`, `opencl` and `direct`";
                return Err(refuse(&option.path, "this is not an option of `#[codelet]`", help));
            }
        }
        Ok(())
    }

    fn read_argument(&mut self, option: &str, argument: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<()> {
        let name = argument.path.require_ident()?.clone();
        let mode = match option {
            "on_host" => {
                self.on_host.push(name);
                return Ok(());
            }
            "write" => Mode::Write,
            "scratch" => Mode::Scratch,
            "commute" => Mode::Commute,
            _ => {
                let word: syn::Ident = argument.value()?.parse()?;
                let known = [("sum", Op::Add), ("product", Op::Mul), ("min", Op::Min), ("max", Op::Max)]
                    .into_iter()
                    .find(|known| word == known.0);
                let (word, op) = known
                    .ok_or_else(|| refuse(&word, "this is not a reduction", "use `sum`, `product`, `min` or `max`"))?;
                Mode::Reduce(word, op)
            }
        };
        if self.mode(&name.unraw().to_string()).is_some() {
            return Err(refuse(
                &name,
                &format!("`{name}` has a mode already"),
                "give it one of `write`, `scratch`, `commute` and `reduce`",
            ));
        }
        self.modes.push((name, mode));
        Ok(())
    }

    pub fn mode(&self, param: &str) -> Option<&Mode> {
        self.modes.iter().find(|(name, _)| name.unraw() == param).map(|(_, mode)| mode)
    }

    pub fn has_devices(&self) -> bool {
        self.targets[1..].contains(&true)
    }
}
