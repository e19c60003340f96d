//! Weighs a loop in lanes against the same loop in scalar code, and chooses how many lanes it gets.

use super::{Spread, Survey, narrowed};
use crate::ir::*;
use crate::plan::cost::{GUESS, own_weight};

/// Scalar operations that one vector operation stands for, allowing for 64-bit elements.
const VECTOR: f64 = 8.0;
/// The cost of each lane's element in a gather or a scatter.
const GATHER: f64 = 1.2;
/// How many turns a loop makes for one that a lane needs, if lanes leave it at different times.
const DIVERGENCE: f64 = 2.5;
/// The methods that `starpu_core`'s vectors have.
const METHODS: [&str; 15] = [
    "abs",
    "sqrt",
    "floor",
    "ceil",
    "round",
    "round_ties_even",
    "trunc",
    "copysign",
    "mul_add",
    "exp",
    "tanh",
    "ln",
    "sin",
    "cos",
    "powf",
];

pub fn has_method(name: &str) -> bool {
    METHODS.contains(&name)
}

pub struct Verdict {
    pub gain: f64,
    pub units: u64,
    /// Whether LLVM does better with the loop as it stands. It vectorizes straight code, and knows more than the vectors
    /// do about narrow integers and about the fields of small structs.
    pub is_for_llvm: bool,
    /// Whether it takes one scalar from each of many cache lines, as a transposition does.
    pub is_crosswise: bool,
}

struct Scales<'s> {
    tables: &'s Tables,
    survey: &'s Survey,
    scalar: f64,
    vector: f64,
    units: u64,
    is_straight: bool,
    is_packed: bool,
    is_crosswise: bool,
}

pub fn judge(tables: &Tables, survey: &Survey, body: &Block) -> Verdict {
    let mut scales = Scales {
        tables,
        survey,
        scalar: 1.0,
        vector: 0.2,
        units: 4,
        is_straight: true,
        is_packed: false,
        is_crosswise: false,
    };
    scales.block(body, 1.0, 1.0);
    let Scales { scalar, vector, units, is_straight, is_packed, is_crosswise, .. } = scales;
    Verdict {
        gain: (scalar / vector).clamp(1.0, 2.0 * VECTOR),
        units,
        is_for_llvm: is_straight && is_packed,
        is_crosswise,
    }
}

impl Scales<'_> {
    fn block(&mut self, block: &Block, turns: f64, waste: f64) {
        for stmt in block {
            let (mut scalar, mut vector) = (0.0, 0.0);
            let mut add = |costs: (f64, f64)| (scalar, vector) = (scalar + costs.0, vector + costs.1);
            stmt.kind.exprs().into_iter().for_each(|expr| expr.each(&mut |expr| add(self.operation(expr))));
            stmt.kind.each_access(&mut |access| add(self.access(access, turns)));
            match &stmt.kind {
                Kind::Atomic(..) => add((2.0, 3.0)),
                // Each addition waits for the one before.
                Kind::Assign(Target::Var(_), Some(_), value) if value.ty.is_float() => add((3.0, 1.0 / VECTOR)),
                Kind::Assign(..) | Kind::Check(..) | Kind::If(..) => add((1.0, 2.0 / VECTOR)),
                _ => {}
            }
            (self.scalar, self.vector) = (self.scalar + turns * scalar, self.vector + turns * waste * vector);
            self.is_straight &= matches!(stmt.kind, Kind::Let(..) | Kind::Assign(Target::Memory(_), ..));
            let (turns, waste) = match &stmt.kind {
                Kind::For(_) | Kind::Loop(_) if self.survey.loses_lanes(stmt) => (turns * GUESS, waste * DIVERGENCE),
                Kind::For(each) if let Some(end) = each.end.as_int() => (turns * (end as f64).clamp(1.0, 1e3), waste),
                Kind::For(_) | Kind::Loop(_) => (turns * GUESS, waste),
                _ => (turns, waste),
            };
            stmt.kind.blocks().for_each(|inner| self.block(inner, turns, waste));
        }
    }

    /// The cost of an expression's last step for one iteration, in scalar code and in lanes.
    fn operation(&mut self, expr: &Expr) -> (f64, f64) {
        let weight = own_weight(expr);
        if !self.survey.varies(expr) {
            return (weight / 2.0, weight / 64.0);
        } else if self.survey.step(expr).is_some() {
            return (0.0, 0.0);
        } else if expr.ty.bytes() == 8 && narrowed(expr).is_none() || weight > 8.0 {
            self.units = self.units.min(2);
        }
        self.is_packed |= expr.ty.is_int() && expr.ty.bytes() < 4;
        match &*expr.node {
            Node::Load(_) => (0.0, 0.0),
            Node::Op(Op::Div | Op::Rem, args) if expr.ty.is_int() && !args[1].is_literal() => {
                self.is_straight = false;
                (weight, weight / 4.0)
            }
            Node::Op(Op::Rem, _) if expr.ty.is_float() => (40.0, 41.0),
            Node::Op(Op::Math(name), _) if weight > 8.0 && !has_method(name) => (weight, weight + 1.0),
            node => {
                let saturates = matches!(node, Node::Op(Op::Cast, args) if args[0].ty.is_float() && expr.ty.is_int());
                self.is_straight &= weight <= 8.0 && !saturates;
                (weight, weight / VECTOR)
            }
        }
    }

    fn access(&mut self, access: &Access, turns: f64) -> (f64, f64) {
        let vector = match self.survey.spread(self.tables, access) {
            Spread::Even { step, .. } if step.is(0) => return (0.0, 0.0),
            Spread::Even { step, when } if let Some(step @ 1..=4) = step.as_int() => {
                (self.is_straight, self.is_packed) = (self.is_straight && when.is(1), self.is_packed || step > 1);
                return (1.0, step as f64 / VECTOR);
            }
            // Lanes that each walk through memory on their own must be few, or they evict each other.
            Spread::Even { .. } if turns >= GUESS => {
                self.units = 1;
                GATHER
            }
            Spread::Near => 4.0 / VECTOR,
            Spread::Even { .. } => {
                (self.units, self.is_crosswise) = (self.units.min(2), true);
                GATHER
            }
            Spread::Anywhere => GATHER,
        };
        self.is_straight = false;
        (1.0, vector)
    }
}
