//! The OpenCL back end, which also drives FPGAs. It uses OpenCL 1.2 only.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::{self, null_mut};
use std::time::{Duration, Instant};

use cl3::command_queue as queue;
use cl3::types::{CL_NON_BLOCKING, cl_event, cl_int};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{self, Device};
use opencl3::error_codes::{self, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory;
use opencl3::program::Program as Built;
use parking_lot::Mutex;
use starpu_nvrtc::store;

use super::backend::{Backend, Extent, Geometry, Raw, STREAMS, Span, Stream};
use super::{DeviceInfo, Found, KernelArg, Needs, Program, images};
use crate::config::Config;
use crate::{Error, Result, Target};

const NVIDIA: u32 = 0x10de;
const NO_EVENTS: *const cl_event = ptr::null();

pub(super) struct OpenCl {
    /// By the address of a program.
    kernels: Mutex<HashMap<usize, Vec<Kernel>>>,
    pub queues: Vec<CommandQueue>,
    pub context: Context,
    target: Target,
    exact_division: bool,
    /// The device and its driver, as the key of a cached binary names them.
    identity: String,
    cache: Option<PathBuf>,
    /// The folder of this FPGA's prebuilt images.
    images: Option<PathBuf>,
}

fn failed<E: Into<ClError>>(call: &str) -> impl Fn(E) -> Error {
    move |code| Error::device(format_args!("{call} returned {}", code.into()))
}

/// Enqueues an operation that waits for no event, in an `unsafe` block of the caller's.
macro_rules! enqueue {
    ($call:ident($($arg:expr),* $(,)?)) => {
        queue::$call($($arg,)* 0, NO_EVENTS).and_then(|event| cl3::event::release_event(event)).map_err(failed(stringify!($call)))
    };
}

/// `in_cuda` says whether CUDA is driving the NVIDIA GPU on a PCI bus.
pub(super) fn discover(config: &Config, target: Target, most: usize, in_cuda: impl Fn(u32) -> bool) -> Found {
    // Some loaders and drivers are not safe to start from two threads at once.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    let platforms = opencl3::platform::get_platforms().map_err(|error| match error.0 {
        error_codes::DLOPEN_RUNTIME_LOAD_FAILED => "the OpenCL library (libOpenCL) is not installed".to_owned(),
        _ => format!("no OpenCL platform is installed ({error})"),
    })?;
    let ids =
        platforms.iter().flat_map(|platform| platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut none =
        format!("OpenCL shows no {}", if target == Target::Fpga { "accelerator device" } else { "GPU or CPU device" });
    let mut chosen = Vec::new();
    for device in ids.map(Device::new) {
        let kind = device.dev_type().unwrap_or(0);
        let is_cpu = kind & device::CL_DEVICE_TYPE_CPU != 0;
        let is_fpga = !is_cpu && kind & device::CL_DEVICE_TYPE_GPU == 0;
        if is_fpga != (target == Target::Fpga) {
        } else if is_cpu && config.opencl_on_cpus == Some(false) {
            none = "the only OpenCL devices are CPUs, and STARPU_OPENCL_ON_CPUS is 0".to_owned();
        } else if device.vendor_id().is_ok_and(|id| id == NVIDIA) && device.pci_bus_id_nv().is_ok_and(&in_cuda) {
            none = "CUDA is driving the only GPU: set STARPU_NCUDA=0 to use it through OpenCL".to_owned();
        } else {
            chosen.push((is_cpu, device));
        }
    }
    chosen.sort_by_key(|&(is_cpu, _)| is_cpu);
    let open =
        |(is_cpu, device)| OpenCl::open(config, target, is_cpu, device).map_err(failed("opening an OpenCL device"));
    super::usable(chosen.into_iter().take(most).map(open), &none)
}

