//! Finds the variables that differ between lanes, and the blocks that lanes leave at different times.

use std::collections::{HashMap, HashSet};

use crate::ir::*;

#[derive(Default)]
pub struct Survey {
    /// A lane's number.
    pub lane: VarId,
    /// The number of lanes.
    pub width: VarId,
    pub varying: HashSet<VarId>,
    pub divergent: HashSet<Label>,
    /// The assignments that must leave a variable as it is in the lanes that are not live.
    pub masked: HashSet<StmtId>,
    from_data: HashSet<VarId>,
}

/// How many constructs that part the lanes stand round each declaration, and round the inside of each block.
#[derive(Default)]
struct Depths {
    vars: HashMap<VarId, u32>,
    labels: HashMap<Label, u32>,
}

impl Survey {
    pub fn of(body: &Block, lane: VarId, width: VarId) -> Self {
        let mut survey = Self { lane, width, varying: [lane].into(), ..Self::default() };
        let found = |survey: &Self| survey.varying.len() + survey.divergent.len() + survey.from_data.len();
        loop {
            let before = found(&survey);
            survey.block(body, 0, &mut Depths::default());
            if found(&survey) == before {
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
                Kind::Assign(Target::Var(var), ..) if depths.vars.get(var).is_none_or(|own| depth > *own) => {
                    self.varying.insert(*var);
                    self.masked.insert(stmt.id);
                }
                Kind::Assign(Target::Var(var), ..) if varies => _ = self.varying.insert(*var),
                Kind::Block(label, _) => _ = depths.labels.insert(*label, inside),
                Kind::Break(label) if depths.labels.get(label).is_none_or(|own| depth > *own) => {
                    _ = self.divergent.insert(*label)
                }
                _ => {}
            }
            if let Kind::Let(var, value) | Kind::Assign(Target::Var(var), _, value) = &stmt.kind
                && !self.is_counted(value)
            {
                self.from_data.insert(*var);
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

    /// Whether some lanes may leave a statement by a jump that others do not take.
    pub fn loses_lanes(&self, stmt: &Stmt) -> bool {
        stmt.exits().iter().any(|label| self.divergent.contains(label))
    }

    /// Whether a varying value comes from the counter by integer arithmetic alone.
    pub fn is_counted(&self, expr: &Expr) -> bool {
        match &*expr.node {
            _ if !self.varies(expr) => true,
            Node::Var(var) => !self.from_data.contains(var),
            Node::Op(_, args) => !expr.ty.is_float() && args.iter().all(|arg| self.is_counted(arg)),
            _ => false,
        }
    }
}
