//! A device that only counts time. It has the real memory, coherence and eviction, and moves no byte.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::backend::{Backend, DOWNLOAD, Extent, Geometry, Raw, Span, Stream};
use super::stage::{self, Staged};
use super::streams::Streams;
use super::{Device, DeviceInfo, KernelArg, Needs, Program};
use crate::data::coherence::Intent;
use crate::sched::{Link, Place};
use crate::task::Access;
use crate::task::node::Header;
use crate::{Result, Target};

/// The times that all simulated devices of a platform share.
#[derive(Default)]
pub(crate) struct Clocks {
    /// How far the thread that is enqueuing has got, and when the copies that it has enqueued end.
    caller: f64,
    copied: f64,
    /// When each link is free, by device and by whether it leads to the host.
    links: HashMap<(Place, bool), f64>,
    /// When each root, by its address, has come home.
    home: HashMap<usize, f64>,
}

struct Simulated {
    place: Place,
    link: Link,
    clocks: Arc<Mutex<Clocks>>,
}

/// A task's hold on a simulated device's memory.
pub(crate) struct Held(#[expect(dead_code, reason = "it counts while it lives")] Staged);

pub(crate) fn device(index: usize, memory: usize, link: Link, clocks: &Arc<Mutex<Clocks>>) -> Arc<Device> {
    let (target, place) = (Target::Cuda, Place::new(Target::Cuda, index));
    let (name, has) = ("simulated".to_owned(), Needs::NONE);
    let info =
        DeviceInfo { target, name, memory, is_cpu: false, largest_allocation: memory, has, pins: false, bus: None };
    Device::new(place, info, Box::new(Simulated { place, link, clocks: Arc::clone(clocks) }), None, None)
}

/// Brings a task's data to a device, or to the host, from the time `now`. Returns when the caller is free again, and
/// when the data is there. Gives `None` if the device has no room until another task ends.
pub(crate) fn stage(
    device: Option<&Arc<Device>>,
    task: &Header,
    clocks: &Mutex<Clocks>,
    now: f64,
) -> Result<Option<(Held, f64, f64)>> {
    let mut staged = Staged::default();
    clocks.lock().caller = now;
    clocks.lock().copied = now;
    if let Some(device) = device {
        if staged.reserve(device, task, false)?.is_some() {
            return Ok(None);
        }
        staged.fill(device, &mut Streams::new(device), task, 0)?;
        let written = staged.replicas.iter().zip(&task.args).filter(|(_, arg)| arg.access != Access::Read);
        written.for_each(|(replica, arg)| {
            replica.iter().for_each(|replica| arg.part.root.written(replica, &arg.part.rect))
        });
    } else {
        for (k, arg) in task.args.iter().enumerate() {
            arg.part.root.bring_home(&arg.part.rect, Intent::of(arg.access, 0, k))?;
            let clocks = &mut *clocks.lock();
            clocks.caller = clocks.caller.max(clocks.home.get(&arg.part.view().base.addr()).copied().unwrap_or(0.0));
        }
    }
    let Clocks { caller, copied, .. } = *clocks.lock();
    Ok(Some((Held(staged), caller, copied.max(caller))))
}

pub(crate) fn too_small(device: &Device, task: &Header) -> crate::Error {
    stage::out_of_memory(device, task.args.iter().map(|arg| arg.part.bytes()).sum())
}

const NOTHING: Raw = Raw(std::ptr::dangling_mut());

impl Backend for Simulated {
    fn allocate(&self, _: usize) -> Result<Option<Raw>> {
        Ok(Some(NOTHING))
    }

    unsafe fn copy(&self, _: Stream, from: Span, to: Span, Extent { bytes, runs }: Extent) -> Result<()> {
        let Clocks { caller, copied, links, home } = &mut *self.clocks.lock();
        let (free, address) =
            (links.entry((self.place, to.on_host)).or_default(), if to.on_host { to } else { from }.base.addr());
        *free = free.max(*caller).max(home.get(&address).copied().unwrap_or(0.0)) + self.link.seconds(bytes * runs);
        *copied = copied.max(*free);
        home.extend(to.on_host.then_some((address, *free)));
        Ok(())
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        let Clocks { caller, links, .. } = &mut *self.clocks.lock();
        *caller = caller.max(links.get(&(self.place, stream == DOWNLOAD)).copied().unwrap_or(0.0));
        Ok(())
    }

    fn record(&self, _: Stream) -> Result<Raw> {
        Ok(NOTHING)
    }

    unsafe fn wait(&self, _: Stream, _: Raw) -> Result<()> {
        Ok(())
    }

    unsafe fn is_complete(&self, _: Raw) -> Result<bool> {
        Ok(true)
    }

    unsafe fn free(&self, _: Raw) {}

    unsafe fn release(&self, _: Raw) {}

    unsafe fn zero(&self, _: Stream, _: Span, _: Extent) -> Result<()> {
        unreachable!("simulated data is no temporary")
    }

    fn prepare(&self, _: &'static Program) -> Result<Duration> {
        unreachable!("a simulated task has no code")
    }

    unsafe fn launch(&self, _: Stream, _: (&'static Program, usize), _: Geometry, _: &[KernelArg]) -> Result<()> {
        unreachable!("a simulated task has no code")
    }

    unsafe fn map(&self, _: *mut u8, _: usize, _: bool) -> Result<Raw> {
        unreachable!("simulated data is not streamed")
    }

    unsafe fn unmap(&self, _: Stream, _: Raw, _: usize, _: bool) -> Result<()> {
        unreachable!("simulated data is not streamed")
    }
}
