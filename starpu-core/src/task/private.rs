//! Private buffers, for `scratch` and `reduce` arguments.
//!
//! Each is a temporary that stands in for the handle. A reduction's is then merged into the handle by a step of its
//! own. The merges follow submission order, so a float sum has the same bits whatever the schedule.

use std::marker::PhantomData;

use num_complex::Complex;

use super::{Codelet, Mode, Param, View};
use crate::{Kind, KindMut, Matrix, Plain, Result};

/// How to start and to merge the private copies of one reduction.
pub struct Reducer {
    /// Fills a copy with the identity, unless that is the zeros that it starts as.
    pub(crate) start: Option<Codelet>,
    pub(crate) merge: Codelet,
}

/// An operation that `reduce(..)` can apply to `T`.
#[diagnostic::on_unimplemented(message = "`reduce` cannot combine values of type `{T}` in this way")]
pub trait Reduction<T> {
    const IDENTITY: Option<T>;
    fn combine(total: T, part: T) -> T;
}

/// `reduce(x = sum)`
pub struct Sum;
/// `reduce(x = product)`
pub struct Product;
/// `reduce(x = min)`
pub struct Min;
/// `reduce(x = max)`
pub struct Max;

macro_rules! reductions {
    ($($op:ident for $($ty:ty),*: $identity:expr, $combine:expr;)*) => {$($(
        impl Reduction<$ty> for $op {
            const IDENTITY: Option<$ty> = {
                #[allow(dead_code)]
                type T = $ty;
                $identity
            };

            fn combine(total: $ty, part: $ty) -> $ty {
                type T = $ty;
                let combine: fn(T, T) -> T = $combine;
                combine(total, part)
            }
        }
    )*)*};
}

reductions! {
    Sum for u8, u16, u32, u64, usize, i8, i16, i32, i64, isize: None, T::wrapping_add;
    Product for u8, u16, u32, u64, usize, i8, i16, i32, i64, isize: Some(1), T::wrapping_mul;
    Min for u8, u16, u32, u64, usize, i8, i16, i32, i64, isize: Some(T::MAX), T::min;
    Max for u8, u16, u32, u64, usize, i8, i16, i32, i64, isize: Some(T::MIN), T::max;
    Sum for f32, f64, Complex<f32>, Complex<f64>: None, |a, b| a + b;
    Product for f32, f64, Complex<f32>, Complex<f64>: Some(<T as crate::Scalar>::ONE), |a, b| a * b;
    Min for f32, f64: Some(T::INFINITY), T::min;
    Max for f32, f64: Some(T::NEG_INFINITY), T::max;
}

const fn param(mode: Mode) -> Param {
    Param { name: "", mode, on_host: false }
}

struct Steps<T, Op>(PhantomData<(T, Op)>);

impl<T: Plain, Op: Reduction<T>> Steps<T, Op> {
    unsafe fn start(_: *mut u8, mut views: &[View]) -> Result<()> {
        // SAFETY: the step holds one dense part of `T`s for writing, and any dense part is a matrix.
        let mut copy = unsafe { Matrix::<T>::exclusive(&mut views) };
        (0..copy.cols()).for_each(|j| copy.col_mut(j).fill(Op::IDENTITY.expect("or there is no such step")));
        Ok(())
    }

    unsafe fn merge(_: *mut u8, mut views: &[View]) -> Result<()> {
        // SAFETY: the step holds the copy for reading and the handle for writing.
        let (copy, mut total) = unsafe { (Matrix::<T>::shared(&mut views), Matrix::<T>::exclusive(&mut views)) };
        for j in 0..copy.cols() {
            total.col_mut(j).iter_mut().zip(copy.col(j)).for_each(|(total, &part)| *total = Op::combine(*total, part));
        }
        Ok(())
    }
}

impl Reducer {
    /// The reducer of `Op` over elements of type `T`.
    pub const fn new<T: Plain, Op: Reduction<T>>() -> Self {
        let start = Codelet::plain("reduce", const { &[param(Mode::ReadWrite)] }, Steps::<T, Op>::start);
        let merge =
            Codelet::plain("reduce", const { &[param(Mode::Read), param(Mode::ReadWrite)] }, Steps::<T, Op>::merge);
        Self { start: if Op::IDENTITY.is_some() { Some(start) } else { None }, merge }
    }
}
