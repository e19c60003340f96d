//! Weighs a loop in lanes against the same loop in scalar code.

use super::{Survey, WIDEST};
use crate::ir::*;
use crate::plan::cost::{GUESS, own_weight};

/// Scalar operations that one vector operation stands for, allowing for 64-bit elements.
const VECTOR: f64 = 8.0;
/// The cost of each lane's element in a gather or a scatter.
const GATHER: f64 = 1.5;
/// How many turns a loop makes for one that a lane needs, if lanes leave it at different times.
const DIVERGENCE: f64 = 2.5;
/// Lanes that each walk through memory on their own must be few, or they evict each other.
const FEW: u64 = 8;

pub struct Verdict {
    pub gain: f64,
    pub width: u64,
    /// Whether LLVM vectorizes the loop as it stands.
    pub is_plain: bool,
}

struct Scales<'s> {
    tables: &'s Tables,
    survey: &'s Survey,
    scalar: f64,
    vector: f64,
    verdict: Verdict,
}

pub fn judge(tables: &Tables, survey: &Survey, body: &Block) -> Verdict {
    let verdict = Verdict { gain: 1.0, width: WIDEST, is_plain: true };
    let mut scales = Scales { tables, survey, scalar: 1.0, vector: 0.2, verdict };
    scales.block(body, 1.0, 1.0);
    Verdict { gain: (scales.scalar / scales.vector).clamp(1.0, 2.0 * VECTOR), ..scales.verdict }
}

impl Scales<'_> {
    fn block(&mut self, block: &Block, turns: f64, waste: f64) {
        for stmt in block.iter().filter(|stmt| !self.survey.rare.contains(&stmt.id)) {
            let (mut scalar, mut vector) = (0.0, 0.0);
            let mut add = |costs: (f64, f64)| (scalar, vector) = (scalar + costs.0, vector + costs.1);
            stmt.kind.exprs().into_iter().for_each(|expr| expr.each(&mut |expr| add(self.operation(expr, turns))));
            match &stmt.kind {
                Kind::Assign(Target::Memory(access), ..) => add(self.access(access, turns)),
                Kind::Atomic(..) => add((2.0, 3.0)),
                // Each addition waits for the one before.
                Kind::Assign(Target::Var(_), Some(_), value) if value.ty.is_float() => add((3.0, 1.0 / VECTOR)),
                Kind::Assign(..) | Kind::Check(..) | Kind::If(..) => add((1.0, 2.0 / VECTOR)),
                _ => {}
            }
            (self.scalar, self.vector) = (self.scalar + turns * scalar, self.vector + turns * waste * vector);
            self.verdict.is_plain &=
                matches!(stmt.kind, Kind::Let(..) | Kind::Assign(Target::Memory(_), ..) | Kind::Block(..));
            let (turns, waste) = match &stmt.kind {
                Kind::For(_) | Kind::Loop(_)
                    if self.survey.parts_lanes(&stmt.kind) || self.survey.loses_lanes(stmt) =>
                {
                    (turns * GUESS, waste * DIVERGENCE)
                }
                Kind::For(each) if let Some(end) = each.end.as_int() => (turns * (end as f64).clamp(1.0, 1e3), waste),
                Kind::For(_) | Kind::Loop(_) => (turns * GUESS, waste),
                _ => (turns, waste),
            };
            stmt.kind.blocks().for_each(|inner| self.block(inner, turns, waste));
        }
    }

    /// The cost of an expression's last step for one iteration, in scalar code and in lanes.
    fn operation(&mut self, expr: &Expr, turns: f64) -> (f64, f64) {
        let weight = own_weight(expr);
        match &*expr.node {
            _ if !self.survey.varies(expr) => (weight / 2.0, weight / WIDEST as f64),
            Node::Load(access) => self.access(access, turns),
            _ if self.survey.is_linear(expr) => (0.0, 0.0),
            Node::Op(Op::Div | Op::Rem, args) if expr.ty.is_int() && !args[1].is_literal() => (weight, weight + 0.5),
            Node::Op(Op::Rem, _) if expr.ty.is_float() => (40.0, 41.0),
            Node::Op(Op::Math(_), _) if weight > 8.0 => (weight, weight + 1.0),
            node => {
                self.verdict.is_plain &= !matches!(node, Node::Op(Op::Lanewise(_), _));
                if expr.ty.bytes() == 8 && turns > 1.0 {
                    self.verdict.width = self.verdict.width.min(WIDEST / 2);
                }
                (weight, weight / VECTOR)
            }
        }
    }

    fn access(&mut self, access: &Access, turns: f64) -> (f64, f64) {
        let (tables, survey) = (self.tables, self.survey);
        let size = Expr::index(tables.measure(&tables.buffers[access.buffer].element).0);
        let address = access.position().mul(&size).add(&tables.path_offset(access));
        let stride = survey.stride(&address).map(|bytes| bytes.abs() / i128::from(tables.scalar_at(access).bytes()));
        self.verdict.is_plain &= stride == Some(1);
        match stride {
            Some(..=1) => (1.0, 1.0 / VECTOR),
            Some(..=4) => (1.0, 3.0 / VECTOR),
            _ if survey.is_linear(&address) && turns >= GUESS => {
                self.verdict.width = FEW;
                // The processor does not prefetch for a gather.
                (1.0, 4.0 * GATHER)
            }
            _ => (1.0, GATHER),
        }
    }
}
