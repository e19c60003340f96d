//! The shapes of matrix products.

use std::fmt;

use starpu::prelude::*;

/// `C` is `m` x `n`, and the inner size is `k`.
#[derive(Clone, Copy)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub op_a: Op,
    pub op_b: Op,
}

pub fn deepbench() -> impl Iterator<Item = Shape> {
    include_str!("../data/deepbench-train.csv").lines().skip(1).map(Shape::parse)
}

impl Shape {
    /// Reads `m,n,k,a_t,b_t`.
    pub fn parse(line: &str) -> Self {
        let fields: Vec<_> = line.split(',').collect();
        let [m, n, k] = [0, 1, 2].map(|at| fields[at].parse().expect("a size"));
        let [op_a, op_b] = [3, 4].map(|at| if fields[at] == "t" { Op::T } else { Op::N });
        Self { m, n, k, op_a, op_b }
    }

    /// The rows and columns of `A`, `B` and `C`.
    pub fn stored(self) -> [(usize, usize); 3] {
        let before = |op, rows, cols| if op == Op::N { (rows, cols) } else { (cols, rows) };
        [before(self.op_a, self.m, self.k), before(self.op_b, self.k, self.n), (self.m, self.n)]
    }

    pub fn flop(self) -> f64 {
        2.0 * (self.m * self.n * self.k) as f64
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = [self.op_a, self.op_b].map(|op| if op == Op::N { 'n' } else { 't' });
        write!(f, "{},{},{},{a},{b}", self.m, self.n, self.k)
    }
}
