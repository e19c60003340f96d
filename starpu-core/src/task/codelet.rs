//! What `#[codelet]` builds, as the runtime sees it.

use std::fmt::Write;

use super::Reducer;
use crate::device::{DeviceCode, Program};
use crate::{Error, ErrorKind, Result, Target};

/// One rectangle of data in one memory.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// A host address, or a device's name for an allocation.
    pub base: *mut u8,
    /// Bytes from `base` to the first element.
    pub offset: usize,
    /// The number of rows, or a vector's length.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// Elements between the starts of two columns.
    pub ld: usize,
    /// A number whose meaning the data's kind gives.
    pub tag: usize,
}

impl View {
    /// The first element, in memory that has addresses.
    #[inline]
    pub fn data<T>(&self) -> *mut T {
        self.base.wrapping_add(self.offset).cast()
    }

    /// Another shape in the same memory, starting `bytes` further on.
    #[inline]
    pub fn at(&self, bytes: usize, rows: usize, cols: usize, ld: usize, tag: usize) -> Self {
        let skip = if rows == 0 || cols == 0 { 0 } else { bytes };
        Self { base: self.base, offset: self.offset.wrapping_add(skip), rows, cols, ld, tag }
    }

    /// A view of host memory, to be given its shape by [`at`](Self::at).
    #[inline]
    pub fn host<T>(data: *const T) -> Self {
        Self { base: data.cast_mut().cast(), offset: 0, rows: 0, cols: 0, ld: 0, tag: 0 }
    }
}

/// How a codelet uses a data parameter.
#[derive(Clone, Copy)]
pub enum Mode {
    /// `&`
    Read,
    /// `&mut`
    ReadWrite,
    /// `write(..)`
    Write,
    /// `commute(..)`
    Commute,
    /// `scratch(..)`
    Scratch,
    /// `reduce(..)`
    Reduce(&'static Reducer),
}

/// How a node uses a part, once scratch and reduction arguments have been given private buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    #[default]
    Read,
    ReadWrite,
    /// The old contents are replaced by zeros first.
    Write,
    Commute,
}

impl Mode {
    #[inline]
    pub(crate) fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::ReadWrite | Self::Reduce(_) => Access::ReadWrite,
            Self::Write | Self::Scratch => Access::Write,
            Self::Commute => Access::Commute,
        }
    }
}

/// One data parameter, or one of a CSR's three.
#[derive(Clone, Copy)]
pub struct Param {
    /// Its name in the source.
    pub name: &'static str,
    /// How it is used.
    pub mode: Mode,
    /// Whether devices stream it from host memory.
    pub on_host: bool,
}

/// What the compiler predicts of one task from its values and shapes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// Simple operations in all.
    pub operations: f64,
    /// The same for one core, where a vector operation counts once.
    pub on_one_core: f64,
    /// Those that must follow each other, however many threads a device has.
    pub span: f64,
    /// Whether `operations` is an upper bound, and not a guess at loops whose length lies in the data.
    pub bounded: bool,
    /// A bit for each view that the task overwrites wholly before reading it.
    pub overwrites: u64,
}

/// Names the timings of a codelet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Model {
    /// What the user calls them.
    pub name: &'static str,
    /// A hash of the code. Timings of other code do not count.
    pub fingerprint: u64,
}

impl Model {
    /// That of closures, whose timings are not stored.
    pub(crate) const NONE: Self = Self { name: "closure", fingerprint: 0 };
}

impl Estimate {
    /// Work that a hand-written version is taken to spread well over lanes and threads.
    pub fn of(operations: f64) -> Self {
        Self { operations, on_one_core: operations / 32.0, ..Self::default() }
    }

    /// Whether more cores would end it sooner.
    #[inline]
    pub(crate) fn is_parallel(&self) -> bool {
        8.0 * self.span < self.on_one_core
    }

    /// Adds the work of so many calls of another codelet.
    ///
    /// # Safety
    /// The values and shapes are fit for the callee.
    pub unsafe fn add_call(&mut self, times: f64, callee: &Codelet, values: *mut u8, views: &[View]) {
        // SAFETY: the caller's contract.
        let call = callee.estimate.map_or(Self::default(), |predict| unsafe { predict(values, views) });
        self.operations += times * call.operations;
        self.on_one_core += times * call.on_one_core;
        self.span += times * call.span;
        self.bounded &= call.bounded;
    }
}

