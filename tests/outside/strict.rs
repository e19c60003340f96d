//! A user's crate, with every lint that a careful user might turn on, and names that could confuse a macro.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unused, unused_qualifications, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery)]
#![deny(clippy::undocumented_unsafe_blocks, clippy::unwrap_used, clippy::as_conversions)]

use starpu::prelude::*;

#[allow(dead_code, clippy::redundant_pub_crate)]
mod confusing {
    pub(crate) struct Some;
    pub(crate) struct Ok;
    pub(crate) struct View;
    pub(crate) type Result = ();
}
#[allow(unused_imports, clippy::wildcard_imports)]
use confusing::*;

/// Options.
#[device]
#[derive(Clone, Copy)]
pub struct Gain {
    /// The factor.
    pub by: f32,
}

#[device]
const OFFSET: f32 = 0.5;

#[device]
const fn shifted(x: f32) -> f32 {
    x + OFFSET
}

/// Amplifies the values.
///
/// # Panics
/// If there are none.
#[codelet]
pub fn amplify(gain: Gain, values: &mut [f32], task: &mut u32) {
    assert!(!values.is_empty(), "there are no values");
    for views in parallel(0..values.len()) {
        values[views] = shifted(values[views]) * gain.by;
        *task += 1;
    }
}

#[codelet]
fn only_ever_a_task<T: Scalar>(x: &mut T) {
    *x += T::ONE;
}

fn main() -> starpu::Result<()> {
    let rt = Runtime::new()?;
    let (values, count, one) = (rt.register(vec![0.5]), rt.variable(0), rt.variable(0.0f64));
    rt.submit(amplify::task(Gain { by: 2.0 }, &values, &count))?;
    rt.submit(only_ever_a_task::task(&one))?;
    assert_eq!((values.into_inner()?, count.into_inner()?, one.into_inner()?), (vec![2.0], 1, 1.0));
    starpu::Result::Ok(())
}
