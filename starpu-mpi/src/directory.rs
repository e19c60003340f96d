//! Who owns each piece of data and who has a copy, and so which transfers each task needs.
//!
//! Every rank goes through the same steps, and acts on those that concern it.

use std::sync::Arc;

use smallvec::SmallVec;
use starpu_core::extend::{Loan, Reduction, Use};
use starpu_core::{Error, ErrorKind, Handle, KindMut, Plain, Result, Task, TaskId};

use crate::Traffic;
use crate::cache::{Cache, Id};
use crate::message::Mark;
use crate::post::{Post, Sink};

type Borrower = Box<dyn FnOnce(Result<Loan>) + Send>;

/// This rank's handle to a piece of data, of any type.
pub trait Local {
    fn lend(&self, usage: Use, after: Option<TaskId>, borrower: Borrower) -> Result<TaskId>;
    fn discard(&self);
}

impl<K: KindMut<Element: Plain> + ?Sized> Local for Handle<'static, K> {
    fn lend(&self, usage: Use, after: Option<TaskId>, borrower: Borrower) -> Result<TaskId> {
        Handle::lend(self, usage, after, borrower)
    }

    fn discard(&self) {
        Handle::discard(self);
    }
}

struct Entry {
    owner: usize,
    bytes: usize,
    local: Box<dyn Local>,
    /// The ranks with a copy, each with the step that used it last. Only the owner knows of others than itself.
    copies: SmallVec<(usize, u64), 2>,
    /// Likewise the ranks that hold a partial result, in the order in which they are merged.
    partials: Vec<(usize, Reduction)>,
}

#[derive(Default)]
struct Peer {
    /// Its copies of this rank's data, and the reverse.
    caches: [Cache; 2],
    sent: u64,
    received: u64,
    /// Ends when the copies of its data that were evicted so far are out of use. New ones wait for that.
    room: Option<TaskId>,
}

pub struct Directory {
    post: Arc<Post>,
    entries: Vec<Option<Entry>>,
    free: Vec<Id>,
    peers: Vec<Peer>,
    /// The bytes of one rank's data that another may keep.
    pub limit: usize,
    pub mark: Mark,
    pub traffic: Traffic,
}

fn refuse(task: &Task<'_>, why: &str) -> Error {
    Error::new(ErrorKind::Invalid, format_args!("cannot submit `{}`: {why}", task.codelet().name()))
}

impl Directory {
    pub fn new(post: &Arc<Post>) -> Self {
        let (peers, (entries, free, limit, mark, traffic)) =
            ((0..post.size).map(|_| Peer::default()).collect(), Default::default());
        Self { post: Arc::clone(post), entries, free, peers, limit, mark, traffic }
    }

    pub fn sent(&self, to: usize) -> u64 {
        self.peers[to].sent
    }

    /// Starts a step of the program, which `words` describe.
    #[inline]
    pub fn step(&mut self, words: impl IntoIterator<Item = u64>) {
        self.mark.steps += 1;
        words.into_iter().for_each(|word| self.mark.mix(word));
    }

    pub fn add(&mut self, owner: usize, bytes: usize, local: Box<dyn Local>) -> Id {
        let id = self.free.pop().unwrap_or(self.entries.len());
        self.entries.resize_with(self.entries.len().max(id + 1), || None);
        self.entries[id] = Some(Entry { owner, bytes, local, copies: SmallVec::new(), partials: Vec::new() });
        id
    }

    pub fn remove(&mut self, id: Id) {
        self.invalidate(id);
        self.entries[id] = None;
        self.free.push(id);
    }

    #[inline]
    fn entry(&mut self, id: Id) -> &mut Entry {
        self.entries[id].as_mut().expect("its `Distributed` is alive")
    }

    /// The record that this rank keeps of `holder`'s copies of `owner`'s data.
    fn cache(&mut self, owner: usize, holder: usize) -> &mut Cache {
        if owner == self.post.rank { &mut self.peers[holder].caches[0] } else { &mut self.peers[owner].caches[1] }
    }

    /// Moves a piece of data between two ranks, if this is one of them.
    pub fn transfer(&mut self, id: Id, (from, to): (usize, usize), merge: Option<Reduction>) -> Result<()> {
        let (post, mark, bytes) = (Arc::clone(&self.post), self.mark, self.entry(id).bytes as u64);
        let next = |count: &mut u64| std::mem::replace(count, *count + 1);
        if post.rank == from {
            let number = next(&mut self.peers[to].sent);
            (self.traffic.messages, self.traffic.bytes) = (self.traffic.messages + 1, self.traffic.bytes + bytes);
            self.entry(id).local.lend(Use::Read, None, Box::new(move |loan| post.send(to, number, mark, loan)))?;
        } else if post.rank == to {
            let (number, room) =
                (next(&mut self.peers[from].received), self.peers[from].room.filter(|_| self.entry(id).owner == from));
            let receive = move |loan: Result<Loan>| post.receive(from, number, Sink { loan: loan.ok(), merge, mark });
            self.entry(id).local.lend(
                if merge.is_some() { Use::Update } else { Use::Replace },
                room,
                Box::new(receive),
            )?;
        }
        Ok(())
    }

    /// Takes a copy off the records. Returns whether there was one.
    fn forget(&mut self, id: Id, holder: usize) -> bool {
        let Entry { owner, bytes, ref mut copies, .. } = *self.entry(id);
        let copy = copies.iter().position(|copy| copy.0 == holder).map(|at| copies.swap_remove(at));
        copy.inspect(|copy| self.cache(owner, holder).remove(copy.1, id, bytes)).is_some()
    }

    fn drop_copy(&mut self, id: Id, holder: usize) {
        if self.forget(id, holder) && holder == self.post.rank {
            self.entry(id).local.discard();
        }
    }

