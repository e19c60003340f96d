//! The calls into MPI: headers on one communicator, and bulk data on another, straight from and into its memory.

use std::sync::atomic::{AtomicBool, Ordering};

use mpi::environment::Universe;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};
use starpu_core::{Error, ErrorKind, Result};

/// MPI counts in an `int`, so more bytes than this go in several messages.
const PIECE: usize = 1 << 30;
/// The tags that Open MPI and MPICH both allow.
const TAGS: u64 = 1 << 19;

/// Messages on their way, and what must live until they have arrived.
struct Flight<T> {
    requests: Vec<Request<'static, [u8]>>,
    _header: Vec<u8>,
    cargo: Option<T>,
}

pub struct Wire<T> {
    flights: Vec<Flight<T>>,
    headers: SimpleCommunicator,
    bulk: SimpleCommunicator,
    /// Dropped last, which ends MPI. `None` if the program started that itself.
    _universe: Option<Universe>,
}

// SAFETY: MPI allows calls from any thread, one at a time, and every method takes `&mut self`.
unsafe impl<T: Send> Send for Wire<T> {}

impl<T> Wire<T> {
    /// Gives the wire, this rank and the number of ranks.
    pub fn open() -> Result<(Self, usize, usize)> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        let refuse = |why| Err(Error::new(ErrorKind::Setting, why));
        if IS_TAKEN.swap(true, Ordering::Relaxed) {
            return refuse("a process can have one `World`, since MPI cannot start again");
        }
        let universe = mpi::initialize_with_threading(mpi::Threading::Serialized).map(|started| started.0);
        // A program that started MPI may call it while the world's threads do.
        if mpi::environment::threading_support()
            < if universe.is_some() { mpi::Threading::Serialized } else { mpi::Threading::Multiple }
        {
            return refuse("MPI does not allow threads: if the program starts it, ask for `Threading::Multiple`");
        }
        let all = SimpleCommunicator::world();
        let wire = Self { flights: Vec::new(), headers: all.duplicate(), bulk: all.duplicate(), _universe: universe };
        Ok((wire, all.rank() as usize, all.size() as usize))
    }

    pub fn is_idle(&mut self) -> bool {
        self.flights.is_empty()
    }

    pub fn send(&mut self, to: usize, header: Vec<u8>) {
        // SAFETY: the flight keeps the vector until the request has completed.
        let request = self
            .headers
            .process_at_rank(to as i32)
            .immediate_send(StaticScope, unsafe { &*std::ptr::from_ref(&header[..]) });
        self.flights.push(Flight { requests: vec![request], _header: header, cargo: None });
    }

    /// Starts to send or to receive the bulk data of a transfer. `finished` gives `cargo` back.
    ///
    /// # Safety
    /// `bytes` stays valid while `cargo` lives. Nothing writes it, or in a receive touches it.
    pub unsafe fn transfer(&mut self, (peer, number): (usize, u64), is_send: bool, bytes: *mut [u8], cargo: T) {
        let (peer, tag) = (self.bulk.process_at_rank(peer as i32), (number % TAGS) as i32);
        let requests = (0..bytes.len()).step_by(PIECE).map(|start| {
            let piece = std::ptr::slice_from_raw_parts_mut(
                bytes.cast::<u8>().wrapping_add(start),
                PIECE.min(bytes.len() - start),
            );
            // SAFETY: the caller's contract. Messages with one tag keep their order.
            unsafe {
                if is_send {
                    peer.immediate_send_with_tag(StaticScope, &*piece, tag)
                } else {
                    peer.immediate_receive_into_with_tag(StaticScope, &mut *piece, tag)
                }
            }
        });
        self.flights.push(Flight { requests: requests.collect(), _header: Vec::new(), cargo: Some(cargo) });
    }

    /// A header that has come, and its sender.
    pub fn receive(&mut self) -> Option<(usize, Vec<u8>)> {
        use mpi::point_to_point::MatchedReceiveVec;
        let (message, status) = self.headers.any_process().immediate_matched_probe()?.matched_receive_vec();
        Some((status.source_rank() as usize, message))
    }

    /// Calls `each` with the cargo of each transfer that has ended.
    pub fn finished(&mut self, mut each: impl FnMut(T)) {
        self.flights.retain_mut(|Flight { requests, cargo, .. }| {
            while let Some(request) = requests.pop() {
                if let Err(request) = request.test() {
                    requests.push(request);
                    return true;
                }
            }
            cargo.take().into_iter().for_each(&mut each);
            false
        });
    }
}
