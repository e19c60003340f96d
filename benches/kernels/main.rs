//! `starpu::kernels` beside OpenBLAS, MKL, gemm, faer and CLBlast.
//!
//! Arguments pick suites, or give shapes as `m,n,k,a_t,b_t`. The skinny suite also draws `target/gemm.svg`.

#[path = "../../examples/common/cholesky.rs"]
mod cholesky;
#[path = "../common/mod.rs"]
mod common;
mod ours;
mod plot;
#[path = "../../examples/common/schur.rs"]
mod schur;
#[path = "../../examples/common/shapes.rs"]
mod shapes;

use std::process::Command;

use common::{Results, geometric_mean, own_process, peer};

const OURS: &str = "starpu-rs";
const PEERS: [&str; 4] = ["OpenBLAS", "MKL", "gemm", "faer"];
const SUITES: [&str; 6] = ["skinny", "large", "squares", "others", "tiled", "opencl"];

fn cases(suite: &str) -> Vec<String> {
    let deepbench = |skinny: bool| shapes::deepbench().filter(move |shape| (shape.m.min(shape.n) <= 128) == skinny);
    let squares = |sides: &[usize]| sides.iter().map(|side| format!("{side},{side},{side},n,n")).collect();
    match suite {
        "skinny" => deepbench(true).map(|shape| shape.to_string()).collect(),
        // The rest take up to ten seconds a product.
        "large" => {
            deepbench(false).filter(|shape| shape.flop() < 8e10).step_by(2).map(|shape| shape.to_string()).collect()
        }
        "squares" => squares(&[64, 200, 576, 1088, 2112]),
        "others" => [
            "5000,3,777,n,n",
            "999,50,3001,t,n",
            "20,3000,900,n,t",
            "3000,3000,24,n,n",
            "301,299,1203,t,t",
            "100,100,90000,t,n",
        ]
        .map(String::from)
        .into(),
        "tiled" => vec!["schur".into(), "cholesky".into()],
        "opencl" => squares(&[256, 500, 1024]),
        shape => vec![shape.into()],
    }
}

fn contenders(suite: &str) -> Vec<Command> {
    let with = |program: &str, arguments: &[&str]| {
        peer(program).map(|mut peer| {
            peer.args(arguments);
            peer
        })
    };
    let blas = |name: &str, prefix| with("blas", &[name, &format!("{}/{name}.so", common::PEERS), prefix]);
    let peers = match suite {
        "opencl" => vec![with("clblast", &[])],
        "tiled" => vec![blas("OpenBLAS", "scipy_"), blas("MKL", "")],
        _ => vec![
            blas("OpenBLAS", "scipy_"),
            blas("MKL", ""),
            with("rust_gemm", &["gemm"]),
            with("rust_gemm", &["faer"]),
            with("roofline", &[]),
        ],
    };
    [own_process(&["contend", if suite == "opencl" { "opencl" } else { "cpu" }])]
        .into_iter()
        .chain(peers.into_iter().flatten())
        .collect()
}

fn summarize(results: &Results, cases: &[String]) -> Option<()> {
    let ratios = |peers: &[&str]| -> Option<Vec<_>> {
        let best = |case| peers.iter().filter_map(|peer| results.get(peer, case)).reduce(f64::max);
        cases.iter().map(|case| Some(results.get(OURS, case)? / best(case)?)).collect()
    };
    let (openblas, best, roofline) = (ratios(&PEERS[..1])?, ratios(&PEERS)?, ratios(&["roofline"])?);
    for (name, ratios) in [("OpenBLAS", &openblas), ("the best peer", &best), ("the roofline", &roofline)] {
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!("over {name}: {:.2} in the geometric mean, {least:.2} at least", geometric_mean(ratios.clone()));
    }
    let credited =
        openblas.iter().zip(&roofline).map(|(&ratio, &share)| if share >= 0.85 { ratio.max(2.0) } else { ratio });
    println!("over OpenBLAS, where 85% of the roofline counts as 2: {:.2}", geometric_mean(credited));
    Some(())
}

fn main() {
    let arguments = common::arguments();
    if let [first, target, cases @ ..] = &arguments[..]
        && first == "contend"
    {
        return ours::contend(target.parse().unwrap(), cases);
    }
    for suite in if arguments.is_empty() { SUITES.map(String::from).into() } else { arguments } {
        let (cases, mut results) = (cases(&suite), Results::default());
        let rounds = if ["skinny", "large"].contains(&&*suite) { 1 } else { 3 };
        for few in (0..rounds).flat_map(|_| cases.chunks(if suite == "skinny" { 4 } else { 1 })) {
            contenders(&suite).iter_mut().for_each(|contender| results.run(contender.args(few)));
        }
        println!("\n{suite}\n");
        results.print();
        summarize(&results, &cases);
        if suite == "skinny" {
            plot::draw(concat!(env!("CARGO_MANIFEST_DIR"), "/target/gemm.svg"), &results, &cases).unwrap();
        }
    }
}
