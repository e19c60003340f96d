//! The sparse product on the CPU.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use starpu_core::{CsrRef, Scalar};

use super::forms::{Form, MOST_ROWS};
use super::{check_shapes, row_after};
use crate::share::each_part;

/// The work, in entries and rows, of a part that is worth a core.
const PART: usize = 1 << 15;
/// The product that first gets a faster form. Making one costs a few products.
const PREPARED_AT: u64 = 4;

#[derive(Default)]
struct Memo<T> {
    products: AtomicU64,
    parts: OnceLock<Vec<(Range<usize>, Form<T>)>>,
}

/// Blocks of rows with at most about so much work, where a row counts as `weight` entries.
fn blocks<T: Scalar>(a: CsrRef<T>, weight: usize, work: usize) -> Vec<Range<usize>> {
    let count = (a.values().len() + weight * a.rows()).div_ceil(work);
    let edges: Vec<_> = (0..=count).map(|part| row_after(a, weight, part * work)).collect();
    edges.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

fn prepare<T: Scalar>(a: CsrRef<T>) -> Vec<(Range<usize>, Form<T>)> {
    const WEIGHT: usize = 32;
    let work = ((a.values().len() + WEIGHT * a.rows()) / 16).clamp(8 * PART, WEIGHT * MOST_ROWS);
    let mut parts: Vec<_> = blocks(a, WEIGHT, work).into_iter().map(|rows| (rows, Form::Rows)).collect();
    each_part(parts.iter_mut(), |(rows, form)| *form = Form::of(a, rows.clone()));
    parts
}

pub fn spmv<T: Scalar>(a: CsrRef<T>, x: &[T], mut y: &mut [T]) {
    check_shapes((a.rows(), a.cols()), x.len(), y.len());
    let work = a.values().len() + a.rows();
    if work < PART / 4 {
        return Form::Rows.multiply(a, 0, x, y);
    }
    let memo = a.memo::<Memo<T>>();
    let prepared = memo.as_ref().and_then(|memo| match memo.products.fetch_add(1, Ordering::Relaxed) + 1 {
        PREPARED_AT => Some(memo.parts.get_or_init(|| prepare(a))),
        _ => memo.parts.get(),
    });
    let plain: Vec<_>;
    let parts = if let Some(parts) = prepared {
        parts
    } else {
        plain = blocks(a, 1, PART.max(work / 256)).into_iter().map(|rows| (rows, Form::Rows)).collect();
        &plain
    };
    let parts = parts.iter().map(|(rows, form)| (rows.start, form, y.split_off_mut(..rows.len()).expect("a row each")));
    each_part(parts, |(first, form, y)| form.multiply(a, first, x, y));
}
