//! Keeps `commute` tasks on overlapping data from running at once.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Access;
use super::node::{Header, NodePtr, Ready, ReadyList};
use crate::data::root::Part;

/// The commuting tasks that are queued or running, each with the ready tasks that it keeps out.
#[derive(Default)]
pub(crate) struct Exclusion {
    /// By the address of a root.
    holders: std::collections::HashMap<usize, Vec<Holder>>,
}

struct Holder {
    node: NodePtr,
    part: Arc<Part>,
    kept_out: VecDeque<Ready>,
}

pub(crate) fn commuting(header: &Header) -> impl Iterator<Item = &Arc<Part>> {
    header.args.iter().filter(|arg| arg.access == Access::Commute).map(|arg| &arg.part)
}

fn key(part: &Part) -> usize {
    Arc::as_ptr(&part.root).addr()
}

impl Exclusion {
    /// Gives the task all its commuting arguments, or none and keeps it for later, so no two can deadlock.
    pub fn admit(&mut self, task: Ready) -> Option<Ready> {
        let blocker = commuting(task.header()).find_map(|part| {
            Some((key(part), self.holders.get(&key(part))?.iter().position(|holder| holder.part.overlaps(part))?))
        });
        if let Some((root, at)) = blocker {
            self.holders.entry(root).or_default()[at].kept_out.push_back(task);
            return None;
        }
        for part in commuting(task.header()) {
            let holder = Holder { node: task.node(), part: Arc::clone(part), kept_out: VecDeque::new() };
            self.holders.entry(key(part)).or_default().push(holder);
        }
        Some(task)
    }

    /// Takes back a finished task's arguments, and adds the tasks that get them to `admitted`.
    pub fn leave(&mut self, task: &Ready, admitted: &mut ReadyList) {
        let mut freed = Vec::new();
        for part in commuting(task.header()) {
            let Some(holders) = self.holders.get_mut(&key(part)) else { continue };
            freed.extend(holders.extract_if(.., |holder| holder.node == task.node()));
            if holders.is_empty() {
                self.holders.remove(&key(part));
            }
        }
        for Holder { part, mut kept_out, .. } in freed {
            while let Some(next) = kept_out.pop_front() {
                let Some(next) = self.admit(next) else { continue };
                admitted.push(next);
                // Whoever took the same part keeps all the rest out too, so they need no second look.
                let mut holders = self.holders.get_mut(&key(&part)).into_iter().flatten();
                if let Some(heir) = holders.find(|holder| holder.part.rect == part.rect && holder.kept_out.is_empty()) {
                    heir.kept_out = std::mem::take(&mut kept_out);
                }
            }
        }
    }
}
