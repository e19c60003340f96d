//! Finds a load that walks down the columns while the lanes go along a row, for `starpu_core` to transpose in tiles.

use super::Survey;
use crate::ir::*;
use crate::plan::cost::{Foresight, Measure};
use crate::prim::Prim;

/// Such a load.
pub struct Turned {
    /// What the body reads in its place.
    pub tile: BufferId,
    /// The distance between the tile's rows.
    pub pitch: VarId,
    /// Its place, in terms of the counters and of variables from outside the loop.
    pub access: Access,
    /// The scalars between the elements of two neighbouring lanes.
    pub step: Expr,
}

/// Has the body read a tile, if every iteration makes such a load before anything can fail.
pub fn turn(tables: &mut Tables, each: &Parallel, body: &mut Block) -> Option<Turned> {
    let [x, y] = [each.axes[0].0, each.axes.get(1)?.0];
    let (mut loads, mut foresight) = (Vec::new(), Foresight::new(tables, Measure::Work));
    foresight.cost(body, &[]);
    let certain = body.iter().take_while(|stmt| matches!(stmt.kind, Kind::Let(..) | Kind::Assign(..))).count();
    body[..certain].iter().for_each(|stmt| stmt.kind.each_access(&mut |access| loads.push(access.clone())));
    let (load, access, step) = loads.into_iter().find_map(|load| {
        let (mut access, bytes) = (load.clone(), tables.scalar_at(&load).bytes());
        access.exprs_mut().try_for_each(|index| foresight.exactly(index).map(|known| *index = known))?;
        let index = tables.offset(&access, bytes);
        let step = |var| Survey::of(&Vec::new(), var, var).step(&index).filter(|(_, when)| when.is(1));
        let (along, across) = (step(x)?.0, step(y)?.0);
        let is_fit = tables.buffers[load.buffer].space.is_constant()
            && bytes >= 4
            && across.is(1)
            && along.as_int().is_none_or(|step| step > 4);
        is_fit.then_some((load, access, along))
    })?;
    let (name, element) = (tables.buffers[load.buffer].name.clone(), Layout::Scalar(tables.scalar_at(&load)));
    let tile = tables.buffer(&name, element, Space::Local { length: 0 });
    let pitch = tables.var("pitch", Prim::Usize, false);
    let place = Access::element(tile, tables.read(y).mul(&tables.read(pitch)).add(&tables.read(x)));
    map_accesses(body, &|other| (*other == load).then(|| place.clone()));
    Some(Turned { tile, pitch, access, step })
}
