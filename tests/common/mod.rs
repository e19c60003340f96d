//! Runs a codelet by direct call and as a task on every target that is here, and compares the results.
//!
//! `STARPU_TEST_TARGETS=cpu,cuda` runs just those targets, and fails if one is missing. Unset, a missing target is
//! skipped, with a line that says so.

#![allow(dead_code, unused_macros, unused_imports, reason = "each test binary uses its own part")]

use std::fmt::Debug;
use std::io::Write;
use std::sync::LazyLock;

use starpu::prelude::*;
use starpu::{Kind, Result, Variable};

pub static RT: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Says that something was skipped, past the test harness's capture.
pub fn skip(what: &str, why: impl std::fmt::Display) {
    std::io::stderr().write_all(format!("SKIPPED {what}: {why}\n").as_bytes()).unwrap();
}

static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let required = std::env::var("STARPU_TEST_TARGETS")
        .ok()
        .map(|list| list.split(',').map(|name| name.parse().unwrap()).collect::<Vec<_>>());
    let is_here = |target: &Target| match (*target != Target::Cpu).then(|| RT.devices(*target).err()).flatten() {
        Some(why) if required.is_some() => panic!("{target} is required, but {why}"),
        Some(why) => {
            skip(&format!("every test on {target}"), why);
            false
        }
        None => true,
    };
    required.clone().unwrap_or(Target::ALL.to_vec()).into_iter().filter(is_here).collect()
});

/// The targets under test.
pub fn targets() -> impl Iterator<Item = Target> {
    TARGETS.iter().copied()
}

/// Those of them that are devices.
pub fn devices() -> impl Iterator<Item = Target> {
    targets().filter(|target| *target != Target::Cpu)
}

/// A single value, as an argument.
#[derive(Clone, Debug, PartialEq)]
pub struct One<T>(pub T);

/// What a test passes for a data parameter.
pub trait Data: Clone + Debug {
    type Kind: Kind + ?Sized;
    type Mut<'a>
    where
        Self: 'a;

