//! Matches the data that arrives with the loans that wait for it, and finds out when ranks have parted ways.
//!
//! Any thread may make progress: idle workers do, a waiting program does, and a thread of its own does now and then.
//! Loans end outside the lock, since that starts other transfers.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use starpu_core::extend::{Loan, Reduction};
use starpu_core::{Error, ErrorKind, Result};

use crate::message::{Header, INLINE, Kind, Mark};
use crate::wire::Wire;

/// The receiving end of a transfer.
pub struct Sink {
    /// `None` if the data is only to be taken off the sender's hands.
    pub loan: Option<Loan>,
    /// Set if the data is a partial result.
    pub merge: Option<Reduction>,
    pub mark: Mark,
}

/// A loan that ends when its data has gone or come, and a buffer that stands in for its memory.
struct Landing {
    loan: Option<Loan>,
    merge: Option<Reduction>,
    buffer: Vec<u128>,
    outcome: Result<()>,
}

#[derive(Default)]
struct Peer {
    /// By transfer, whichever end is there first.
    sinks: HashMap<u64, Sink>,
    arrived: HashMap<u64, (Header, Vec<u8>)>,
    /// The fences that it has reached and this rank has not, and the outcomes that nobody has taken.
    fences: VecDeque<Header>,
    outcomes: VecDeque<Vec<u8>>,
    has_left: bool,
}

struct Office {
    wire: Wire<Landing>,
    peers: Vec<Peer>,
    /// Set for good once the ranks' programs have differed.
    mismatch: Option<Error>,
    landed: SmallVec<Landing, 2>,
}

pub struct Post {
    pub rank: usize,
    pub size: usize,
    office: Mutex<Option<Office>>,
    /// Whether anything is on its way or awaited.
    pub is_busy: AtomicBool,
}

fn failure(text: &[u8]) -> Error {
    Error::new(ErrorKind::Task, String::from_utf8_lossy(text))
}

impl Landing {
    fn end(self) {
        let Some(loan) = self.loan else { return };
        // SAFETY: the reduction is that of a task on this data, and the buffer was made in the data's size.
        let merged = || self.merge.map_or(Ok(()), |merge| unsafe { loan.merge(merge, self.buffer.as_ptr().cast()) });
        if let Err(cause) = self.outcome.and_then(|()| merged()) {
            loan.fail(cause);
        }
    }
}

impl Office {
    fn part_ways(&mut self, peer: usize, how: &str) {
        let message = format_args!("the ranks run different programs: rank {peer} {how}");
        let cause = self.mismatch.get_or_insert_with(|| Error::new(ErrorKind::Invalid, message)).clone();
        for peer in 0..self.peers.len() {
            let Peer { sinks, arrived, .. } = &mut self.peers[peer];
            let failed =
                |sink: Sink| Landing { loan: sink.loan, merge: None, buffer: Vec::new(), outcome: Err(cause.clone()) };
            self.landed.extend(sinks.drain().map(|(_, sink)| failed(sink)));
            std::mem::take(arrived).into_values().for_each(|(header, payload)| {
                self.land(peer, header, &payload, Sink { loan: None, merge: None, mark: header.mark })
            });
        }
    }