impl OpenCl {
    fn open(
        config: &Config,
        target: Target,
        is_cpu: bool,
        device: Device,
    ) -> opencl3::Result<(DeviceInfo, Box<dyn Backend>)> {
        let context = Context::from_device(&device)?;
        // SAFETY: the device is the context's.
        let queues = (0..STREAMS)
            .map(|_| unsafe { CommandQueue::create(&context, device.id(), 0) })
            .collect::<Result<_, _>>()?;
        let (name, extensions, single) = (device.name()?, device.extensions()?, device.single_fp_config()?);
        // An FPGA's kernel is one work-item, which needs no atomics, no groups and no shared memory.
        let serial = target == Target::Fpga;
        let has = Needs {
            f64: extensions.contains("cl_khr_fp64"),
            atomics64: serial || extensions.contains("cl_khr_int64_base_atomics"),
            exact_division: single & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            denormals: single & device::CL_FP_DENORM != 0,
            lanes: if serial { u32::MAX } else { device.max_work_group_size()?.min(1024) as u32 },
            shared_bytes: if serial { usize::MAX } else { device.local_mem_size()? as usize },
        };
        let backend = Self {
            kernels: Mutex::default(),
            queues,
            context,
            target,
            exact_division: has.exact_division,
            identity: format!("{name}\n{}\n{}", device.version()?, device.driver_version()?),
            cache: config.home.as_ref().map(|home| home.join("opencl")),
            images: config
                .images
                .iter()
                .find(|(pattern, _)| serial && images::matches(pattern, &name))
                .map(|found| found.1.clone()),
        };
        let (memory, largest_allocation) =
            (device.global_mem_size()? as usize / 10 * 9, device.max_mem_alloc_size()? as usize);
        Ok((
            DeviceInfo { target, name, memory, is_cpu, largest_allocation, has, pins: false, bus: None },
            Box::new(backend),
        ))
    }

    fn options(&self, program: &Program) -> &'static str {
        match (program.fast_math, self.exact_division) {
            (true, _) => "-w -cl-mad-enable",
            (false, true) => "-w -cl-fp32-correctly-rounded-divide-sqrt",
            (false, false) => "-w",
        }
    }

    /// Compiles the source. Returns the program and its binary.
    pub fn compile(&self, program: &Program) -> Result<(Built, Vec<u8>)> {
        let source = program.sources[self.target as usize];
        let built = Built::create_and_build_from_source(&self.context, source, self.options(program));
        let built =
            built.map_err(|log| Error::device(format_args!("OpenCL could not compile `{}`: {log}", program.name)))?;
        let binary = built.get_binaries().map_err(failed("clGetProgramInfo"))?.pop().unwrap_or_default();
        Ok((built, binary))
    }

    fn build(&self, program: &Program) -> Result<Built> {
        let options = self.options(program);
        let load = |binary: &[u8]| Built::create_and_build_from_binary(&self.context, &[binary], options);
        if let Some(folder) = &self.images {
            return images::load(folder, program, |image| {
                let built = load(image).map_err(failed("clCreateProgramWithBinary"))?;
                Ok(Kernel::create(&built, &program.stamp.to_string_lossy()).ok().map(|_| built))
            });
        }
        let key = format!("{}\n{options}\n{}", self.identity, program.sources[self.target as usize]);
        if let Some(built) = self.cache.as_ref().and_then(|folder| load(&store::get(folder, &key)?).ok()) {
            return Ok(built);
        }
        let (built, binary) = self.compile(program)?;
        // Without the cache, the next run compiles again, and nothing worse.
        let _ = self.cache.as_ref().map(|folder| store::put(folder, &key, &binary));
        Ok(built)
    }

    fn queue(&self, stream: Stream) -> cl3::types::cl_command_queue {
        self.queues[stream].get()
    }

    /// # Safety
    /// `host` is null, or what `flags` call for.
    unsafe fn buffer(&self, flags: u64, bytes: usize, host: *mut u8) -> Result<Raw, cl_int> {
        // SAFETY: the caller's contract.
        unsafe { cl3::memory::create_buffer(self.context.get(), flags, bytes, host.cast()) }
            .map(|buffer| Raw(buffer.cast()))
    }
}

/// The position of a span's first byte, as the rectangular copies take it.
fn origin(span: Span) -> [usize; 3] {
    if span.on_host { [0; 3] } else { [span.offset % span.pitch, span.offset / span.pitch, 0] }
}