    fn register(&self, rt: &Runtime) -> Handle<'static, Self::Kind>;
    fn take(handle: Handle<'static, Self::Kind>) -> Result<Self>;
    fn shared(&self) -> <Self::Kind as Kind>::Ref<'_>;
    fn exclusive(&mut self) -> Self::Mut<'_>;
}

macro_rules! data {
    ($($ty:ty: $kind:ty, $mutable:ty, |$this:ident, $rt:ident, $inner:ident| $register:expr, $take:expr, $shared:expr, $exclusive:expr;)*) => {$(
        impl<T: Clone + Debug + Send + Sync + 'static> Data for $ty {
            type Kind = $kind;
            type Mut<'a> = $mutable;

            fn register(&self, $rt: &Runtime) -> Handle<'static, $kind> { let $this = self.clone(); $register }
            fn take(handle: Handle<'static, $kind>) -> Result<Self> { handle.into_inner().map(|$inner| $take) }
            fn shared(&self) -> <$kind as Kind>::Ref<'_> { let $this = self; $shared }
            fn exclusive(&mut self) -> Self::Mut<'_> { let $this = self; $exclusive }
        }
    )*};
}

data! {
    Vec<T>: [T], &'a mut [T], |this, rt, inner| rt.register(this), inner, this, this;
    One<T>: Variable<T>, &'a mut T, |this, rt, inner| rt.variable(this.0), One(inner), &this.0, &mut this.0;
    Matrix<T>: Matrix<T>, MatrixMut<'a, T>, |this, rt, inner| rt.register(this), inner, this.view(), this.view_mut();
    Csr<T>: Csr<T>, &'a mut Csr<T>, |this, rt, inner| rt.register(this), inner, this.view(), this;
}

/// Debug output tells all floats apart but NaNs, whose payloads are free.
#[track_caller]
pub fn assert_same_bits(target: Target, got: &impl Debug, wanted: &impl Debug) {
    let (got, wanted) = (format!("{got:?}"), format!("{wanted:?}"));
    if let Some((at, pair)) = got.split(", ").zip(wanted.split(", ")).enumerate().find(|(_, pair)| pair.0 != pair.1) {
        panic!("on {target}, item {at} is {}, and the direct call gives {}", pair.0, pair.1);
    }
    assert_eq!(got.len(), wanted.len(), "on {target}");
}

/// Whether the only thing wrong is that the FPGA emulator or oclgrind rounds in its own way, which makes it ineligible.
pub fn is_ineligible(target: Target, submitted: &Result<TaskId>) -> bool {
    let Err(why) = submitted.as_ref().map_err(ToString::to_string) else { return false };
    why.contains(" has no ") && (target == Target::Fpga || why.contains("Oclgrind"))
}

/// `on_each!(name(val a, ref x, mut y))` runs the task on each target. It gives the target and the `mut` arguments,
/// or the failure. With `direct`, it makes the direct call, and gives the `mut` arguments.
macro_rules! on_each {
    (@next $how:tt $name:tt [$($done:tt)*] $mode:tt $value:expr $(, $($rest:tt)*)?) => {
        on_each!(@next $how $name [$($done)* ($mode argument $value)] $($($rest)*)?)
    };
    (@next direct ($name:ident $($generics:tt)*) [$(($mode:tt $argument:ident $value:expr))*]) => {{
        $(#[allow(unused_mut)] let mut $argument = $value.clone();)*
        $name$($generics)*($(on_each!(@direct $mode $argument)),*);
        on_each!(@outputs [] $($mode ($argument))*)
    }};
    (@next tasks ($name:ident $($generics:tt)*) [$(($mode:tt $argument:ident $value:expr))*]) => {{
        let (rt, mut results) = (&*$crate::common::RT, Vec::new());
        for target in $crate::common::targets() {
            $(let $argument = on_each!(@register $mode rt $value);)*
            let task = $name::task$($generics)*($(on_each!(@pass $mode $argument)),*);
            let (codelet, submitted) = (task.codelet(), rt.submit(task.on(target)));
            if $crate::common::is_ineligible(target, &submitted) || submitted.as_ref().is_err_and(|error| error.to_string().contains("list leaves out")) {
                continue;
            }
            let outcome = rt.wait(&submitted.unwrap());
            $crate::common::check_fallbacks(codelet);
            results.push((target, outcome.map(|()| on_each!(@outputs [] $($mode (on_each!(@take $argument $value)))*))));
        }
        results
    }};
    (@direct val $argument:ident) => { $argument };
    (@direct ref $argument:ident) => { $crate::common::Data::shared(&$argument) };
    (@direct mut $argument:ident) => { $crate::common::Data::exclusive(&mut $argument) };
    (@register val $rt:ident $value:expr) => { $value };
    (@register $mode:tt $rt:ident $value:expr) => { $crate::common::Data::register(&$value, $rt) };
    (@pass val $argument:ident) => { $argument };
    (@pass $mode:tt $argument:ident) => { &$argument };
    (@take $argument:ident $value:expr) => { $crate::common::take_like(&$value, $argument) };
    (@outputs [$($kept:tt)*]) => { ($($kept,)*) };
    (@outputs [$($kept:tt)*] mut $output:tt $($rest:tt)*) => { on_each!(@outputs [$($kept)* { #[allow(unused_parens)] let kept = $output; kept }] $($rest)*) };
    (@outputs $kept:tt $mode:tt $output:tt $($rest:tt)*) => { on_each!(@outputs $kept $($rest)*) };
    (direct $name:ident $(::<$($ty:ty),*>)? ($($arguments:tt)*)) => { on_each!(@next direct ($name $(::<$($ty),*>)?) [] $($arguments)*) };
    ($name:ident $(::<$($ty:ty),*>)? ($($arguments:tt)*)) => { on_each!(@next tasks ($name $(::<$($ty),*>)?) [] $($arguments)*) };
}

/// Textbook kernels get ordinary inputs, so their launch checks must pass.
#[track_caller]
pub fn check_fallbacks(codelet: &starpu::Codelet) {
    assert!(
        env!("CARGO_CRATE_NAME") != "textbook" || codelet.fallbacks() == 0,
        "a launch check failed:\n{}",
        codelet.report()
    );
}

pub fn take_like<D: Data>(_: &D, handle: Handle<'static, D::Kind>) -> D {
    D::take(handle).unwrap()
}

/// Asserts that every target gives the direct call's bits, and returns the `mut` arguments.
macro_rules! agree {
    ($($call:tt)*) => {{
        let wanted = on_each!(direct $($call)*);
        for (target, got) in on_each!($($call)*) {
            $crate::common::assert_same_bits(target, &got.unwrap(), &wanted);
        }
        wanted
    }};
}

/// Asserts that the task fails on every target, with each of these in its message.
macro_rules! fails {
    ([$($part:expr),*] $($call:tt)*) => {
        for (target, outcome) in on_each!($($call)*) {
            let message = outcome.expect_err(target.name()).to_string();
            $(assert!(message.contains(&*$part), "on {target}: {message}");)*
        }
    };
}

/// `n` values that are the same on every run.
pub fn seeded<T>(n: usize, mut value: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    (0..n).map(|_| value(&mut rng)).collect()
}

pub fn floats(n: usize) -> Vec<f32> {
    seeded(n, |rng| rng.f32() * 4.0 - 2.0)
}

pub fn doubles(n: usize) -> Vec<f64> {
    seeded(n, |rng| rng.f64() * 4.0 - 2.0)
}

pub fn matrix(rows: usize, cols: usize) -> Matrix<f64> {
    Matrix::from_vec(rows, cols, doubles(rows * cols)).unwrap()
}

/// Asserts that the compiler's report has this verdict.
#[track_caller]
pub fn assert_reports(codelet: &starpu::Codelet, verdict: &str) {
    assert!(codelet.report().lines().any(|line| line.ends_with(verdict)), "{}", codelet.report());
}
