//! The proofs against brute force: random index expressions, run at small sizes by an interpreter of the IR.

use std::collections::HashMap;

use fastrand::Rng;

use crate::front::items::{Arena, Context};
use crate::ir::*;

type Touch = (Vec<i128>, bool, bool);

/// Runs proved code, and panics on an access that is out of bounds or that races.
struct Machine {
    /// `n`, `m` and `k`.
    values: [i128; 3],
    rows: i128,
    cols: i128,
    vars: HashMap<VarId, Expr>,
    /// While a loop runs in parallel: its iteration, and for each element who touched it, wrote it, and atomically.
    iteration: Option<Vec<i128>>,
    touches: HashMap<(BufferId, i128), Vec<Touch>>,
    ran_in_parallel: bool,
}

enum Stop {
    Failed,
    Break(Label),
}

impl Machine {
    fn number(&self, expr: &Expr) -> i128 {
        let value = expr.map(&mut |expr| match &*expr.node {
            Node::Var(var) => self.vars[var].clone(),
            Node::Op(Op::Input(Input::Value(offset)), _) => Expr::int(self.values[*offset as usize / 8], expr.ty),
            // The vector comes first, and has as many elements as the matrix.
            Node::Op(Op::Input(Input::Shape(0, _)), _) => Expr::int(self.rows * self.cols, expr.ty),
            Node::Op(Op::Input(Input::Shape(_, field)), _) => {
                Expr::int(if *field == "cols" { self.cols } else { self.rows }, expr.ty)
            }
            Node::Op(Op::Opaque, args) => args[0].clone(),
            Node::Op(Op::Div | Op::Rem, _) => panic!("a division by zero has lost its check"),
            Node::Op(Op::NonNegative, terms) => {
                let term = |term: &Expr| {
                    let Node::Op(Op::Term(scale), factors) = &*term.node else { unreachable!() };
                    factors.iter().try_fold(*scale, |product, factor| product.checked_mul(factor.as_int().unwrap()))
                };
                Expr::truth(
                    terms.iter().try_fold(0i128, |sum, next| sum.checked_add(term(next)?)).is_some_and(|sum| sum >= 0),
                )
            }
            _ => expr,
        });
        value.as_int().unwrap_or_else(|| panic!("{value:?}"))
    }

    fn touch(&mut self, access: &Access, writes: bool, atomic: bool) {
        let (row, col) = (self.number(&access.row), access.column.as_ref().map(|column| self.number(&column.0)));
        assert!(col.map_or(row < self.rows * self.cols, |col| row < self.rows && col < self.cols), "out of bounds");
        if let Some(iteration) = &self.iteration {
            let earlier = self.touches.entry((access.buffer, row + col.unwrap_or(0) * self.rows)).or_default();
            assert!(
                earlier.iter().all(|other| other.0 == *iteration || !(writes || other.1) || atomic && other.2),
                "a race"
            );
            earlier.push((iteration.clone(), writes, atomic));
        }
    }

    fn set(&mut self, tables: &Tables, var: VarId, value: i128) {
        self.vars.insert(var, Expr::int(value, tables.vars[var].ty));
    }

    fn run(&mut self, tables: &Tables, block: &Block) -> Result<(), Stop> {
        for stmt in block {
            match &stmt.kind {
                Kind::Let(var, value) if let Node::Load(access) = &*value.node => {
                    self.touch(access, false, false);
                    self.set(tables, *var, 1);
                }
                Kind::Let(var, value) | Kind::Assign(Target::Var(var), None, value) => {
                    self.set(tables, *var, self.number(value))
                }
                Kind::Assign(Target::Var(var), Some(op), value) => {
                    self.set(tables, *var, self.number(&tables.read(*var).binary(*op, value)))
                }
                Kind::Declare(var) => self.set(tables, *var, 0),
                Kind::Assign(Target::Memory(access), ..) => self.touch(access, true, false),
                Kind::Atomic(access, ..) => self.touch(access, true, true),
                Kind::Assume(fact) => assert_eq!(self.number(fact), 1, "a false fact"),
                Kind::Check(condition, ..) if self.number(condition) == 0 => return Err(Stop::Failed),
                Kind::Check(..) => {}
                Kind::If(condition, then, otherwise) => {
                    self.run(tables, if self.number(condition) == 1 { then } else { otherwise })?
                }
                Kind::Break(label) => return Err(Stop::Break(*label)),
                Kind::Block(label, body) => match self.run(tables, body) {
                    Err(Stop::Break(target)) if target == *label => {}
                    other => other?,
                },
                Kind::For(each) => {
                    for value in (self.number(&each.start)..self.number(&each.end)).take(12) {
                        self.set(tables, each.var, value);
                        self.run(tables, &each.body)?;
                    }
                }
                Kind::Parallel(each) => self.parallel(tables, each)?,
                _ => unreachable!("the generator writes nothing else"),
            }
        }
        Ok(())
    }

    fn parallel(&mut self, tables: &Tables, each: &Parallel) -> Result<(), Stop> {
        let counts: Vec<_> = each.axes.iter().map(|axis| self.number(&axis.1).min(12)).collect();
        let (is_parallel, mut result) = (self.number(&each.in_order) == 0, Ok(()));
        for flat in 0..counts.iter().product() {
            let point = [flat % counts[0], flat / counts[0]];
            each.axes.iter().zip(point).for_each(|(axis, value)| self.set(tables, axis.0, value));
            self.iteration = is_parallel.then(|| point.to_vec());
            self.ran_in_parallel |= is_parallel && flat > 0;
            // The other iterations are running too when one fails.
            result = result.and(self.run(tables, &each.body));
        }
        self.iteration = None;
        result
    }
}