// In the `unsafe` blocks below, the queues and buffers belong to this device's context, and the rest is the contract
// of each method of `Backend`.
impl Backend for OpenCl {
    fn allocate(&self, bytes: usize) -> Result<Option<Raw>> {
        use error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE as FULL, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
        // Drivers allocate at first use. A migration makes that now, while a failure can still lead to eviction.
        // The download queue never waits for a kernel.
        // SAFETY: see above.
        let block = unsafe { self.buffer(memory::CL_MEM_READ_WRITE, bytes, null_mut()) }.and_then(|block| unsafe {
            let (queue, flags) =
                (self.queue(super::backend::DOWNLOAD), memory::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
            let migrated =
                queue::enqueue_migrate_mem_object(queue, 1, &block.0.cast(), flags, 0, NO_EVENTS).and_then(|event| {
                    let waited = cl3::event::wait_for_events(&[event]);
                    cl3::event::release_event(event).and(waited)
                });
            migrated.map(|()| block).inspect_err(|_| self.free(block))
        });
        match block {
            Err(FULL | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY) => Ok(None),
            block => block.map(Some).map_err(failed("clCreateBuffer")),
        }
    }

    unsafe fn free(&self, block: Raw) {
        // SAFETY: see above.
        let _ = unsafe { cl3::memory::release_mem_object(block.0.cast()) };
    }

    unsafe fn copy(&self, stream: Stream, from: Span, to: Span, Extent { bytes, runs }: Extent) -> Result<()> {
        let (queue, source, target) = (self.queue(stream), from.base.cast(), to.base.cast());
        let host = |end: Span| end.base.wrapping_add(end.offset).cast::<c_void>();
        // SAFETY: see above.
        unsafe {
            if runs == 1 {
                return match (from.on_host, to.on_host) {
                    (true, _) => {
                        enqueue!(enqueue_write_buffer(queue, target, CL_NON_BLOCKING, to.offset, bytes, host(from)))
                    }
                    (_, true) => {
                        enqueue!(enqueue_read_buffer(queue, source, CL_NON_BLOCKING, from.offset, bytes, host(to)))
                    }
                    _ => enqueue!(enqueue_copy_buffer(queue, source, target, from.offset, to.offset, bytes)),
                };
            }
            let corners = [origin(from), origin(to), [bytes, runs, 1]];
            let [start, end, size] = corners.each_ref().map(|corner| corner.as_ptr());
            let (out, into) = (from.pitch, to.pitch);
            match (from.on_host, to.on_host) {
                (true, _) => enqueue!(enqueue_write_buffer_rect(
                    queue,
                    target,
                    CL_NON_BLOCKING,
                    end,
                    start,
                    size,
                    into,
                    0,
                    out,
                    0,
                    host(from)
                )),
                (_, true) => enqueue!(enqueue_read_buffer_rect(
                    queue,
                    source,
                    CL_NON_BLOCKING,
                    start,
                    end,
                    size,
                    out,
                    0,
                    into,
                    0,
                    host(to)
                )),
                _ => enqueue!(enqueue_copy_buffer_rect(queue, source, target, start, end, size, out, 0, into, 0)),
            }
        }
    }

    unsafe fn zero(&self, stream: Stream, to: Span, Extent { bytes, runs }: Extent) -> Result<()> {
        static ZEROS: [u64; 2] = [0; 2];
        (0..runs).map(|run| to.offset + run * to.pitch).try_for_each(|offset| {
            let pattern = 1 << (offset | bytes | 16).trailing_zeros();
            // SAFETY: see above. The pattern's size divides the offset and the length.
            unsafe {
                enqueue!(enqueue_fill_buffer(
                    self.queue(stream),
                    to.base.cast(),
                    ZEROS.as_ptr().cast(),
                    pattern,
                    offset,
                    bytes
                ))
            }
        })
    }

    fn prepare(&self, program: &'static Program) -> Result<Duration> {
        if let Entry::Vacant(entry) = self.kernels.lock().entry(ptr::from_ref(program).addr()) {
            let (start, built) = (Instant::now(), self.build(program)?);
            let kernels = program.kernels.iter().map(|kernel| Kernel::create(&built, &kernel.name.to_string_lossy()));
            entry.insert(kernels.collect::<Result<_, _>>().map_err(failed("clCreateKernel"))?);
            return Ok(start.elapsed());
        }
        Ok(Duration::ZERO)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        (program, kernel): (&'static Program, usize),
        Geometry { blocks, threads }: Geometry,
        args: &[KernelArg],
    ) -> Result<()> {
        // A kernel object holds its arguments, so the lock is kept until it is enqueued.
        let kernels = self.kernels.lock();
        let kernel = kernels[&ptr::from_ref(program).addr()][kernel].get();
        let mut index = 0..;
        let mut set = |bytes: &[u8]| {
            // SAFETY: see above. The driver copies the value.
            unsafe {
                cl3::kernel::set_kernel_arg(kernel, index.next().unwrap_or(0), bytes.len(), bytes.as_ptr().cast())
            }
        };
        let all_set = args.iter().try_for_each(|arg| match arg {
            KernelArg::Data(buffer, offset) => {
                set(&buffer.expose_provenance().to_ne_bytes()).and_then(|()| set(&offset.to_ne_bytes()))
            }
            KernelArg::Value(bytes, size) => set(&bytes[..*size]),
        });
        all_set.map_err(failed("clSetKernelArg"))?;
        let local = threads.map(|threads| threads as usize);
        let global = [0, 1, 2].map(|axis| blocks[axis] as usize * local[axis]);
        // SAFETY: see above.
        unsafe {
            enqueue!(enqueue_nd_range_kernel(
                self.queue(stream),
                kernel,
                3,
                ptr::null(),
                global.as_ptr(),
                local.as_ptr()
            ))
        }
    }

    fn record(&self, stream: Stream) -> Result<Raw> {
        // SAFETY: see above.
        let event = unsafe { queue::enqueue_marker_with_wait_list(self.queue(stream), 0, NO_EVENTS) };
        let event = Raw(event.map_err(failed("clEnqueueMarker"))?.cast());
        // An event need never complete, nor be fit for another queue to wait on, until its queue is flushed.
        // SAFETY: nobody else has the event.
        self.queues[stream]
            .flush()
            .map(|()| event)
            .map_err(failed("clFlush"))
            .inspect_err(|_| unsafe { self.release(event) })
    }

    unsafe fn wait(&self, stream: Stream, event: Raw) -> Result<()> {
        // SAFETY: see above.
        let barrier = unsafe { queue::enqueue_barrier_with_wait_list(self.queue(stream), 1, &event.0.cast()) };
        // SAFETY: nobody else has the barrier's event.
        barrier.map(|event| unsafe { self.release(Raw(event.cast())) }).map_err(failed("clEnqueueBarrier"))
    }

    unsafe fn is_complete(&self, event: Raw) -> Result<bool> {
        let status = cl3::event::get_event_info(event.0.cast(), cl3::event::CL_EVENT_COMMAND_EXECUTION_STATUS);
        match status.map_err(failed("clGetEventInfo"))?.to_int() {
            code @ ..0 => Err(failed("an enqueued command")(code)),
            status => Ok(status == cl3::event::CL_COMPLETE),
        }
    }

    unsafe fn release(&self, event: Raw) {
        // SAFETY: see above.
        let _ = unsafe { cl3::event::release_event(event.0.cast()) };
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        self.queues[stream].finish().map_err(failed("clFinish"))
    }

    unsafe fn map(&self, host: *mut u8, bytes: usize, writable: bool) -> Result<Raw> {
        let access = if writable { memory::CL_MEM_READ_WRITE } else { memory::CL_MEM_READ_ONLY };
        // SAFETY: see above.
        unsafe { self.buffer(access | memory::CL_MEM_USE_HOST_PTR, bytes, host) }.map_err(failed("clCreateBuffer"))
    }

    unsafe fn unmap(&self, stream: Stream, block: Raw, bytes: usize, written: bool) -> Result<()> {
        let (queue, buffer, mut host) = (self.queue(stream), block.0.cast(), null_mut());
        // SAFETY: see above. The driver keeps a released buffer until its operations complete.
        unsafe {
            // A driver may have worked on a copy, which it writes back when the buffer is mapped.
            let result = match written {
                true => enqueue!(enqueue_map_buffer(
                    queue,
                    buffer,
                    CL_NON_BLOCKING,
                    memory::CL_MAP_READ,
                    0,
                    bytes,
                    &mut host
                ))
                .and_then(|()| enqueue!(enqueue_unmap_mem_object(queue, buffer, host))),
                false => Ok(()),
            };
            self.free(block);
            result
        }
    }
}
