//! Infers dependencies: for each region of a root, which unfinished nodes wrote it and share it.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::Access;
use super::graph::{Graph, Open};
use super::node::{NodeRef, ReadyList};
use crate::data::region::{CellId, Cells, FEW_CELLS, Rect, RegionMap};
use crate::data::root::Part;

/// A longer list of sharers would make a cell costly to cut, and each piece costly to write.
const MAX_SHARERS: usize = 32;

#[derive(Clone, Default)]
struct Cell {
    writer: NodeRef,
    /// The nodes since `writer` that may run in any order: all readers, or all commuting updates.
    sharers: SmallVec<NodeRef, 2>,
    sharing: Access,
}

/// Reads of one part of many cells, with no write to the root between them. They wait for one join and are waited
/// for through another, so each costs the same however finely the root is cut.
struct ReadGroup {
    rect: Rect,
    start: NodeRef,
    end: Open,
}

struct History {
    cells: RegionMap<Cell>,
    group: Option<Box<ReadGroup>>,
}

/// A root's history, which the lock of its runtime's graph guards.
pub(crate) struct SharedHistory(UnsafeCell<History>);

// SAFETY: it is reached only through `Graph::history`.
unsafe impl Sync for SharedHistory {}

impl SharedHistory {
    pub fn new(whole: Rect) -> Self {
        Self(UnsafeCell::new(History { cells: RegionMap::new(whole, Cell::default()), group: None }))
    }
}

impl History {
    /// The one cell that is `part`, or else all that it covers.
    #[inline]
    fn find(&mut self, part: &Part) -> Result<CellId, Cells> {
        let cached = part.cell.load(Ordering::Relaxed);
        // An empty part has no cells, and so conflicts with nothing, itself included.
        if self.cells.is(cached, &part.rect) && !part.rect.is_empty() { Ok(cached) } else { self.search(part) }
    }

    fn search(&mut self, part: &Part) -> Result<CellId, Cells> {
        let cells = self.cells.cover(&part.rect);
        let [only] = cells[..] else { return Err(cells) };
        part.cell.store(only, Ordering::Relaxed);
        Ok(only)
    }
}

impl Cell {
    /// Whether an access would wait for nothing. It forgets finished nodes, so the next look is cheaper.
    #[inline]
    fn is_free(&mut self, access: Access) -> bool {
        if self.writer.node.is_some() {
            if !self.writer.is_finished() {
                return false;
            }
            self.writer = NodeRef::NONE;
        }
        if access == Access::Read && self.sharing == Access::Read {
            return true;
        }
        while self.sharers.last().is_some_and(NodeRef::is_finished) {
            self.sharers.pop();
        }
        self.sharers.is_empty()
    }
}

