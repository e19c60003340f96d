//! What moves, and what is evicted.

use starpu::ErrorKind;
use starpu::prelude::*;

use crate::common::skip;
use crate::{kinds, with_memory};

#[codelet]
fn add(by: u32, x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        x[i] += by;
    }
}

#[codelet]
fn combine(a: &[u32], b: &[u32], c: &mut [u32]) {
    for i in parallel(0..c.len()) {
        c[i] = c[i].wrapping_mul(3).wrapping_add(a[i] ^ b[i]);
    }
}

#[codelet]
fn scale(by: u32, mut a: MatrixMut<u32>) {
    for (i, j) in parallel((0..a.rows(), 0..a.cols())) {
        a[(i, j)] *= by;
    }
}

fn moved(rt: &Runtime, target: Target) -> (u64, u64) {
    (rt.stats().bytes_in(target), rt.stats().bytes_out(target))
}

#[test]
fn a_chain_of_a_thousand_tasks_moves_its_data_in_once_and_out_once() {
    for target in kinds() {
        let rt = Runtime::new().unwrap();
        let x = rt.register(vec![0u32; 100]);
        (0..1000).for_each(|_| _ = rt.submit(add::task(1, &x).on(target)).unwrap());
        assert_eq!([*x.read().unwrap().first().unwrap(), x.read().unwrap()[99]], [1000; 2]);
        assert_eq!((moved(&rt, target), rt.stats().tasks(target)), ((400, 400), 1000));
    }
}

#[test]
fn no_byte_moves_that_is_already_there() {
    for target in kinds() {
        let rt = Runtime::builder().devices(target, 1).build().unwrap();
        let (x, y) = (rt.register(vec![1u32; 100]), rt.temporary::<u32>(100));
        for part in [&x.slice(..60), &x.slice(40..), &x, &x.slice(10..20)] {
            rt.submit(combine::task(part, part, &y.slice(..part.len())).on(target)).unwrap();
        }
        assert_eq!(*x.read().unwrap(), [1; 100]);
        rt.wait_all().unwrap();
        assert_eq!(moved(&rt, target), (400, 0));

        x.slice(50..55).write().unwrap().fill(2);
        rt.submit(add::task(1, &x).on(target)).unwrap();
        assert_eq!(*x.slice(49..51).read().unwrap(), [2, 3]);
        x.discard();
        drop((x, y));
        assert_eq!(moved(&rt, target), (420, 8));
    }
}

#[test]
fn a_tile_takes_its_own_size_and_its_gaps_are_never_written_back() {
    for target in kinds() {
        let rt = with_memory(target, 256);
        let a = rt.register(Matrix::from_fn(100, 100, |_, _| 1u32));
        rt.submit(scale::task(5, &a.sub(10..18, 20..28)).on(target)).unwrap();
        rt.submit(scale::task(7, &a.sub(18.., ..)).on(Target::Cpu)).unwrap();
        let wanted = Matrix::from_fn(100, 100, |i, j| {
            if i >= 18 {
                7
            } else if i >= 10 && (20..28).contains(&j) {
                5
            } else {
                1
            }
        });
        assert!(a.into_inner().unwrap() == wanted);
        assert_eq!(moved(&rt, target), (256, 256));
    }
}

#[test]
fn a_device_that_holds_three_tiles_finishes_tasks_that_take_three_of_fifty() {
    for target in kinds() {
        let (rt, mut rng) = (with_memory(target, 3 * 1024), fastrand::Rng::with_seed(1));
        let mut wanted: Vec<Vec<u32>> = (0..50).map(|k| vec![k; 256]).collect();
        let all = rt.register(wanted.concat());
        let tiles = all.split(50);
        for _ in 0..500 {
            let [a, b, c] = rng.choose_multiple(0..50, 3)[..] else { unreachable!() };
            rt.submit(combine::task(&tiles[a], &tiles[b], &tiles[c]).on(target)).unwrap();
            let [a, b, c] = wanted.get_disjoint_mut([a, b, c]).unwrap();
            combine(a, b, c);
        }
        assert!(*all.read().unwrap() == wanted.concat());
    }
}

#[test]
fn a_lazily_allocated_working_set_of_ten_times_the_memory_reads_back_whole() {
    for target in kinds() {
        let rt = Runtime::builder().memory_limit(target, 4096).devices(target, 1).build().unwrap();
        let x = rt.temporary::<u32>(10 * 1024);
        for (k, part) in x.split(20).iter().enumerate().cycle().take(60) {
            rt.submit(add::task(k as u32, part).on(target)).unwrap();
        }
        // Dropping the runtime brings the rest home.
        rt.wait_all().unwrap();
        assert_eq!(rt.stats().evictions(), 58);
        drop(rt);
        assert!(x.into_inner().unwrap().iter().enumerate().all(|(at, &value)| value == 3 * (at as u32 / 512)));
    }
}