fn pick(rng: &mut Rng, choices: &[&str]) -> String {
    choices[rng.usize(..choices.len())].to_owned()
}

fn index(rng: &mut Rng, vars: &[&str], depth: u32) -> String {
    let fixed = pick(rng, &["n", "m", "k", "1", "2", "3", "(n - 1)", "(k + 1)"]);
    if depth == 0 {
        return if rng.u8(..5) == 0 { format!("({fixed} as usize)") } else { pick(rng, vars) };
    }
    let [a, b] = [depth - 1, rng.u32(..depth)].map(|depth| index(rng, vars, depth));
    match rng.u8(..24) {
        0..5 => format!("({a} * {fixed} + {b})"),
        5..8 => format!("({a} + {fixed})"),
        8..10 => format!("({a} {} {b})", pick(rng, &["+", "-", "*"])),
        10 => format!("({fixed} - {a})"),
        11 => format!("({a} - {fixed})"),
        12..14 => format!("({a} {} {fixed})", pick(rng, &["/", "%", "&", ">>", "<<"])),
        14 => format!("{a}.{}({b})", pick(rng, &["min", "max", "saturating_sub", "abs_diff"])),
        15 => format!(
            "(({a} as {} {} {fixed} as {0}) as usize)",
            pick(rng, &["i8", "u8", "i32", "isize"]),
            pick(rng, &["*", "-", "/", "%", "+"])
        ),
        16 => format!("({a} * (1 << 63))"),
        17 => format!("(if {a} < {fixed} {{ {b} }} else {{ {a} }})"),
        _ => a,
    }
}

fn codelet(rng: &mut Rng) -> String {
    let range = |rng: &mut Rng| {
        pick(
            rng,
            &[
                "0..n",
                "0..m",
                "1..n - 1",
                "k + 1..n",
                "0..n / 2",
                "k..=m",
                "(0..n).step_by(2)",
                "(k..n).step_by(m)",
                "0..4usize",
                "0..y.len()",
            ],
        )
    };
    let (head, vars): (_, &[&str]) = match rng.u8(..3) {
        0 => (format!("for i in parallel({}) {{ {{", range(rng)), &["i"]),
        1 => (format!("for (i, j) in parallel(({}, {})) {{ {{", range(rng), range(rng)), &["i", "j"]),
        _ => (
            format!(
                "for i in parallel({}) {{ for j in {} {{",
                range(rng),
                pick(rng, &["0..m", "0..i", "i..i + 2", "(0..2usize).rev()"])
            ),
            &["i", "j"],
        ),
    };
    let is_matrix = rng.u8(..3) == 0;
    let place = |rng: &mut Rng| match rng.u32(..3) {
        depth if is_matrix => format!("a[({}, {})]", index(rng, vars, depth.min(1)), index(rng, vars, 0)),
        depth => format!("y[{}]", index(rng, vars, depth)),
    };
    let (written, other) = (place(rng), place(rng));
    let write = pick(
        rng,
        &[
            &format!("{written} = i"),
            &format!("{written} = {written} / 3"),
            &format!("{written} = {other}"),
            &format!("{written} += {other}"),
            &format!("{written} += 1; {other} += 2"),
        ],
    );
    let condition =
        format!("{} {} {}", index(rng, vars, 1), pick(rng, &["<", "!=", "==", ">="]), index(rng, &["n", "i"], 0));
    let body = pick(
        rng,
        &[
            &write,
            &write,
            &format!("if {condition} {{ {write} }}"),
            &format!("if {condition} {{ continue; }} {write}"),
            &format!("assert!({condition}); {write}"),
        ],
    );
    format!("fn f(n: usize, m: usize, k: usize, y: &mut [usize], mut a: MatrixMut<usize>) {{ {head} {body}; }} }} }}")
}

#[test]
fn no_accepted_loop_races_or_goes_out_of_bounds() {
    let cases = std::env::var("STARPU_TEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let mut ran_in_parallel = 0;
    for seed in 0..cases {
        let (mut rng, arena) = (Rng::with_seed(seed), Arena::new());
        let source = codelet(&mut rng);
        let (item, mut cx) = (syn::parse_str(&source).unwrap(), Context::new(&arena));
        let params = ["n", "m", "k", "y", "a"].map(|name| (name.to_owned(), true));
        let function = cx.function(&item).unwrap_or_else(|error| panic!("{source}: {error:?}"));
        let Ok((lowered, _)) = crate::compile::check(&cx.library, &function, &[], &params) else { continue };
        let mut any = false;
        for _ in 0..40 {
            let values = [(); 3].map(|()| {
                if rng.u8(..12) == 0 { [1 << 63, u64::MAX.into(), 128, 256][rng.usize(..4)] } else { rng.i128(0..7) }
            });
            let (vars, touches, size) = (HashMap::new(), HashMap::new(), [rng.i128(0..8), 1000][rng.usize(..2)]);
            let mut machine = Machine {
                values,
                rows: size,
                cols: rng.i128(1..8),
                vars,
                iteration: None,
                touches,
                ran_in_parallel: false,
            };
            let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                machine.run(&lowered.tables, &lowered.body).is_ok()
            }));
            any |= run.unwrap_or_else(|_| panic!("{source}\nwith {values:?}, {} x {}", machine.rows, machine.cols))
                && machine.ran_in_parallel;
        }
        ran_in_parallel += u64::from(any);
    }
    assert!(ran_in_parallel > cases / 5, "only {ran_in_parallel} loops were accepted and ran in parallel");
}
