//! Names that mean one thing to the codelet compiler and another to rustc.
#![allow(warnings)]

mod library {
    #[starpu::device]
    pub const SCALE: f32 = 2.0;

    #[starpu::device]
    pub fn half(v: f32) -> f32 {
        v / 2.0
    }
}

mod shadowed_function {
    use crate::library::*;

    fn half(v: f32) -> f32 {
        v
    }

    #[starpu::codelet]
    fn calls(y: &mut [f32]) {
        y[0] = half(y[1]);
    }
}

mod shadowed_constant {
    use crate::library::*;

    const SCALE: f32 = 3.0;

    #[starpu::codelet]
    fn reads(y: &mut [f32]) {
        y[0] = SCALE;
    }
}

mod renamed_type {
    type f32 = f64;

    #[starpu::codelet]
    fn narrows(y: &mut [u8]) {
        y[0] = (y[1] as f32 * 0.1) as u8;
    }
}

fn main() {}
