//! What the generated host side of a codelet calls, the same for every kind of device.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::backend::{Extent, Geometry, Span, Stream};
use super::memory::Block;
use super::status::{self, Status};
use super::{Device, KernelArg, Program, Shape, Tuning, native, stage};
use crate::task::View;
use crate::{ErrorKind, Result, Target};

/// What a task's launches leave behind, to be kept until it completes.
#[derive(Default)]
pub(super) struct Launched {
    pub stream: Stream,
    /// Whether anything may have changed the task's data.
    pub any: bool,
    pub slot: Option<usize>,
    pub programs: SmallVec<&'static Program, 2>,
    /// The time that went on building kernels.
    pub building: std::time::Duration,
    count: u64,
    frames: Vec<Block>,
    uploads: Vec<Box<[u8]>>,
}

/// Enqueues the work of one task on one stream.
pub struct Launcher<'a> {
    pub(super) device: &'a Arc<Device>,
    pub(super) status: &'a mut Status,
    pub(super) launched: &'a mut Launched,
}

fn span(view: View) -> Span {
    Span { base: view.base, offset: view.offset, pitch: 0, on_host: false }
}

impl Launcher<'_> {
    /// Device memory for the codelet's own variables, with no defined contents.
    pub fn frame(&mut self, bytes: usize) -> Result<View> {
        let block = self.device.allocate(bytes, false)?.ok_or_else(|| stage::out_of_memory(self.device, bytes))?;
        let view = View::host(block.span(0).base);
        self.launched.frames.push(block);
        Ok(view)
    }

    /// Copies an array argument into a frame.
    ///
    /// # Safety
    /// Both hold `bytes` bytes.
    pub unsafe fn upload(&mut self, to: View, from: *const u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        self.launched.uploads.push(vec![0; bytes].into());
        let copy = self.launched.uploads.last_mut().expect("just pushed").as_mut_ptr();
        // SAFETY: the caller's contract. The copy is kept until the task completes, and only the driver reads it.
        unsafe {
            copy.copy_from_nonoverlapping(from, bytes);
            let from = Span { base: copy, offset: 0, pitch: 0, on_host: true };
            self.device.backend.copy(self.launched.stream, from, span(to), Extent { bytes, runs: 1 })
        }
    }

    /// Launches a kernel, unless it has no iterations. Returns the number of blocks.
    ///
    /// # Safety
    /// `args` and `shape` are what the kernel expects, and lie in the task's data or frames.
    pub unsafe fn launch(
        &mut self,
        program: &'static Program,
        kernel: usize,
        shape: Shape,
        args: &[KernelArg],
    ) -> Result<u64> {
        if super::cpu::total(shape.counts)? == 0 {
            return Ok(0);
        }
        self.launched.building += self.device.prepare(program)?;
        let (lanes, occupancy) = (self.device.info.has.lanes, self.device.backend.occupancy((program, kernel)));
        let geometry = match self.device.info.target {
            Target::Fpga => Geometry { blocks: [1; 3], threads: [1; 3] },
            Target::Cuda => shape.geometry(lanes, occupancy),
            _ => Shape { width: 1, ..shape }.geometry(lanes, occupancy),
        };
        let launched = &mut *self.launched;
        let armed = launched.slot.is_some();
        let mut status = self.status.span(launched.stream, launched.slot.unwrap_or(0))?;
        if program.kernels[kernel].fallible && !armed {
            let slot = *launched.slot.insert(self.status.take_slot(launched.stream));
            status = self.status.span(launched.stream, slot)?;
        }
        let index = launched.programs.iter().position(|known| std::ptr::eq(*known, program)).unwrap_or_else(|| {
            launched.programs.push(program);
            launched.programs.len() - 1
        });
        let tag = status::tag(launched.count % 2 == 1, armed, index);
        let mut all = SmallVec::<KernelArg, 16>::from(args);
        all.extend([KernelArg::Data(status.base, status.offset as u64), KernelArg::value(tag.to_ne_bytes())]);
        // SAFETY: the caller's contract. Every kernel ends with those two parameters.
        unsafe { self.device.backend.launch(launched.stream, (program, kernel), geometry, &all) }?;
        (launched.any, launched.count) = (true, launched.count + 1);
        // A loop on the host may have nothing but a failed check to end it.
        if launched.slot.is_some() && launched.count.is_multiple_of(4096) {
            self.wait(None)?;
        }
        Ok(geometry.blocks.into_iter().map(u64::from).product())
    }

    /// Waits for a value that a kernel left in a frame.
    ///
    /// # Safety
    /// `from` holds `N` bytes.
    pub unsafe fn fetch<const N: usize>(&mut self, from: View) -> Result<[u8; N]> {
        Ok(*self.wait(Some((span(from), N)))?.first_chunk().expect("a scalar has at most 8 bytes"))
    }

    fn wait(&mut self, data: Option<(Span, usize)>) -> Result<[u8; 8]> {
        let Launched { stream, slot, ref programs, .. } = *self.launched;
        let word = self.status.fetch(stream, slot, data)?;
        slot.map_or(Ok(()), |slot| self.status.outcome(stream, slot, programs)).map(|()| word)
    }

    /// Enqueues the best of a codelet's variants.
    ///
    /// # Safety
    /// As the codelet's own entry point.
    pub unsafe fn tuned(&mut self, all: &'static [Tuning], values: *mut u8, views: &[View]) -> Result<()> {
        let device = self.device;
        let code =
            |tuning: &Tuning| tuning.device.as_ref().map(|code| (code.needs, code.run)).expect("built for devices");
        let fits = |tuning: &Tuning| device.info.has.provide(&code(tuning).0).is_ok();
        // SAFETY: the caller's contract.
        unsafe {
            device.tuner.run(all, (values, views), fits, |tuning, clock| {
                let Some(clock) = clock else { return code(tuning).1(values, views, self) };
                device.quiesce()?;
                *clock = std::time::Instant::now();
                code(tuning).1(values, views, self).and_then(|()| device.backend.synchronize(self.launched.stream))
            })
        }
    }

    /// Runs a hand-written version, if the device is of its kind. Returns false if the compiled body must run.
    fn hand_written<B: Any>(&mut self, run: impl FnOnce(&B, Stream) -> Result<()>) -> Result<bool> {
        let device = self.device;
        let Some(backend) = (&*device.backend as &dyn Any).downcast_ref() else { return Ok(false) };
        if self.launched.slot.is_some() {
            // It has no gate to stop it after a failed check.
            self.wait(None)?;
        }
        let before = std::mem::replace(&mut self.launched.any, true);
        match run(backend, self.launched.stream) {
            Err(error) if error.kind() == ErrorKind::Declined => {
                self.launched.any = before;
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// Runs a hand-written CUDA version, if this is a CUDA device. Returns whether it did.
    #[cfg(feature = "cuda")]
    pub fn on_cuda(&mut self, run: impl FnOnce(&native::Cuda<'_>) -> Result<()>) -> Result<bool> {
        self.hand_written(|backend: &super::cuda::Cuda, stream| {
            backend.current(|| run(&native::Cuda { backend, stream }))
        })
    }

    /// The same for OpenCL.
    #[cfg(feature = "opencl")]
    pub fn on_opencl(&mut self, run: impl FnOnce(&native::OpenCl<'_>) -> Result<()>) -> Result<bool> {
        let target = self.device.info.target;
        Ok(target == Target::OpenCl && self.hand_written(|backend, stream| run(&native::OpenCl { backend, stream }))?)
    }
}
