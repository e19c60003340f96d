//! Cuts a product into blocks that fit the caches, and those into the microkernel's tiles.
//!
//! Only what is reused gets packed, and a plain `A` is packed by the first tile that reads it. What is read once is
//! prefetched a block ahead. The order of each sum depends on the shape alone, and not on the number of workers.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use starpu_core::Scalar;

use super::tile::{Ahead, STRIDE, Tile};
use super::vector::Vector;
use super::{Cuts, Product, pack};

/// A product with no more rows or columns than this is bound by reading its large operand.
const SKINNY: usize = 128;
/// Bytes of packed `A`, which stays in the second-level cache.
const BLOCK: usize = 512 << 10;

/// The same for the block of a streamed `A` that is prefetched while the one before is multiplied.
const STREAMED_BLOCK: usize = 192 << 10;
/// Bytes of a column of `B` in one block.
const DEPTH: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// A block of `A` is packed, and all of `B` goes past it.
    Blocked,
    /// `A` goes past a narrow `B`, once.
    Streamed,
    /// The same for a transposed `A`, which is the `B` of the transposed product.
    Swapped,
}

#[derive(Clone, Copy)]
struct Plan {
    method: Method,
    /// The most rows, and the most steps of the inner dimension, in a block of `A`.
    height: usize,
    depth: usize,
}

