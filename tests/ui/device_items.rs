//! Items that cannot be `#[device]`.
#![allow(warnings)]

use starpu::prelude::*;

#[device]
struct Generic<T>(T);

#[device]
struct Borrowing(&'static f32);

#[device]
struct Empty;

#[device]
#[repr(packed)]
struct Packed(u8, u32);

#[device]
enum Carrying {
    Value(f32),
}

#[device]
static STATIC: u32 = 1;

#[device]
fn endless(n: u32) -> u32 {
    endless(n)
}

#[device]
const LENGTH: usize = {
    let mut n = 1;
    while n < 100 {
        n *= 3;
    }
    n
};

#[device]
struct Measured([f32; LENGTH]);

fn main() {}