#[test]
fn the_least_recently_used_copy_is_evicted() {
    for target in kinds() {
        let rt = Runtime::builder().memory_limit(target, 512).devices(target, 1).build().unwrap();
        let parts = rt.register(vec![0u32; 3 * 64]).split(3);
        for k in [0, 1, 0, 2, 0] {
            rt.wait(&rt.submit(add::task(1, &parts[k]).on(target)).unwrap()).unwrap();
        }
        assert_eq!(moved(&rt, target), (3 * 256, 256));
    }
}

#[test]
fn a_task_larger_than_the_device_runs_elsewhere_or_fails_at_once() {
    for target in kinds() {
        let rt = Target::ALL
            .into_iter()
            .fold(Runtime::builder(), |builder, each| builder.memory_limit(each, 1024))
            .build()
            .unwrap();
        let x = rt.register(vec![0u32; 1 << 20]);
        let error = rt.submit(add::task(1, &x).on(target)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::NoWorker
                && error.to_string().contains("has 1024 bytes of memory, and the task needs 4194304"),
            "{error}"
        );
        assert!(
            rt.submit(add::task(1, &x.slice(..1)).on_device(target, 60))
                .unwrap_err()
                .to_string()
                .contains("there are only")
        );
        rt.submit(add::task(1, &x)).unwrap();
        assert_eq!((x.read().unwrap()[5], rt.stats().tasks(Target::Cpu)), (1, 1));
    }
}

#[test]
fn two_devices_share_what_they_read_and_cuda_ones_copy_directly() {
    for target in kinds() {
        let rt = Runtime::new().unwrap();
        if rt.devices(target).unwrap().len() < 2 {
            skip(&format!("copies between two {target} devices"), "there is one");
            continue;
        }
        let (x, sums) = (rt.register(vec![1u32; 64]), rt.temporary::<u32>(128).split(2));
        rt.submit(add::task(1, &x).on_device(target, 0)).unwrap();
        for device in [1, 0, 1, 0] {
            rt.submit(combine::task(&x, &x, &sums[device]).on_device(target, device)).unwrap();
        }
        rt.wait_all().unwrap();
        assert_eq!(
            (moved(&rt, target), rt.stats().bytes_in(Target::Cpu)),
            ((512, 256), if target == Target::Cuda { 0 } else { 256 })
        );
    }
}

#[test]
fn a_scope_brings_its_data_home_and_pinning_changes_no_result() {
    for target in kinds() {
        let (rt, mut mine) = (Runtime::new().unwrap(), vec![0u32; 100_000]);
        for _ in 0..2 {
            let round_trips = |h: VectorHandle<u32>| {
                (0..4).try_for_each(|_| {
                    rt.submit(add::task(1, &h).on(target)).and_then(|_| h.write().map(|mut h| h[0] += 10))
                })?;
                rt.submit(add::task(1, &h).on(target))
            };
            rt.scope(|s| round_trips(s.register(&mut mine[1..]))).unwrap();
        }
        assert_eq!(mine[..3], [0, 90, 10]);
    }
}

#[test]
fn an_opencl_binary_is_cached_and_a_damaged_one_is_built_again() {
    for target in kinds().filter(|target| *target == Target::OpenCl) {
        let home = tempfile::tempdir().unwrap();
        let run = || {
            let rt = Runtime::builder().home(home.path()).devices(target, 1).build().unwrap();
            let x = rt.register(vec![1u32]);
            rt.submit(add::task(1, &x).on(target)).unwrap();
            assert_eq!(x.into_inner().unwrap(), [2]);
            let [entry] = &std::fs::read_dir(home.path().join(".starpu/opencl")).unwrap().collect::<Vec<_>>()[..]
            else {
                panic!("not one entry")
            };
            let path = entry.as_ref().unwrap().path();
            (path.metadata().unwrap().modified().unwrap(), std::fs::read(&path).unwrap(), path)
        };
        let (first, second) = (run(), run());
        assert!(first == second);
        std::fs::write(&first.2, &first.1[..first.1.len() - 9]).unwrap();
        assert!(run().1.len() > first.1.len() - 9);
    }
}
