//! Finds the variables that differ between lanes, and the blocks that lanes leave at different times.

use std::collections::{HashMap, HashSet};

use crate::ir::*;

#[derive(Default)]
pub struct Survey {
    /// A lane's number.
    pub lane: VarId,
    pub varying: HashSet<VarId>,
    pub divergent: HashSet<Label>,
    /// The `if`s that are hardly ever taken.
    pub rare: HashSet<StmtId>,
}

/// How many constructs that part the lanes stand round each declaration, and round the inside of each block.
#[derive(Default)]
struct Depths {
    vars: HashMap<VarId, u32>,
    labels: HashMap<Label, u32>,
}

impl Survey {
    pub fn of(body: &Block, lane: VarId) -> Self {
        let mut survey = Self { lane, varying: [lane].into(), ..Self::default() };
        loop {
            let before = survey.varying.len() + survey.divergent.len();
            survey.block(body, 0, &mut Depths::default());
            if survey.varying.len() + survey.divergent.len() == before {
                return survey;
            }
        }
    }

    fn block(&mut self, block: &Block, depth: u32, depths: &mut Depths) {
        for stmt in block {
            let varies = self.operands_vary(&stmt.kind);
            let inside = depth + u32::from(self.parts_lanes(&stmt.kind));
            match &stmt.kind {
                Kind::Let(..) | Kind::For(_) if varies => self.varying.extend(stmt.kind.defines()),
                Kind::Declare(var) => _ = depths.vars.insert(*var, depth),
                // A variable from outside the loop is a reduction.
                Kind::Assign(Target::Var(var), ..) if varies || depths.vars.get(var).is_none_or(|own| depth > *own) => {
                    self.varying.insert(*var);
                }
                Kind::Block(label, _) => _ = depths.labels.insert(*label, inside),
                Kind::Break(label) if depth > depths.labels[label] => _ = self.divergent.insert(*label),
                _ => {}
            }
            stmt.kind.blocks().for_each(|inner| self.block(inner, inside, depths));
        }
    }

    pub fn varies(&self, expr: &Expr) -> bool {
        expr.any(|node| matches!(node, Node::Var(var) if self.varying.contains(var)))
    }

    pub fn operands_vary(&self, kind: &Kind) -> bool {
        kind.exprs().into_iter().any(|expr| self.varies(expr))
    }

    /// Whether lanes may take different ways through a statement's blocks.
    pub fn parts_lanes(&self, kind: &Kind) -> bool {
        match kind {
            Kind::Block(label, _) => self.divergent.contains(label),
            Kind::If(..) | Kind::For(_) => self.operands_vary(kind),
            _ => false,
        }
    }

    /// Whether a statement with no blocks is done once for all lanes.
    pub fn is_uniform(&self, kind: &Kind) -> bool {
        match kind {
            Kind::Let(var, _) | Kind::Declare(var) | Kind::Assign(Target::Var(var), ..) => !self.varying.contains(var),
            Kind::Check(..) => !self.operands_vary(kind),
            Kind::Break(label) => !self.divergent.contains(label),
            Kind::Array(_) => true,
            _ => false,
        }
    }

    /// Whether some lanes may leave a statement by a jump that others do not take.
    pub fn loses_lanes(&self, stmt: &Stmt) -> bool {
        stmt.exits().iter().any(|label| self.divergent.contains(label))
    }

    /// What an integer grows by from one lane to the next, if that is a known constant.
    pub fn stride(&self, expr: &Expr) -> Option<i128> {
        let times = |a: &Expr, b: &Expr| match (self.stride(a)?, self.stride(b)?) {
            (0, 0) => Some(0),
            (stride, 0) => stride.checked_mul(b.as_int()?),
            (0, stride) => stride.checked_mul(a.as_int()?),
            _ => None,
        };
        match &*expr.node {
            _ if !self.varies(expr) => Some(0),
            Node::Var(var) => (*var == self.lane).then_some(1),
            Node::Op(Op::Add, args) => self.stride(&args[0])?.checked_add(self.stride(&args[1])?),
            Node::Op(Op::Sub, args) => self.stride(&args[0])?.checked_sub(self.stride(&args[1])?),
            Node::Op(Op::Mul, args) => times(&args[0], &args[1]),
            Node::Op(Op::Nth, args) => self.stride(&args[0])?.checked_add(times(&args[1], &args[2])?),
            Node::Op(Op::NthBack, args) => self.stride(&args[0])?.checked_sub(times(&args[1], &args[2])?),
            Node::Op(Op::Cast | Op::Opaque, args) if args[0].ty.is_int() => self.stride(&args[0]),
            _ => None,
        }
    }

    /// Whether an integer grows evenly from lane to lane, by any amount.
    pub fn is_linear(&self, expr: &Expr) -> bool {
        let all = |args: &[Expr]| args.iter().all(|arg| self.is_linear(arg));
        let product = |args: &[Expr]| args.iter().filter(|arg| self.varies(arg)).count() < 2;
        expr.ty.is_int()
            && match &*expr.node {
                Node::Load(_) => false,
                Node::Var(var) if *var == self.lane => true,
                Node::Op(Op::Add | Op::Sub | Op::Cast | Op::Opaque, args) => all(args),
                Node::Op(Op::Mul, args) => all(args) && product(args),
                Node::Op(Op::Nth | Op::NthBack, args) => all(args) && product(&args[1..]),
                _ => !self.varies(expr),
            }
    }
}
