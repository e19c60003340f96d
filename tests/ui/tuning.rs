use starpu::prelude::*;

#[codelet(tune(TILE = [8, 16]))]
fn undeclared(x: &mut [u32]) {
    x[0] = 1;
}

#[codelet(tune(TILE = 8))]
fn no_list(x: &mut [u32]) {
    const TILE: u32 = 8;
    x[0] = TILE;
}

#[codelet(tune(A = [1, 2, 3, 4, 5, 6], B = [1, 2, 3, 4, 5, 6]))]
fn too_many(x: &mut [u32]) {
    const A: u32 = 1;
    const B: u32 = 1;
    x[0] = A + B;
}

#[codelet(direct)]
fn nothing_to_call(x: &mut [u32]) {
    x[0] = 1;
}

fn main() {}
