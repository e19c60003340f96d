//! Prices European options: structs as data, an enum as an argument, and transcendental functions.

mod common;

use clap::Parser;
use starpu::prelude::*;

#[device]
#[derive(Clone, Copy)]
struct Contract {
    spot: f32,
    strike: f32,
    years: f32,
}

#[device]
#[derive(Clone, Copy)]
enum Right {
    Call,
    Put,
}

/// The normal distribution function, by formula 26.2.17 of Abramowitz and Stegun.
#[device]
fn normal(x: f32) -> f32 {
    const TERMS: [f32; 5] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54];
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let tail =
        (-0.5 * x * x).exp() / std::f32::consts::TAU.sqrt() * TERMS.iter().fold(0.0, |sum, term| (sum + term) * t);
    if x > 0.0 { 1.0 - tail } else { tail }
}

#[codelet]
fn price(right: Right, rate: f32, volatility: f32, contracts: &[Contract], prices: &mut [f32]) {
    for i in parallel(0..contracts.len()) {
        let Contract { spot, strike, years } = contracts[i];
        let spread = volatility * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
        let discounted = strike * (-rate * years).exp();
        let call = spot * normal(d1) - discounted * normal(d1 - spread);
        prices[i] = match right {
            Right::Call => call,
            Right::Put => call - spot + discounted,
        };
    }
}

/// Prices random options by the Black-Scholes formula.
#[derive(Parser)]
struct Args {
    /// The number of options [default: 10000000]
    #[arg(long)]
    size: Option<usize>,
    /// Price puts, and not calls.
    #[arg(long)]
    puts: bool,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> starpu::Result<()> {
    let Args { size, puts, common } = Args::parse();
    let (n, right, mut rng) = (
        common.size(size, 10_000_000, 100_000),
        if puts { Right::Put } else { Right::Call },
        fastrand::Rng::with_seed(1),
    );
    let contract =
        |_| Contract { spot: 5.0 + 25.0 * rng.f32(), strike: 1.0 + 99.0 * rng.f32(), years: 0.25 + 9.75 * rng.f32() };
    let (contracts, mut wanted): (Vec<_>, _) = ((0..n).map(contract).collect(), vec![0.0; n]);
    let direct = common::time_direct(|| price(right, 0.02, 0.3, &contracts, &mut wanted));

    let rt = Runtime::new()?;
    let (contracts, prices) = (rt.register(contracts), rt.temporary(n));
    let seconds =
        common::best_of(5, &rt, || common.submit(&rt, price::task(right, 0.02, 0.3, &contracts, &prices)).map(drop))?;
    // `exp` and `ln` may differ in their last bits from one target to another.
    let agrees = prices.read()?.iter().zip(&wanted).all(|(got, wanted)| (got - wanted).abs() < 1e-4);
    common::report(&rt, &format!("{n} options"), seconds, direct);
    common::check(agrees, "a price differs from the direct call's")
}
