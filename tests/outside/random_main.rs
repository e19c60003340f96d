// The head of a crate of random codelets: it runs each on edge values, and compares every target with the direct call.

#![allow(warnings, arithmetic_overflow, unconditional_panic, overflowing_literals)]

use starpu::prelude::*;

type Direct = fn(i32, &[i64], &[f64], &mut [i64], &mut [f64]);
type AsTask = for<'t> fn(i32, &'t VectorHandle<i64>, &'t VectorHandle<f64>, &'t VectorHandle<i64>, &'t VectorHandle<f64>) -> Task<'t>;
type Case = (u64, Direct, AsTask);

const INTEGERS: [i64; 16] = [0, 1, -1, 2, 127, 128, -129, 255, 46341, 65535, 1 << 31, -(1 << 31), u32::MAX as i64, i64::MAX, i64::MIN, 0x1234_5678_9abc_def1];
const FLOATS: [f64; 16] = [0.0, -0.0, 1.0, -1.5, 0.1, 2.5, 300.0, -3e9, 1e19, 1e-40, 5e-324, 3.4e38, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn check(rt: &Runtime, &(seed, direct, task): &Case) -> bool {
    let mut agrees = true;
    for (round, s) in [0, -7, i32::MAX, 3].into_iter().enumerate() {
        // No two registers hold the same.
        let keys = (0..416).map(|k| (k + k / 16) % 16);
        let a: Vec<_> = keys.clone().map(|k| if round == 3 { k as i64 * 3 - 20 } else { INTEGERS[k * (2 * round + 1) % 16] }).collect();
        let f: Vec<_> = keys.map(|k| if round == 3 { k as f64 * 0.7 - 4.0 } else { FLOATS[k * (4 * round + 1) % 16] }).collect();
        let wanted = std::panic::catch_unwind(|| {
            let (mut out, mut real) = (vec![0; 506], vec![0.0; 303]);
            direct(s, &a, &f, &mut out, &mut real);
            println!("finished");
            format!("{out:?} {real:?}")
        });
        let (a, f) = (rt.register(a), rt.register(f));
        for target in std::env::args().skip(1) {
            let (out, real) = (rt.temporary(506), rt.temporary(303));
            rt.submit(task(s, &a, &f, &out, &real).on(target.parse().unwrap())).unwrap();
            let got = out.read().and_then(|out| Ok(format!("{out:?} {:?}", real.read()?)));
            if got.as_ref().ok() != wanted.as_ref().ok() || got.as_ref().is_err_and(|error| error.kind() != starpu::ErrorKind::Task) {
                eprintln!("seed {seed}, round {round}, on {target}:\n  got {got:?}\n  not {:?}", wanted.as_ref().ok());
                agrees = false;
            }
        }
    }
    agrees
}

fn main() -> std::process::ExitCode {
    std::panic::set_hook(Box::new(|_| {}));
    let mismatches = std::thread::scope(|threads| {
        let half = |cases: &'static [Case]| threads.spawn(move || {
            let rt = Runtime::new().unwrap();
            cases.iter().filter(|case| !check(&rt, case)).count()
        });
        CASES.chunks(CASES.len().div_ceil(2)).map(half).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).sum::<usize>()
    });
    u8::from(mismatches > 0).into()
}
