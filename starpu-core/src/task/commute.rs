//! Keeps `commute` tasks on overlapping data from running at once.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::Access;
use super::node::{Header, NodePtr, Ready, ReadyList};
use crate::data::region::{Rect, RegionMap};
use crate::data::root::Part;

/// The address of a root.
type RootKey = usize;

/// The commuting tasks that are queued or running, and the ready tasks that they keep out.
#[derive(Default)]
pub(crate) struct Exclusion {
    /// Who holds each region, and how many holds there are.
    holders: HashMap<RootKey, (RegionMap<Option<NodePtr>>, usize)>,
    /// By holder, and then by the cell that they met it in.
    kept_out: HashMap<NodePtr, HashMap<(RootKey, Rect), VecDeque<Ready>>>,
}

pub(crate) fn commuting(header: &Header) -> impl Iterator<Item = &Arc<Part>> {
    header.args.iter().filter(|arg| arg.access == Access::Commute).map(|arg| &arg.part)
}

fn key(part: &Part) -> RootKey {
    Arc::as_ptr(&part.root).addr()
}

impl Exclusion {
    /// A task that holds some of `rect`, and the cell that it holds.
    fn holder(&mut self, root: RootKey, rect: &Rect) -> Option<(NodePtr, (RootKey, Rect))> {
        let (map, _) = self.holders.get_mut(&root)?;
        map.cover(rect).into_iter().find_map(|id| Some((map[id]?, (root, map.rect(id)))))
    }

    fn set_holder(&mut self, task: &Ready, holder: Option<NodePtr>) {
        for part in commuting(task.header()) {
            let (map, holds) =
                self.holders.entry(key(part)).or_insert_with(|| (RegionMap::new(part.root.whole, None), 0));
            map.cover(&part.rect).into_iter().for_each(|id| map[id] = holder);
            *holds = if holder.is_some() { *holds + 1 } else { *holds - 1 };
            if *holds == 0 {
                self.holders.remove(&key(part));
            }
        }
    }

    /// Gives the task all its commuting arguments, or none and keeps it for later, so no two can deadlock.
    pub fn admit(&mut self, task: Ready) -> Option<Ready> {
        let blocker = commuting(task.header()).find_map(|part| self.holder(key(part), &part.rect));
        if let Some((holder, cell)) = blocker {
            self.kept_out.entry(holder).or_default().entry(cell).or_default().push_back(task);
            return None;
        }
        self.set_holder(&task, Some(task.node()));
        Some(task)
    }

    /// Takes back a finished task's arguments, and adds the tasks that get them to `admitted`.
    pub fn leave(&mut self, task: &Ready, admitted: &mut ReadyList) {
        self.set_holder(task, None);
        for (cell, mut waiting) in self.kept_out.remove(&task.node()).into_iter().flatten() {
            while let Some(next) = waiting.pop_front() {
                admitted.extend(self.admit(next));
                // Whoever has the cell now keeps all the rest out too, so they need no second look.
                if let Some((heir, cell)) = self.holder(cell.0, &cell.1) {
                    let queue = self.kept_out.entry(heir).or_default().entry(cell).or_default();
                    waiting.append(queue);
                    *queue = std::mem::take(&mut waiting);
                }
            }
        }
    }
}
