//! The arrays that a loop's body declares.

use std::collections::{BTreeMap, HashMap};

use super::repeat;
use crate::ir::*;
use crate::prim::Prim;

/// A larger array for each lane would not stay in the first-level cache.
const PRIVATE_BYTES: u64 = 512;

/// Gives each lane a copy of the body's arrays, interleaved with the others'. Returns the new arrays, with the
/// scalars in one lane's copy. Fails if the body holds anything else that cannot run in lanes.
pub fn interleave(tables: &mut Tables, body: &mut Block, lane: VarId, width: VarId) -> Option<BTreeMap<BufferId, u64>> {
    let (mut declared, mut copies) = (Vec::new(), HashMap::new());
    each_stmt(body, &mut |stmt| declared.extend(if let Kind::Array(array) = stmt.kind { Some(array) } else { None }));
    for array in declared {
        let (Buffer { name, mut element, space, .. }, bytes) = (tables.buffers[array].clone(), tables.bytes(array));
        while let Layout::Array(item, _) = element {
            element = *item;
        }
        let (Layout::Scalar(ty), Space::Local { .. }, ..=PRIVATE_BYTES) = (&element, space, bytes) else { return None };
        let (ty, scalars) = (*ty, bytes / ty.bytes());
        copies.insert(array, (tables.buffer(&name, element, Space::Local { length: scalars }), ty, scalars));
    }
    let own = |tables: &Tables, copy, scalar: Expr| {
        Access::element(copy, scalar.mul(&tables.read(width)).add(&tables.read(lane)))
    };
    let moved = |tables: &Tables, access: &Access| {
        let (&(copy, ..), mut layout) = (copies.get(&access.buffer)?, &tables.buffers[access.buffer].element);
        let mut scalar = access.position().mul(&Expr::index(tables.leaf_count(layout)));
        for step in &access.path {
            let Step::Index(index) = step else { unreachable!("it holds no struct") };
            layout = tables.step(layout, step);
            scalar = scalar.add(&index.mul(&Expr::index(tables.leaf_count(layout))));
        }
        Some(own(tables, copy, scalar))
    };
    map_accesses(body, &|access| moved(tables, access));
    let mut is_possible = true;
    rewrite(body, &mut |mut stmt, into| {
        match &mut stmt.kind {
            Kind::Array(_) => return,
            Kind::Fill(array, value) if let Some(&(copy, _, scalars)) = copies.get(array) => {
                let scalar = tables.var("scalar", Prim::Usize, false);
                let store = Kind::Assign(Target::Memory(own(tables, copy, tables.read(scalar))), None, value.clone());
                let store = vec![tables.stmt(stmt.at, store)];
                stmt = repeat(tables, stmt.at, (scalar, Expr::index(scalars)), store);
            }
            Kind::Fill(..) | Kind::Bind(..) | Kind::Parallel(_) | Kind::Call(_) => is_possible = false,
            _ => {}
        }
        into.push(stmt);
    });
    is_possible.then(|| copies.into_values().map(|(copy, _, scalars)| (copy, scalars)).collect())
}