    /// Drops every copy, since the data is about to change.
    #[inline]
    pub fn invalidate(&mut self, id: Id) {
        while let Some(&(holder, _)) = self.entry(id).copies.last() {
            self.drop_copy(id, holder);
        }
    }

    /// Merges the partial results into the owner's data, unless they are of this reduction.
    #[inline]
    pub fn settle(&mut self, id: Id, going_on: Option<Reduction>) -> Result<()> {
        let Entry { owner, ref mut partials, .. } = *self.entry(id);
        if partials.is_empty() {
            return Ok(());
        }
        for (holder, reduction) in partials.extract_if(.., |partial| Some(partial.1) != going_on).collect::<Vec<_>>() {
            self.transfer(id, (holder, owner), Some(reduction))?;
            (holder == self.post.rank).then(|| self.entry(id).local.discard());
        }
        Ok(())
    }

    /// Gives a rank a copy, unless it has one.
    #[inline]
    pub fn bring(&mut self, id: Id, to: usize) -> Result<()> {
        let (Entry { owner, bytes, .. }, rank) = (self.entries[id].as_ref().expect("it is alive"), self.post.rank);
        let (owner, bytes, step, limit) = (*owner, *bytes, self.mark.steps, self.limit);
        if owner == to || rank != owner && rank != to {
            return Ok(());
        }
        let had_it = self.forget(id, to);
        self.entry(id).copies.push((to, step));
        self.cache(owner, to).insert(step, id, bytes);
        while let Some(oldest) = self.cache(owner, to).excess(limit, step) {
            if rank == to {
                let room = self.peers[owner].room;
                self.peers[owner].room = Some(self.entry(oldest).local.lend(Use::Replace, room, Box::new(drop))?);
            }
            self.drop_copy(oldest, to);
        }
        if had_it { Ok(()) } else { self.transfer(id, (owner, to), None) }
    }

    /// Has a rank accumulate into a partial result of its own.
    fn accumulate(&mut self, id: Id, holder: usize, reduction: Reduction) -> Result<()> {
        let (rank, Entry { owner, partials, local, .. }) = (self.post.rank, self.entry(id));
        if holder == *owner || rank != *owner && rank != holder || partials.iter().any(|partial| partial.0 == holder) {
            return Ok(());
        }
        partials.push((holder, reduction));
        // SAFETY: the loan is for writing, and the reduction is that of a task on this data.
        let start = move |loan: Result<Loan>| drop(loan.and_then(|loan| unsafe { loan.start(reduction) }));
        if rank == holder { local.lend(Use::Replace, None, Box::new(start)).map(drop) } else { Ok(()) }
    }

    /// The owner of what a task writes. If that is not one rank: the one of those, or of all, with most of its bytes.
    #[inline]
    fn executor(&mut self, arguments: &[(Id, Use)]) -> usize {
        let writes = |argument: &&(Id, Use)| matches!(argument.1, Use::Update | Use::Replace);
        let owner = |argument: &(Id, Use)| self.entries[argument.0].as_ref().map_or(0, |entry| entry.owner);
        let mut writers = arguments.iter().filter(writes).map(owner);
        if let Some(only) = writers.next().filter(|&first| writers.all(|other| other == first)) {
            return only;
        }
        let moves = |argument: &&(Id, Use)| matches!(argument.1, Use::Read | Use::Update | Use::Replace);
        let bytes = |rank| {
            arguments
                .iter()
                .filter(moves)
                .filter(|argument| owner(argument) == rank)
                .flat_map(|argument| &self.entries[argument.0])
                .map(|entry| entry.bytes)
                .sum::<usize>()
        };
        arguments.iter().map(owner).max_by_key(|&rank| bytes(rank)).unwrap_or(0)
    }

    /// Starts the transfers that a task needs, and has `run` submit it if it is this rank's. Then sends its results home.
    #[inline]
    pub fn submit(&mut self, task: Task<'_>, run: impl FnOnce(Task<'_>) -> Result<()>) -> Result<()> {
        let mut arguments = SmallVec::<(Id, Use), 8>::new();
        for argument in task.arguments() {
            let id = (argument.tag as usize).wrapping_sub(1);
            if !argument.is_whole || self.entries.get(id).is_none_or(Option::is_none) {
                return Err(refuse(
                    &task,
                    "each argument must be the whole of data that the world made, and that is alive",
                ));
            }
            arguments.push((id, argument.usage));
        }
        let name = task.codelet().name().as_bytes();
        self.step(
            name.chunks(8)
                .map(|part| part.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
                .chain(arguments.iter().map(|argument| argument.0 as u64)),
        );
        let (executor, rank) = (self.executor(&arguments), self.post.rank);
        for &(id, usage) in &arguments {
            match usage {
                Use::Scratch => {}
                Use::Reduce(reduction) => {
                    self.invalidate(id);
                    self.settle(id, Some(reduction)).and_then(|()| self.accumulate(id, executor, reduction))?;
                }
                _ => self.settle(id, None).and_then(|()| self.bring(id, executor))?,
            }
        }
        let outcome = if executor == rank { run(task) } else { Ok(()) };
        for &(id, usage) in arguments.iter().filter(|argument| !matches!(argument.1, Use::Read | Use::Scratch)) {
            if let Err(cause) = outcome.clone() {
                // The other ranks think that it will run.
                self.entry(id).local.lend(
                    Use::Update,
                    None,
                    Box::new(move |loan| drop(loan.map(|loan| loan.fail(cause)))),
                )?;
            }
            let owner = self.entry(id).owner;
            if owner != executor && !matches!(usage, Use::Reduce(_)) {
                self.transfer(id, (executor, owner), None)?;
            }
            self.invalidate(id);
        }
        outcome
    }
}