impl Graph {
    /// Takes no borrow of the graph, since recording an access adds nodes. Callers hold one history at a time.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "`self` is the lock")]
    fn history<'p>(&mut self, part: &'p Part) -> &'p mut History {
        // SAFETY: `&mut self` is the lock of the part's runtime, since other runtimes' handles are refused.
        unsafe { &mut *part.root.history.0.get() }
    }

    /// Whether an access to `part` would wait for nothing.
    #[inline]
    pub fn is_free(&mut self, part: &Part, access: Access, ready: &mut ReadyList) -> bool {
        let history = self.history(part);
        if let Some(group) = &history.group {
            if access == Access::Read && group.rect == part.rect {
                return group.start.is_finished();
            } else if access != Access::Read {
                self.close_group(history, ready);
            }
        }
        match history.find(part) {
            Ok(id) if self.is_traced => history.cells[id].clone().is_free(access),
            Err(cells) if self.is_traced => cells.iter().all(|&id| history.cells[id].clone().is_free(access)),
            Ok(id) => history.cells[id].is_free(access),
            Err(cells) => {
                let free = cells.iter().all(|&id| history.cells[id].is_free(access));
                if cells.len() > FEW_CELLS && cells.iter().all(|&id| history.cells[id].is_free(Access::ReadWrite)) {
                    history.cells.merge(&part.rect, Cell::default());
                }
                free
            }
        }
    }

    /// Makes `node` wait for the accesses that conflict with this one, and records it for those to come.
    #[inline]
    pub(super) fn record(&mut self, node: &mut Open, part: &Part, access: Access, ready: &mut ReadyList) {
        let history = self.history(part);
        if let Some(group) = &mut history.group {
            if access == Access::Read && group.rect == part.rect && group.end.has_room() {
                return self.join_group(group, node);
            } else if access != Access::Read {
                self.close_group(history, ready);
            }
        }
        match history.find(part) {
            Ok(id) => {
                let this = node.reference();
                self.record_cell(node, this, &mut history.cells[id], access, ready);
            }
            Err(cells) => self.record_cells(node, history, &cells, part.rect, access, ready),
        }
    }

    fn record_cells(
        &mut self,
        node: &mut Open,
        history: &mut History,
        cells: &[CellId],
        rect: Rect,
        access: Access,
        ready: &mut ReadyList,
    ) {
        if access == Access::Read && cells.len() > FEW_CELLS {
            self.close_group(history, ready);
            let (mut start, end) = (self.open_join(), self.open_join());
            for &id in cells {
                self.record_cell(&mut start, end.reference(), &mut history.cells[id], access, ready);
            }
            let group = history.group.insert(Box::new(ReadGroup { rect, start: start.seal_join(ready), end }));
            return self.join_group(group, node);
        }
        let this = node.reference();
        for &id in cells {
            self.record_cell(node, this, &mut history.cells[id], access, ready);
        }
        if cells.len() > FEW_CELLS && access != Access::Commute {
            history.cells.merge(&rect, Cell { writer: this, ..Cell::default() });
        }
    }

    /// Makes `node` wait for the cell's conflicting accesses, and records `recorded` in its place.
    #[inline]
    fn record_cell(
        &mut self,
        node: &mut Open,
        recorded: NodeRef,
        cell: &mut Cell,
        access: Access,
        ready: &mut ReadyList,
    ) {
        if let Access::Read | Access::Commute = access {
            if std::mem::replace(&mut cell.sharing, access) != access && !cell.sharers.is_empty() {
                cell.writer = self.join_sharers(cell, ready);
            }
            self.link(cell.writer, node);
            if cell.sharers.len() == MAX_SHARERS {
                self.thin_out(cell, ready);
            }
            cell.sharers.push(recorded);
        } else {
            // Sharers wait for the writer, so waiting for them is enough.
            if cell.sharers.is_empty() {
                self.link(cell.writer, node);
            }
            cell.sharers.iter().for_each(|&sharer| self.link(sharer, node));
            cell.sharers.clear();
            cell.writer = recorded;
        }
    }

    /// Takes the sharers out, and gives a join of them.
    fn join_sharers(&mut self, cell: &mut Cell, ready: &mut ReadyList) -> NodeRef {
        let mut join = self.open_join();
        cell.sharers.drain(..).for_each(|sharer| self.link(sharer, &mut join));
        join.seal_join(ready)
    }

    fn thin_out(&mut self, cell: &mut Cell, ready: &mut ReadyList) {
        cell.sharers.retain(|sharer| self.is_traced || !sharer.is_finished());
        if cell.sharers.len() > MAX_SHARERS / 2 {
            let join = self.join_sharers(cell, ready);
            cell.sharers.push(join);
        }
    }

    fn join_group(&mut self, group: &mut ReadGroup, node: &mut Open) {
        self.link(group.start, node);
        self.link(node.reference(), &mut group.end);
    }

    fn close_group(&mut self, history: &mut History, ready: &mut ReadyList) {
        if let Some(group) = history.group.take() {
            group.end.seal_join(ready);
        }
    }
}