    /// Joins the two ends of a transfer.
    fn land(&mut self, from: usize, header: Header, payload: &[u8], Sink { loan, merge, mark }: Sink) {
        let fits = loan.as_ref().is_none_or(|loan| header.kind == Kind::Poison || loan.bytes().len() == header.bytes);
        if header.mark != mark || !fits {
            self.part_ways(from, "sent data for another task");
        }
        let outcome = self
            .mismatch
            .clone()
            .or_else(|| (header.kind == Kind::Poison).then(|| failure(payload)))
            .map_or(Ok(()), Err);
        let direct = loan.as_ref().filter(|_| merge.is_none() && outcome.is_ok()).map(Loan::bytes);
        let mut buffer = vec![0; if direct.is_some() { 0 } else { header.bytes.div_ceil(16) }];
        let to = direct.unwrap_or(std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr().cast(), header.bytes));
        let landing = Landing { loan, merge, buffer, outcome };
        // SAFETY: `to` has the data's size, and is the landing's own. The marks agree, so the sender's type is ours.
        unsafe {
            if header.has_bulk() {
                return self.wire.transfer((from, header.number), false, to, landing);
            }
            (*to).copy_from_slice(&payload[..header.bytes]);
        }
        self.landed.push(landing);
    }

    /// A rank that waits at a fence before this one does, or has left, starts no more transfers.
    fn check_stranded(&mut self, from: usize, numbers: impl Fn(&Peer) -> Option<u64>) {
        let peer = &self.peers[from];
        if peer.fences.front().is_some_and(|fence| numbers(peer).is_some_and(|last| last >= fence.number))
            || peer.has_left && numbers(peer).is_some()
        {
            self.part_ways(from, "stopped before it sent what this one waits for");
        }
    }

    fn progress(&mut self) {
        while let Some((from, mut payload)) = self.wire.receive() {
            let (header, peer) = (Header::decode(&mut payload), &mut self.peers[from]);
            match header.kind {
                Kind::Data | Kind::Poison => match peer.sinks.remove(&header.number) {
                    Some(sink) => self.land(from, header, &payload, sink),
                    None if self.mismatch.is_some() => {
                        self.land(from, header, &payload, Sink { loan: None, merge: None, mark: header.mark })
                    }
                    None => _ = peer.arrived.insert(header.number, (header, payload)),
                },
                Kind::Outcome => peer.outcomes.push_back(payload),
                Kind::Fence | Kind::Goodbye => {
                    peer.fences.extend((header.kind == Kind::Fence).then_some(header));
                    peer.has_left |= header.kind == Kind::Goodbye;
                    self.check_stranded(from, |peer| peer.sinks.keys().copied().max());
                }
            }
            // The first to land is wanted soonest.
            if !self.landed.is_empty() {
                break;
            }
        }
        self.wire.finished(|landing| self.landed.push(landing));
    }
}

impl Post {
    pub fn open() -> Result<Self> {
        let (wire, rank, size) = Wire::open()?;
        let office = Office {
            wire,
            peers: (0..size).map(|_| Peer::default()).collect(),
            mismatch: None,
            landed: SmallVec::new(),
        };
        Ok(Self { rank, size, office: Mutex::new(Some(office)), is_busy: AtomicBool::new(false) })
    }

    /// Works in the office, unless that has closed, and then ends the loans that have landed.
    fn within<R>(&self, mut lock: MutexGuard<'_, Option<Office>>, work: impl FnOnce(&mut Office) -> R) -> Option<R> {
        let office = lock.as_mut()?;
        let (result, landed) = (work(office), std::mem::take(&mut office.landed));
        self.is_busy
            .store(!office.wire.is_idle() || office.peers.iter().any(|peer| !peer.sinks.is_empty()), Ordering::Release);
        drop(lock);
        landed.into_iter().for_each(Landing::end);
        Some(result)
    }

    fn with<R>(&self, work: impl FnOnce(&mut Office) -> R) -> R {
        self.within(self.office.lock(), work).expect("the world outlasts its loans")
    }

    /// Makes progress, unless another thread is doing that. Returns whether more is expected of this one.
    pub fn poll(&self) -> bool {
        let is_busy = || self.is_busy.load(Ordering::Acquire);
        is_busy() && self.office.try_lock().and_then(|lock| self.within(lock, Office::progress)).is_some()
    }

    pub fn send(&self, to: usize, number: u64, mark: Mark, loan: Result<Loan>) {
        let header = |kind, bytes| Header { kind, number, mark, bytes };
        let loan = match loan {
            Ok(loan) => loan,
            Err(cause) => {
                return self.with(|office| {
                    office.wire.send(to, header(Kind::Poison, 0).encode(self.blame(&cause).as_bytes()))
                });
            }
        };
        let (bytes, landing) =
            (loan.bytes(), Landing { loan: Some(loan), merge: None, buffer: Vec::new(), outcome: Ok(()) });
        // SAFETY: the loan keeps the data from being written, and the landing keeps the loan.
        self.with(|office| unsafe {
            office
                .wire
                .send(to, header(Kind::Data, bytes.len()).encode(if bytes.len() <= INLINE { &*bytes } else { &[] }));
            if bytes.len() <= INLINE {
                office.landed.push(landing)
            } else {
                office.wire.transfer((to, number), true, bytes, landing)
            }
        });
    }

