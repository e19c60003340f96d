//! Handles, parts and scopes.

use std::sync::Arc;

use starpu::ErrorKind;
use starpu::prelude::*;

use crate::{add, copy, hold, runtime};

#[test]
fn split_gives_exactly_n_balanced_parts_that_split_again() {
    let v = runtime(1).register((0..10).collect::<Vec<u32>>());
    let shapes = |parts: &[VectorHandle<u32>]| parts.iter().map(|part| (part.offset(), part.len())).collect::<Vec<_>>();
    assert_eq!(shapes(&v.split(4)), [(0, 3), (3, 3), (6, 2), (8, 2)]);
    assert_eq!(shapes(&v.slice(7..=8).split(3)), [(7, 1), (8, 1), (9, 0)]);
    assert!(v.split(0).is_empty());
    let last = v.split(2).pop().unwrap();
    drop(v);
    assert_eq!(*last.read().unwrap(), [5, 6, 7, 8, 9]);
}

#[test]
fn edge_tiles_are_smaller_and_padding_is_left_alone() {
    let rt = runtime(2);
    let a = rt.register(Matrix::from_padded(3, 3, 4, vec![9u32; 12]).unwrap());
    let tiles = a.tiles(2, 2);
    assert_eq!((tiles.rows(), tiles[(1, 0)].rows(), tiles[(1, 0)].cols(), tiles[(1, 1)].offset()), (2, 1, 2, (2, 2)));
    tiles.iter().for_each(Handle::discard);
    drop(tiles);
    assert_eq!(a.into_inner().unwrap().into_vec(), [0, 0, 0, 9].repeat(3));
}

#[test]
fn an_invalid_csr_or_matrix_names_its_fault() {
    let cases: [(&[u32], &[u32], usize, &str); 6] = [
        (&[0, 1], &[0], 1, "row_ptr has 2 elements"),
        (&[0, 1, 1], &[0], 2, "1 columns but 2 values"),
        (&[1, 1, 2], &[0], 1, "row_ptr starts at 1"),
        (&[0, 2, 1], &[0], 1, "falls from 2 to 1 at row 1"),
        (&[0, 1, 2], &[0], 1, "row_ptr ends at 2"),
        (&[0, 1, 2], &[0, 3], 2, "entry 1 is in column 3"),
    ];
    for (row_ptr, columns, values, fault) in cases {
        let error = Csr::new(2, 3, row_ptr.into(), columns.into(), vec![0.0; values]).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(fault), "{error}");
    }
    assert!(Csr::with_first_index(1, 1, 3, vec![1, 2], vec![0], vec![1.0]).is_err());
    assert!(Matrix::from_vec(2, 2, vec![0; 3]).is_err() && Matrix::from_padded(2, 2, 1, vec![0; 4]).is_err());
    assert!(Matrix::from_padded(2, 2, usize::MAX, vec![0; 4]).is_err());
}

#[test]
fn a_csr_may_count_from_one_and_its_values_may_be_written() {
    let a = runtime(1).register(Csr::with_first_index(1, 2, 3, vec![1, 2, 4], vec![3, 1, 2], vec![1, 2, 3]).unwrap());
    a.slice(1..).write().unwrap().values_mut()[0] = 7;
    assert_eq!(a.into_inner().unwrap(), Csr::new(2, 3, vec![0, 1, 3], vec![2, 0, 1], vec![1, 7, 3]).unwrap());
}

#[test]
fn into_inner_needs_the_whole_and_the_last_handle() {
    let v = runtime(1).register(vec![1u32, 2]);
    assert!(v.slice(..1).into_inner().unwrap_err().to_string().contains("a part"));
    assert!(v.clone().into_inner().unwrap_err().to_string().contains("last handle"));
    assert_eq!(v.into_inner().unwrap(), [1, 2]);
}

#[test]
fn a_temporary_reads_as_zeros_and_one_too_large_is_an_error() {
    let rt = runtime(1);
    assert_eq!(rt.temporary::<f32>(3).into_inner().unwrap(), [0.0; 3]);
    let huge = rt.temporary::<u32>(usize::MAX / 2);
    rt.submit(add::task(1, &huge).on(Target::Cpu)).unwrap();
    assert_eq!(rt.wait_all().unwrap_err().kind(), ErrorKind::Resource);
}

