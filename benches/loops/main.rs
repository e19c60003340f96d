//! Codelets on the CPU, beside the same loops in ISPC, in C with OpenMP, and under rayon. Arguments pick kernels or sizes.

#[path = "../common/mod.rs"]
mod common;
mod kernels;
mod shapes;

use common::{Results, geometric_mean, measure, own_process, peer, seconds, uniform};
use starpu::prelude::*;

const OURS: &str = "starpu-rs";

/// One contender, on one kernel of `n` elements.
struct Bench<'b> {
    contender: &'b str,
    kernel: &'b str,
    n: usize,
}

trait Element: Copy + Default + Into<f64> + Send + Sync + 'static {
    const FROM_UNIFORM: fn(f64) -> Self;
}
impl Element for f32 {
    const FROM_UNIFORM: fn(f64) -> Self = |value| value as f32;
}
impl Element for f64 {
    const FROM_UNIFORM: fn(f64) -> Self = |value| value;
}
impl Element for u32 {
    const FROM_UNIFORM: fn(f64) -> Self = |value| (value * 4_294_967_296.0) as u32;
}

type Call<T> = fn(usize, &[T], &[T], &mut [T]);
type MakeTask<T> = for<'t> fn(usize, &'t VectorHandle<T>, &'t VectorHandle<T>, &'t VectorHandle<T>) -> Task<'t>;

impl Bench<'_> {
    fn run<T: Element>(&self, task: MakeTask<T>, direct: Call<T>, rayon: Call<T>) {
        let (&Self { contender, kernel, n }, mut state) = (self, 1);
        let [a, b]: [Vec<T>; 2] = [(); 2].map(|()| (0..n).map(|_| T::FROM_UNIFORM(uniform(&mut state))).collect());
        // A histogram needs its 256 bins.
        let (side, mut y) = (n.isqrt(), vec![T::default(); if kernel == "histogram" { 256 } else { n }]);
        let calls = if n < 1000 { 1000 } else { 1 };
        let time = |call: &mut dyn FnMut()| {
            (call(), measure(2, 0.15, || seconds(|| (0..calls).for_each(|_| call())))).1 / calls as f64
        };
        let time = if contender == OURS {
            let rt = Runtime::new().unwrap();
            let [a, b, result] = [a, b, y].map(|data| rt.register(data));
            let time = time(&mut || rt.submit(task(side, &a, &b, &result)).and_then(|_| rt.wait_all()).unwrap());
            y = result.into_inner().unwrap();
            time
        } else {
            let call = std::hint::black_box(if contender == "rayon" { rayon } else { direct });
            time(&mut || call(side, &a, &b, &mut y))
        };
        println!("{contender} {kernel}@{n} {} µs", time * 1e6);
        println!("{contender} {kernel}@{n}.sum {} -", y.into_iter().map(Into::into).sum::<f64>());
    }
}

fn main() {
    let arguments = common::arguments();
    if let [first, contender, kernel, n] = &arguments[..]
        && first == "contend"
    {
        return kernels::run(&Bench { contender, kernel, n: n.parse().unwrap() });
    }
    let chosen = |all: &[&'static str]| {
        let some: Vec<_> = all.iter().copied().filter(|one| arguments.iter().any(|argument| argument == one)).collect();
        if some.is_empty() { all.to_vec() } else { some }
    };
    for n in chosen(&["100", "100000", "100000000"]) {
        let (mut results, kernels) = (Results::default(), chosen(kernels::NAMES));
        let peers: &[_] = if n == "100" { &["direct"] } else { &["ISPC", "OpenMP", "rayon"] };
        for kernel in (0..if n.len() < 7 { 9 } else { 3 }).flat_map(|_| &kernels) {
            for name in [OURS].iter().chain(peers) {
                let command = if ["ISPC", "OpenMP"].contains(name) {
                    peer(&format!("loops_{name}"))
                } else {
                    Some(own_process(&["contend"]))
                };
                command.into_iter().for_each(|mut command| results.run(command.args([name, kernel, n])));
            }
        }
        results.check_sums(1e-2);
        results.print();
        for name in peers {
            let case = |kernel: &&str| format!("{kernel}@{n}");
            let ratios: Vec<_> = kernels
                .iter()
                .map(case)
                .filter_map(|case| Some(results.get(name, &case)? / results.get(OURS, &case)?))
                .collect();
            let least = ratios.iter().copied().fold(f64::NAN, f64::min);
            println!("speed over {name}: {:.2} in the geometric mean, {least:.2} at least", geometric_mean(ratios));
        }
        println!();
    }
}
