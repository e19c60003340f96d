//! Options that are wrong.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet(target = "cpu,metal")]
fn unknown_target(y: &mut [f32]) {}

#[codelet(fast)]
fn unknown_option(y: &mut [f32]) {}

#[codelet(target = "cpu", cuda = by_hand)]
fn version_without_target(y: &mut [f32]) {}

#[codelet(reduce(y = mean))]
fn unknown_reduction(y: &mut [f32]) {}

#[codelet(write(y), scratch(y))]
fn two_modes(y: &mut [f32]) {}

#[codelet(write(z))]
fn unknown_parameter(y: &mut [f32]) {}

#[codelet(write(x))]
fn not_written(x: &[f32]) {}

#[codelet(on_host(n))]
fn by_value(n: usize) {}

#[codelet]
const NOT_A_FUNCTION: u32 = 1;

#[device(inline)]
fn with_options() {}

fn main() {}