#[test]
fn a_write_may_not_overlap_another_argument_but_reads_may() {
    let (rt, other) = (runtime(1), runtime(1));
    let (v, sum) = (rt.register(vec![1u32; 4]), rt.variable(0));
    let error = rt.submit(copy::task(&v.slice(0..2), &v.slice(1..3))).unwrap_err();
    assert_eq!(error.to_string(), "cannot submit `copy`: argument `y` is written, and overlaps argument `x`");
    rt.submit(Task::closure((&v, &v, Mut(&sum)), |(a, b, sum)| *sum = a[0] + b[0])).unwrap();
    assert_eq!(sum.into_inner().unwrap(), 2);

    assert!(other.submit(add::task(1, &v)).unwrap_err().to_string().contains("another runtime"));
    let id = rt.submit(add::task(1, &v)).unwrap();
    assert!(other.wait(&id).is_err() && other.submit(Task::closure((), |()| {}).after(&id)).is_err());
}

#[test]
fn dropped_data_is_freed_after_its_tasks_and_arguments_are_dropped_once() {
    let (rt, token) = (runtime(2), Arc::new(()));
    let v = rt.register(vec![Arc::clone(&token)]);
    let (gate, large) = (hold(&rt, &v), ([0u64; 20], Arc::clone(&token)));
    rt.submit(Task::closure(&v, move |v| assert_eq!(Arc::strong_count(&v[0]) as u64, 3 + { large }.0[0]))).unwrap();
    drop(v);
    assert_eq!(Arc::strong_count(&token), 3);
    drop(gate);
    rt.wait_all().unwrap();
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_hundred_thousand_short_lived_handles_hold_little_memory() {
    let (rt, token) = (Runtime::builder().max_dropped_bytes(1 << 20).build().unwrap(), Arc::new(()));
    let total = rt.variable(0u64);
    for k in 0..100_000 {
        let v = rt.variable((k, Arc::clone(&token)));
        rt.submit(Task::closure((&v, Mut(&total)), |(v, total)| *total += v.0)).unwrap();
        assert!(Arc::strong_count(&token) < 5000);
    }
    assert_eq!(*total.read().unwrap(), 99_999 * 50_000);
}

#[test]
fn a_scope_waits_on_return_on_error_and_on_panic() {
    let (rt, mut mine) = (runtime(2), vec![0u32; 3]);
    for ending in 0..3 {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            rt.scope(|s| {
                let h = s.register(&mut mine);
                let guard = h.write()?;
                (0..100).try_for_each(|_| s.submit(Task::closure(Mut(&h), |h| add(1, h))).map(drop))?;
                // Nothing rests on a destructor.
                std::mem::forget((guard, h.clone()));
                assert_ne!(ending, 2);
                if ending == 1 { h.into_inner().map(drop) } else { Ok(()) }
            })
        }));
        assert_eq!(outcome.ok().map(|result| result.is_ok()), [Some(true), Some(false), None][ending]);
        assert_eq!(mine, [100 * (ending as u32 + 1); 3]);
    }
}

#[test]
fn a_scope_reports_poison_and_cancels_what_an_outer_guard_holds_up() {
    let (rt, mut mine, mut count) = (runtime(2), Matrix::from_fn(1, 1, |_, _| 5u32), 0);
    let failed = rt.scope(|s| s.submit(Task::closure(Mut(&s.register(&mut mine)), |_| Err("no"))));
    assert!(failed.unwrap_err().to_string().ends_with("no") && rt.wait_all().is_err());

    let outer = rt.register(vec![1u32]);
    let guard = outer.write().unwrap();
    let stuck = rt.scope(|s| {
        let count = s.borrow(&mut count);
        s.submit(Task::closure(Mut(&count), |count| *count += 1))?;
        s.submit(Task::closure((&outer, Mut(&count)), |(_, count)| *count += 10))
    });
    assert_eq!(stuck.unwrap_err().kind(), ErrorKind::Deadlock);
    drop(guard);
    assert!(rt.wait_all().unwrap_err().to_string().contains("cancelled"));
    assert_eq!(count, 1);
}

#[test]
fn empty_parts_conflict_with_nothing() {
    let rt = runtime(1);
    let parts = rt.register(Vec::<u32>::new()).split(2);
    rt.submit(Task::closure((&parts[0], Mut(&parts[1])), |(x, y)| copy(x, y))).unwrap();
    rt.wait_all().unwrap();
    assert_eq!(rt.stats().tasks(Target::Cpu), 1);
}
