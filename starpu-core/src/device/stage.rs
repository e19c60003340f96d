//! Puts a task's arguments on its device.

use std::sync::Arc;

use smallvec::SmallVec;

use super::backend::{Raw, Stream, UPLOAD};
use super::streams::Streams;
use super::{Device, InUse, Replica, add};
use crate::data::coherence::{Intent, Source};
use crate::data::root::Part;
use crate::task::node::Header;
use crate::task::{Access, View};
use crate::{Error, ErrorKind, Result};

pub(super) fn out_of_memory(device: &Device, bytes: usize) -> Error {
    Error::new(ErrorKind::Resource, format_args!("{device} cannot allocate {bytes} bytes"))
}

/// Whether kernels use argument `k` in host memory. One with gaps is copied instead, since a driver may write a
/// mapping back whole, and so is one that overlaps an earlier argument.
pub(super) fn is_streamed(task: &Header, k: usize) -> bool {
    let part = &task.args[k].part;
    task.codelet().params[k].on_host
        && part.bytes() > 0
        && part.root.host_span(&part.rect) == part.bytes()
        && !task.args[..k].iter().any(|earlier| earlier.part.overlaps(part))
}

pub(super) fn streamed(task: &Header) -> impl Iterator<Item = &Part> {
    (0..task.args.len()).filter(|&k| is_streamed(task, k)).map(|k| &*task.args[k].part)
}

/// A task's hold on device memory, from staging to completion.
#[derive(Default)]
pub(super) struct Staged {
    /// By argument. `None` for one that is empty or streamed.
    pub replicas: SmallVec<Option<InUse>, 4>,
    /// Replicas that its copies read.
    sources: Vec<InUse>,
    /// Each with the index of its argument.
    mappings: Vec<(Raw, usize)>,
}

impl Staged {
    /// Finds or makes a replica for each argument. Returns the size of one that there is no room for.
    ///
    /// A larger replica that holds a part already will do, unless `exact` is set.
    pub fn reserve(&mut self, device: &Arc<Device>, task: &Header, exact: bool) -> Result<Option<usize>> {
        let parts = task
            .args
            .iter()
            .enumerate()
            .map(|(k, arg)| Some(&arg.part).filter(|part| part.bytes() > 0 && !is_streamed(task, k)));
        let find = |part: &Arc<Part>| part.root.find_replica(device.place, &part.rect, exact);
        // What is there is claimed first, so that making room for one argument does not evict another.
        self.replicas = parts.clone().map(|part| part.and_then(find)).collect();
        for (replica, part) in self.replicas.iter_mut().zip(parts).filter(|(found, _)| found.is_none()) {
            let Some(part) = part else { continue };
            *replica = find(part);
            if replica.is_none() {
                let Some(block) = device.allocate(part.bytes(), true)? else { return Ok(Some(part.bytes())) };
                *replica = Some(device.new_replica(block, &part.root, part.rect));
            }
        }
        self.replicas.iter().flatten().for_each(|replica| replica.touch());
        Ok(None)
    }

    /// Each replica, and whether the task writes it.
    pub fn touched<'a>(&'a self, task: &'a Header) -> impl Iterator<Item = (&'a Replica, bool)> + Clone {
        let args = self.replicas.iter().zip(&task.args);
        args.filter_map(|(replica, arg)| Some((&**replica.as_ref()?, arg.access != Access::Read)))
    }

    /// Enqueues the copies that the arguments need. Returns their views, and the bytes that will move.
    pub fn fill(
        &mut self,
        device: &Arc<Device>,
        streams: &mut Streams<'_>,
        task: &Header,
        overwrites: u64,
    ) -> Result<(SmallVec<View, 4>, usize)> {
        let (mut views, mut moved) = (SmallVec::new(), 0);
        for (k, arg) in task.args.iter().enumerate() {
            let (part, intent) = (&*arg.part, Intent::of(arg.access, overwrites, k));
            if let Some(replica) = &self.replicas[k] {
                let pieces = match intent {
                    Intent::Overwrite => Vec::new(),
                    Intent::Zeroed => vec![(part.rect, Source::Zeros)],
                    Intent::Read | Intent::Update => part.root.missing(replica, &part.rect)?,
                };
                for (rect, source) in pieces {
                    moved += transfer(device, streams, part, (replica, &rect), &source)?;
                    if intent == Intent::Zeroed {
                        part.root.written(replica, &rect);
                    } else {
                        part.root.filled(replica, &rect);
                    }
                    if let Source::Replica(source) = source {
                        self.sources.push(source);
                    }
                }
                views.push(replica.view(&part.rect, part.tag));
            } else if part.bytes() > 0 {
                part.root.bring_home(&part.rect, intent)?;
                if device.info.pins && !part.root.pin(device) {
                    return Err(Error::device(format_args!("{device} cannot pin the memory of an `on_host` argument")));
                }
                // SAFETY: the task holds the region until its operations complete.
                let block = unsafe { device.backend.map(part.view().base, part.bytes(), intent != Intent::Read) }?;
                self.mappings.push((block, k));
                views.push(View { base: block.0, ..part.view() });
            } else {
                views.push(View { base: std::ptr::null_mut(), ..part.view() });
            }
        }
        Ok((views, moved))
    }

    /// Enqueues the end of each mapping.
    pub fn unmap(&mut self, device: &Device, stream: Stream, task: &Header) -> Result<()> {
        let mut result = Ok(());
        for (block, k) in self.mappings.drain(..) {
            let (bytes, written) = (task.args[k].part.bytes(), task.args[k].access != Access::Read);
            add(if written { &device.counts.to_host } else { &device.counts.from_host }, bytes);
            // SAFETY: `fill` mapped it with this size.
            result = result.and(unsafe { device.backend.unmap(stream, block, bytes, written) });
        }
        result
    }
}

/// Enqueues the copy of one piece of a part. Returns the bytes that cross a bus.
fn transfer(
    device: &Device,
    streams: &mut Streams<'_>,
    part: &Part,
    (replica, rect): (&Replica, &crate::data::region::Rect),
    source: &Source,
) -> Result<usize> {
    let near = match source {
        Source::Replica(source) if source.device.place == device.place => Some((&**source, false)),
        _ => None,
    };
    streams.begin(UPLOAD, [(replica, true)].into_iter().chain(near))?;
    let (to, bytes) = (replica.span(rect), rect.area() * replica.element);
    let (from, count) = match source {
        // SAFETY: the task holds the region and both replicas until it completes, and `begin` ordered the streams.
        Source::Zeros => return unsafe { device.zero(UPLOAD, to, rect, replica.element) }.map(|()| 0),
        Source::Host => (part.root.host_end(rect), Some(&device.counts.from_host)),
        Source::Replica(source) => (source.span(rect), near.is_none().then_some(&device.counts.from_peers)),
    };
    // SAFETY: as above.
    unsafe { device.copy(UPLOAD, from, to, rect, replica.element) }?;
    Ok(count.inspect(|count| add(count, bytes)).map_or(0, |_| bytes))
}