/// Runs a task, given its values and the views of its data.
pub(crate) type CpuBody = unsafe fn(*mut u8, &[View]) -> Result<()>;

/// A compiled codelet, from `name::codelet()`. A generic codelet has one for each type.
///
/// The entry points take the packed by-value arguments, and a view for each of `params`. `cpu` takes the
/// arguments over, and drops them.
pub struct Codelet {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub model: Model,
    #[doc(hidden)]
    pub params: &'static [Param],
    #[doc(hidden)]
    pub cpu: Option<CpuBody>,
    /// Whether `cpu` is generated code alone, which cannot block.
    #[doc(hidden)]
    pub compiled: bool,
    #[doc(hidden)]
    pub estimate: Option<unsafe fn(*mut u8, &[View]) -> Estimate>,
    #[doc(hidden)]
    pub device: Option<&'static DeviceCode>,
    #[doc(hidden)]
    pub program: Option<&'static Program>,
}

impl Codelet {
    /// Arbitrary Rust for the CPU.
    #[doc(hidden)]
    pub const fn plain(
        name: &'static str,
        params: &'static [Param],
        cpu: unsafe fn(*mut u8, &[View]) -> Result<()>,
    ) -> Self {
        Self {
            name,
            model: Model::NONE,
            params,
            cpu: Some(cpu),
            compiled: false,
            estimate: None,
            device: None,
            program: None,
        }
    }

    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether the codelet was built for `target`.
    pub const fn supports(&self, target: Target) -> bool {
        match (target, self.device) {
            (Target::Cpu, _) => self.cpu.is_some(),
            (_, Some(device)) => device.targets[target as usize],
            (_, None) => false,
        }
    }

    /// The code generated for `target`: Rust for the CPU, C for the others. Plain CPU code has none.
    pub fn source(&self, target: Target) -> Option<&'static str> {
        self.program.filter(|_| self.supports(target)).map(|program| program.sources[target as usize])
    }

    /// The PTX, if the build found NVRTC.
    pub fn ptx(&self) -> Option<&'static str> {
        std::ffi::CStr::from_bytes_until_nul(self.program?.ptx).ok()?.to_str().ok()
    }

    /// How many parallel loops of this codelet, in this process, have failed their launch check, and so run with
    /// their bounds checks or in order. The [`report`](Self::report) says what is checked.
    pub fn fallbacks(&self) -> u64 {
        self.program.map_or(0, |program| program.fallbacks.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// How the compiler classified each write in a parallel loop, and each check: one a line.
    pub fn report(&self) -> &'static str {
        self.program.map_or("", |program| program.report)
    }
}

/// The error of a failed check. In `site`, U+0001 and a letter stand for the next value and its type.
#[cold]
#[inline(never)]
pub fn fault(site: &str, values: &[u64]) -> Error {
    let mut pieces = site.split('\u{1}');
    let mut message = pieces.next().unwrap_or_default().to_owned();
    for (piece, &bits) in pieces.zip(values) {
        let (kind, rest) = piece.split_at(1);
        let _ = match kind {
            "i" => write!(message, "{}{rest}", bits as i64),
            "f" => write!(message, "{:?}{rest}", f32::from_bits(bits as u32)),
            "d" => write!(message, "{:?}{rest}", f64::from_bits(bits)),
            "b" => write!(message, "{}{rest}", bits != 0),
            _ => write!(message, "{bits}{rest}"),
        };
    }
    Error::new(ErrorKind::Task, message)
}

/// A launch-time check: whether a sum of products is 0 or more in mathematical integers. It is false on overflow.
#[inline(always)]
pub fn is_nonnegative(terms: &[&[i128]]) -> bool {
    let product = |factors: &[i128]| factors.iter().try_fold(1i128, |product, &factor| product.checked_mul(factor));
    terms.iter().try_fold(0i128, |sum, factors| sum.checked_add(product(factors)?)).is_some_and(|sum| sum >= 0)
}

/// Takes a data parameter's views off the front, and gives its rows and columns, or a CSR's rows and entries.
#[inline]
pub fn shape_of<K: crate::Kind + ?Sized>(views: &mut &[View]) -> (usize, usize) {
    match views.split_off(..K::PARTS).expect("a view for each part") {
        [row_ptr, _, values] => (row_ptr.rows - 1, values.rows),
        dense => (dense[0].rows, dense[0].cols),
    }
}