    /// A failure's message, with the rank where it began.
    fn blame(&self, cause: &Error) -> String {
        let text = cause.to_string();
        if text.starts_with("on rank ") { text } else { format!("on rank {}: {text}", self.rank) }
    }

    pub fn receive(&self, from: usize, number: u64, sink: Sink) {
        self.with(|office| match office.peers[from].arrived.remove(&number) {
            Some((header, payload)) => office.land(from, header, &payload, sink),
            None => {
                office.peers[from].sinks.insert(number, sink);
                if office.mismatch.is_some() {
                    office.part_ways(from, "")
                } else {
                    office.check_stranded(from, |_| Some(number))
                }
            }
        });
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.size).filter(|&peer| peer != self.rank)
    }

    /// Tells every other rank something, and makes progress until `heard` has an answer from each.
    fn exchange(&self, message: impl Fn(usize) -> Vec<u8>, mut heard: impl FnMut(&mut Office, usize) -> bool) {
        self.with(|office| self.others().for_each(|peer| office.wire.send(peer, message(peer))));
        let (mut silent, start): (Vec<_>, _) = (self.others().collect(), std::time::Instant::now());
        while !silent.is_empty() {
            self.with(|office| {
                office.progress();
                silent.retain(|&peer| !heard(office, peer));
            });
            pause(start);
        }
    }

    /// Waits until every rank has come this far. `sent` counts the transfers to each.
    pub fn fence(&self, mark: Mark, sent: impl Fn(usize) -> u64) -> Result<()> {
        self.exchange(
            |peer| Header { kind: Kind::Fence, number: sent(peer), mark, bytes: 0 }.encode(&[]),
            |office, peer| {
                match office.peers[peer].fences.pop_front() {
                    Some(fence) if fence.mark == mark => {}
                    Some(fence) => office.part_ways(
                        peer,
                        &format!(
                            "waits after {} steps and rank {} after {}, or the steps differ",
                            fence.mark.steps, self.rank, mark.steps
                        ),
                    ),
                    None if office.peers[peer].has_left => office.part_ways(peer, "has ended"),
                    None => return office.mismatch.is_some(),
                }
                true
            },
        );
        self.with(|office| office.mismatch.clone()).map_or(Ok(()), Err)
    }

    /// This rank's failure, or else that of the first rank that has one.
    pub fn agree(&self, own: Result<()>) -> Result<()> {
        let (text, mut failures) = (own.as_ref().err().map(|cause| self.blame(cause)).unwrap_or_default(), Vec::new());
        let message =
            Header { kind: Kind::Outcome, number: 0, mark: Mark::default(), bytes: 0 }.encode(text.as_bytes());
        self.exchange(
            |_| message.clone(),
            |office, peer| {
                let outcome = office.peers[peer].outcomes.pop_front();
                failures.extend(outcome.iter().filter(|text| !text.is_empty()).map(|text| (peer, failure(text))));
                if outcome.is_none() && (office.peers[peer].has_left || !office.peers[peer].fences.is_empty()) {
                    office.part_ways(peer, "has gone on without this one");
                }
                outcome.is_some() || office.mismatch.is_some()
            },
        );
        let first = failures.into_iter().min_by_key(|failure| failure.0).map(|failure| failure.1);
        own.and(self.with(|office| office.mismatch.clone()).or(first).map_or(Ok(()), Err))
    }

    /// Takes what the others still send, until all have left, and ends MPI. No loan may be pending.
    pub fn close(&self) {
        let message = Header { kind: Kind::Goodbye, number: 0, mark: Mark::default(), bytes: 0 }.encode(&[]);
        self.with(|office| office.part_ways(self.rank, "has ended"));
        self.exchange(|_| message.clone(), |office, peer| office.peers[peer].has_left && office.wire.is_idle());
        *self.office.lock() = None;
    }
}

/// Yields at first, and then sleeps, so that a long wait leaves the core to the workers.
fn pause(since: std::time::Instant) {
    let nap = std::time::Duration::from_micros(500);
    if since.elapsed() < nap { std::thread::yield_now() } else { std::thread::sleep(nap) }
}