impl Plan {
    /// The rows by which a streamed `A` starts past a whole vector, if all its columns do and it is worth cutting there.
    fn shift<T>(self, product: &Product<T>, lanes: usize) -> usize {
        let pays = self.method == Method::Streamed && product.m > SKINNY && product.a.across.is_multiple_of(lanes);
        if pays { product.a.start.addr() / size_of::<T>() % lanes } else { 0 }
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is room")] MaybeUninit<[u8; 64]>);

thread_local! {
    /// Room for packed `A`, packed `B` and a transposed `C`, kept to spare the page faults.
    static ROOM: RefCell<[Vec<Line>; 3]> = RefCell::default();
}

fn reserve<T>(room: &mut Vec<Line>, length: usize) -> *mut T {
    room.reserve((length * size_of::<T>()).div_ceil(size_of::<Line>()));
    room.as_mut_ptr().cast()
}

/// # Safety
/// The processor has `V`, `T` is `V::Real` or a pair of them, and the product is valid and has no size of 0.
pub unsafe fn multiply<V: Vector, T: Scalar>(product: &Product<T>) {
    let (Product { m, n, k, a, .. }, size) = (*product, size_of::<T>());
    let parts = size / size_of::<V::Real>();
    let (lanes, element) = (V::LANES / parts, size * parts);
    let tall = lanes * V::KERNELS.len();
    let blocked = |method, rows: usize| {
        let depth = if rows <= SKINNY { BLOCK / (rows.next_multiple_of(lanes) * element) } else { DEPTH / size };
        let depth = depth.min(k);
        Plan { method, height: (BLOCK / (depth * element)).clamp(tall, 8 * SKINNY), depth }
    };
    let (plan, most) = match a.down {
        _ if parts == 2 || n > SKINNY => (blocked(Method::Blocked, m), (m, 2048)),
        1 => {
            let depth = k.min(if n <= 32 && m > SKINNY { 64 } else { 128 });
            let height = (STREAMED_BLOCK / (depth.max(n) * size)).max(tall);
            (Plan { method: Method::Streamed, height, depth }, (height, n))
        }
        _ if m > n => (blocked(Method::Swapped, n), (1024, n)),
        _ => (blocked(Method::Blocked, m), (m, n)),
    };
    product.share(
        most,
        (tall, if plan.method == Method::Blocked { 6 } else { n }),
        plan.shift(product, lanes),
        |part| {
            ROOM.with_borrow_mut(|[a_room, b_room, c_room]| {
                if plan.method != Method::Swapped {
                    // SAFETY: the caller's contract, and the part is this thread's own.
                    return unsafe { sweep::<V, T>(part, plan, a_room, b_room) };
                }
                let Product { m, n, a, b, c, ldc, beta, .. } = *part;
                let ld = n.next_multiple_of(V::LANES);
                let to = reserve(c_room, ld * m);
                let swapped = Product {
                    m: n,
                    n: m,
                    a: b.transposed(),
                    b: a.transposed(),
                    c: to,
                    ldc: ld,
                    beta: T::ZERO,
                    ..*part
                };
                // SAFETY: as above. Only real products are swapped.
                unsafe {
                    sweep::<V, T>(&swapped, plan, a_room, b_room);
                    let (reads, beta) = (beta != T::ZERO, std::mem::transmute_copy(&beta));
                    V::enable(
                        #[inline(always)]
                        || {
                            pack::by_rows(
                                (to.cast(), ld),
                                (n, m),
                                #[inline(always)]
                                |j, i, sum: V| {
                                    let (to, mask) = (c.add(i + j * ldc).cast(), V::mask(V::LANES.min(m - i)));
                                    if reads { V::load_some(to, mask).mul_add(V::splat(beta), sum) } else { sum }
                                        .store_some(to, mask);
                                },
                            );
                        },
                    );
                }
            });
        },
    );
}

/// One thread's part of a product.
///
/// # Safety
/// As [`multiply`], and nothing else touches this part of `C`.
unsafe fn sweep<V: Vector, T: Scalar>(whole: &Product<T>, plan: Plan, a_room: &mut Vec<Line>, b_room: &mut Vec<Line>) {
    let parts = size_of::<T>() / size_of::<V::Real>();
    let (lanes, is_streamed, is_plain) =
        (V::LANES / parts, plan.method == Method::Streamed, whole.a.down == 1 && parts == 1);
    let kernels = &V::KERNELS[..V::KERNELS.len().min(whole.m.div_ceil(lanes))];
    let (tall, wide) = (lanes * kernels.len(), kernels[kernels.len() - 1].len());
    let (steps, blocks) = (Cuts::at_most(whole.k, plan.depth, 1), Cuts::at_most(whole.m, plan.height, tall));
    let panels = Cuts::at_most(whole.n, wide, 1);

    let packed_a =
        reserve::<V::Real>(a_room, if is_streamed { tall } else { plan.height } * plan.depth * parts * parts);
    // Rows that are far apart would each take a page's entry and the same set of the cache.
    let packs_b = whole.b.down != 1 && (parts == 2 || whole.b.down * size_of::<T>() > 512 && whole.m > tall);
    let pitch = plan.depth * wide + pack::SLACK;
    let packed_b = if packs_b { reserve::<T>(b_room, pitch * panels.len()) } else { null_mut() };

    let mut beta = V::Real::from_f64(whole.beta.real());
    let alpha = if parts == 2 { V::Real::ONE } else { V::Real::from_f64(whole.alpha.real()) };
    if whole.beta.imag() != 0.0 {
        // SAFETY: the caller's contract.
        unsafe { whole.scale() };
        beta = V::Real::ONE;
    }
    for step in steps {
        let (b, depth, is_cold) = (whole.b.at(step.start, 0), step.len(), step.start == 0 || !is_streamed);
        // SAFETY: the caller's contract, and the room was reserved above.
        unsafe {
            match parts {
                _ if !packs_b => {}
                1 => pack::b_by_rows(b, depth, panels, packed_b, pitch),
                _ => pack::b_by_columns(b, depth, whole.n, packed_b),
            }
        }
        // The start of a panel, and its strides in reals.
        let b_panel = |index: usize, cols: std::ops::Range<usize>| match parts {
            _ if !packs_b => (b.at(0, cols.start).start, b.down, b.across * parts),
            1 => (packed_b.wrapping_add(index * pitch).cast_const(), cols.len(), 1),
            _ => (packed_b.wrapping_add(cols.start * depth).cast_const(), 1, depth * parts),
        };
        for rows in blocks {
            let block = whole.part(rows, 0..whole.n, step.clone());
            let strips = Cuts::shifted(plan.shift(&block, lanes), block.m, |rows| Cuts::at_most(rows, tall, lanes));
            let slot = |row: usize| packed_a.wrapping_add(if is_streamed { 0 } else { row * depth * parts * parts });
            for rows in strips.filter(|_| !is_plain) {
                let (to, height) = (slot(rows.start), (rows.len() * parts).next_multiple_of(V::LANES));
                // SAFETY: as above.
                unsafe { pack::a::<V, T>(&block.part(rows, 0..0, 0..depth), to, height) }
            }
            let run = |strip: usize, panel: usize, ahead: &mut Ahead| {
                let (rows, cols) = (strips.get(strip), panels.get(panel));
                let vectors = rows.len().div_ceil(lanes);
                let (a, a_across, copy) = match slot(rows.start) {
                    copy if is_plain && panel == 0 => (block.a.at(rows.start, 0).start.cast(), block.a.across, copy),
                    copy => (copy.cast_const(), vectors * V::LANES, null_mut()),
                };
                let (b, b_down, b_across) = b_panel(panel, cols.clone());
                let (c, ldc) = (block.c.wrapping_add(rows.start + cols.start * block.ldc).cast(), block.ldc * parts);
                let (depth, last) = (depth * parts, rows.len() * parts - (vectors - 1) * V::LANES);
                let tile = Tile {
                    depth,
                    a,
                    a_across,
                    copy,
                    b: b.cast(),
                    b_down,
                    b_across,
                    c,
                    ldc,
                    is_cold,
                    last,
                    alpha,
                    beta,
                };
                // SAFETY: as above. The tile lies within the block.
                unsafe { kernels[vectors - 1][cols.len() - 1](&tile, ahead) }
            };

            let turns = strips.len() * (depth * parts).div_ceil(STRIDE);
            if is_streamed {
                let (next, columns) = (block.a.at(0, depth), depth.min(whole.k - step.end));
                let mut ahead = Ahead::new(next.start, block.m, next.across, columns, turns * panels.len());
                (0..strips.len()).for_each(|strip| (0..panels.len()).for_each(|panel| run(strip, panel, &mut ahead)));
                continue;
            }
            for panel in 0..panels.len() {
                let cols = panels.get(panel + 1);
                let mut ahead = match b_panel(panel + 1, cols.clone()) {
                    (start, 1, across) => Ahead::new(start, depth, across / parts, cols.len(), turns),
                    (start, down, _) => Ahead::new(start, cols.len(), down, depth, turns),
                };
                (0..strips.len()).for_each(|strip| run(strip, panel, &mut ahead));
            }
        }
        beta = V::Real::ONE;
    }
}
