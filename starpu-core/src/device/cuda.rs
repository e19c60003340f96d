//! The CUDA back end, on the driver API.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ptr::{self, null_mut};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use cudarc::cublas::sys as blas;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUmemorytype, CUresult};
use parking_lot::Mutex;
use smallvec::SmallVec;
use starpu_nvrtc::Nvrtc;

use super::backend::{Backend, COMPUTE_STREAMS, Extent, Geometry, Occupancy, Raw, STREAMS, Span, Stream};
use super::geometry::BLOCK;
use super::{DeviceInfo, Found, KernelArg, Needs, Program};
use crate::{Error, Result, Target};

/// A module, and its kernels.
type Module = (Raw, Vec<(Raw, Occupancy)>);

pub(super) struct Cuda {
    device: sys::CUdevice,
    context: Raw,
    streams: Vec<Raw>,
    /// Such as 90.
    capability: i32,
    /// By the address of a program.
    modules: Mutex<HashMap<usize, Module>>,
    /// Each stream's own, so that they share no workspace.
    cublas: [OnceLock<Raw>; COMPUTE_STREAMS],
    allows_cublas: bool,
}

fn check(call: &str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver gives a static string, or none.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::device(format_args!("{call} returned {result:?}: {}", text.to_string_lossy())))
}

/// Calls the driver, in an `unsafe` block of the caller's.
macro_rules! cu {
    ($call:ident($($arg:expr),* $(,)?)) => { check(stringify!($call), sys::$call($($arg),*)) };
}

pub(super) fn discover(most: usize, allows_cublas: bool) -> Found {
    // SAFETY: this opens the driver's library, whose absence would make the other calls panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("the CUDA driver (libcuda) is not installed".to_owned());
    }
    let mut count = 0;
    // SAFETY: the library is there, and `count` is writable.
    unsafe { cu!(cuInit(0)).and_then(|()| cu!(cuDeviceGetCount(&mut count))) }
        .map_err(|e| format!("CUDA did not start: {e}"))?;
    let opened = (0..count)
        .take(most)
        .map(|ordinal| Cuda::open(ordinal, allows_cublas).map(|(info, cuda)| (info, Box::new(cuda) as _)));
    super::usable(opened, "the CUDA driver shows no device")
}

impl Cuda {
    fn open(ordinal: i32, allows_cublas: bool) -> Result<(DeviceInfo, Self)> {
        // SAFETY: the driver has started, and each out-parameter is writable and of the right size.
        unsafe {
            let (mut device, mut context, mut name, mut free, mut total) = (0, null_mut(), [0u8; 256], 0, 0);
            cu!(cuDeviceGet(&mut device, ordinal))?;
            cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            let attribute = |which| {
                let mut value = 0;
                cu!(cuDeviceGetAttribute(&mut value, which, device)).map(|()| value)
            };
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let capability = 10 * major + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let bus = Some(attribute(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)? as u32);
            cu!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            let (streams, modules, cublas) = Default::default();
            let mut cuda =
                Self { device, context: Raw(context.cast()), streams, capability, modules, cublas, allows_cublas };
            for _ in 0..STREAMS {
                let mut stream = null_mut();
                cuda.current(|| cu!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)))?;
                cuda.streams.push(Raw(stream.cast()));
            }
            cuda.current(|| cu!(cuMemGetInfo_v2(&mut free, &mut total)))?;
            let has = Needs {
                f64: true,
                atomics64: true,
                exact_division: true,
                denormals: true,
                lanes: 1024,
                shared_bytes: 48 << 10,
            };
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
            // The rest is for modules, local memory and libraries' workspaces.
            let memory = free / 10 * 9;
            Ok((
                DeviceInfo {
                    target: Target::Cuda,
                    name,
                    memory,
                    is_cpu: false,
                    largest_allocation: total,
                    has,
                    pins: true,
                    bus,
                },
                cuda,
            ))
        }
    }

    /// Runs `work` with this device's context current, and then restores the thread's own.
    pub fn current<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        // SAFETY: the context is retained until `drop`.
        unsafe { cu!(cuCtxPushCurrent_v2(self.context.0.cast())) }?;
        let result = Error::catch(work);
        // SAFETY: this pops what was pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }

    pub fn stream(&self, stream: Stream) -> sys::CUstream {
        self.streams[stream].0.cast()
    }

    /// A handle for the stream, unless cuBLAS is absent or has no memory to start in. The context must be current.
    pub fn cublas(&self, stream: Stream) -> Option<blas::cublasHandle_t> {
        static PRESENT: OnceLock<bool> = OnceLock::new();
        let mut handle = null_mut();
        // SAFETY: the library is opened before any call into it, and the stream outlives the handle.
        unsafe {
            if self.cublas[stream].get().is_none()
                && self.allows_cublas
                && *PRESENT.get_or_init(|| blas::is_culib_present())
            {
                blas::cublasCreate_v2(&mut handle).result().ok()?;
                blas::cublasSetStream_v2(handle, self.stream(stream).cast())
                    .result()
                    .inspect_err(|_| _ = blas::cublasDestroy_v2(handle))
                    .ok()?;
                self.cublas[stream].get_or_init(|| Raw(handle.cast()));
            }
        }
        self.cublas[stream].get().map(|handle| handle.0.cast())
    }

    /// Loads the embedded machine code, else the PTX, else what NVRTC makes of the source now.
    fn load(&self, program: &Program) -> Result<sys::CUmodule> {
        let load = |image: &[u8]| {
            // The driver reads an ELF image in place, so it must be aligned.
            let mut aligned = vec![0u64; image.len() / 8 + 1];
            let mut module = null_mut();
            // SAFETY: `aligned` has room for the image and a NUL, and the image is NVRTC's.
            unsafe {
                aligned.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len());
                cu!(cuModuleLoadData(&mut module, aligned.as_ptr().cast())).map(|()| module)
            }
        };
        let mut why = "the build found no NVRTC".to_owned();
        for image in [program.cubin, program.ptx].into_iter().filter(|image| !image.is_empty()) {
            match load(image) {
                Ok(module) => return Ok(module),
                Err(error) => why = format!("the embedded code did not load ({error})"),
            }
        }
        static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
        let missing = || "NVRTC is not installed: set STARPU_NVRTC to the folder that holds it".to_owned();
        let nvrtc = NVRTC
            .get_or_init(|| Nvrtc::open(&starpu_nvrtc::find()?.ok_or_else(missing)?))
            .as_ref()
            .map_err(String::clone);
        let source = program.sources[Target::Cuda as usize];
        let compiled =
            nvrtc.and_then(|nvrtc| nvrtc.compile(source, &format!("sm_{}", self.capability), program.fast_math));
        load(&compiled.map_err(|error| Error::device(format_args!("{why}, and {error}")))?.cubin)
    }
}

fn address(span: Span) -> sys::CUdeviceptr {
    (span.base.expose_provenance() + span.offset) as sys::CUdeviceptr
}

fn raw(address: sys::CUdeviceptr) -> Raw {
    Raw(ptr::without_provenance_mut(address as usize))
}

// In the `unsafe` blocks below, the context is current, the streams are this device's, out-parameters are writable,
// and the rest is the contract of each method of `Backend`.
impl Backend for Cuda {
    fn allocate(&self, bytes: usize) -> Result<Option<Raw>> {
        let mut block = 0;
        // SAFETY: see above.
        self.current(|| match unsafe { sys::cuMemAlloc_v2(&mut block, bytes) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            result => check("cuMemAlloc", result).map(|()| Some(raw(block))),
        })
    }

    unsafe fn free(&self, block: Raw) {
        // SAFETY: see above. It fails only on a lost device, whose memory is gone anyway.
        let _ = self.current(|| unsafe { cu!(cuMemFree_v2(block.0.addr() as _)) });
    }

    unsafe fn copy(&self, stream: Stream, from: Span, to: Span, Extent { bytes, runs }: Extent) -> Result<()> {
        let (stream, source, target) = (self.stream(stream), address(from), address(to));
        let kind = |end: Span| {
            if end.on_host { CUmemorytype::CU_MEMORYTYPE_HOST } else { CUmemorytype::CU_MEMORYTYPE_UNIFIED }
        };
        // SAFETY: see above. Addresses are unified, so the driver knows which device each belongs to.
        self.current(|| unsafe {
            match (runs, from.on_host, to.on_host) {
                (1, true, _) => cu!(cuMemcpyHtoDAsync_v2(target, source as *const c_void, bytes, stream)),
                (1, _, true) => cu!(cuMemcpyDtoHAsync_v2(target as *mut c_void, source, bytes, stream)),
                (1, ..) => cu!(cuMemcpyAsync(target, source, bytes, stream)),
                _ => {
                    let copy = sys::CUDA_MEMCPY2D {
                        srcXInBytes: 0,
                        srcY: 0,
                        srcMemoryType: kind(from),
                        srcHost: source as *const c_void,
                        srcDevice: source,
                        srcArray: null_mut(),
                        srcPitch: from.pitch,
                        dstXInBytes: 0,
                        dstY: 0,
                        dstMemoryType: kind(to),
                        dstHost: target as *mut c_void,
                        dstDevice: target,
                        dstArray: null_mut(),
                        dstPitch: to.pitch,
                        WidthInBytes: bytes,
                        Height: runs,
                    };
                    cu!(cuMemcpy2DAsync_v2(&copy, stream))
                }
            }
        })
    }

    unsafe fn zero(&self, stream: Stream, to: Span, Extent { bytes, runs }: Extent) -> Result<()> {
        // SAFETY: see above.
        self.current(|| unsafe {
            match runs {
                1 => cu!(cuMemsetD8Async(address(to), 0, bytes, self.stream(stream))),
                _ => cu!(cuMemsetD2D8Async(address(to), to.pitch, 0, bytes, runs, self.stream(stream))),
            }
        })
    }

    fn prepare(&self, program: &'static Program) -> Result<Duration> {
        let mut modules = self.modules.lock();
        let std::collections::hash_map::Entry::Vacant(entry) = modules.entry(ptr::from_ref(program).addr()) else {
            return Ok(Duration::ZERO);
        };
        let start = Instant::now();
        self.current(|| {
            let module = self.load(program)?;
            let kernels = program.kernels.iter().map(|kernel| {
                let (mut function, mut blocks, mut threads, limit) = (null_mut(), 0, 0, BLOCK as i32);
                // SAFETY: see above.
                unsafe {
                    cu!(cuModuleGetFunction(&mut function, module, kernel.name.as_ptr()))?;
                    cu!(cuOccupancyMaxPotentialBlockSize(&mut blocks, &mut threads, function, None, 0, limit))?;
                }
                Ok((Raw(function.cast()), Occupancy { blocks: blocks.max(1) as u32, threads: threads.max(1) as u32 }))
            });
            // SAFETY: see above. Nothing else has the module.
            let kernels =
                kernels.collect::<Result<_>>().inspect_err(|_| drop(unsafe { cu!(cuModuleUnload(module)) }))?;
            entry.insert((Raw(module.cast()), kernels));
            Ok(start.elapsed())
        })
    }

    fn occupancy(&self, (program, kernel): (&'static Program, usize)) -> Option<Occupancy> {
        Some(self.modules.lock()[&ptr::from_ref(program).addr()].1[kernel].1)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        (program, kernel): (&'static Program, usize),
        Geometry { blocks: [bx, by, bz], threads: [tx, ty, tz] }: Geometry,
        args: &[KernelArg],
    ) -> Result<()> {
        let function = self.modules.lock()[&ptr::from_ref(program).addr()].1[kernel].0;
        let word = |arg: &KernelArg| match *arg {
            KernelArg::Data(base, offset) => base.addr() as u64 + offset,
            KernelArg::Value(bytes, _) => u64::from_ne_bytes(bytes),
        };
        let mut words: SmallVec<u64, 16> = args.iter().map(word).collect();
        let mut params: SmallVec<*mut c_void, 16> = words.iter_mut().map(|word| ptr::from_mut(word).cast()).collect();
        let (stream, params) = (self.stream(stream), params.as_mut_ptr());
        // SAFETY: see above. The driver copies the parameters before it returns.
        self.current(|| unsafe {
            cu!(cuLaunchKernel(function.0.cast(), bx, by, bz, tx, ty, tz, 0, stream, params, null_mut()))
        })
    }

    fn record(&self, stream: Stream) -> Result<Raw> {
        let mut event = null_mut();
        // SAFETY: see above.
        self.current(|| unsafe {
            cu!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            cu!(cuEventRecord(event, self.stream(stream))).inspect_err(|_| drop(cu!(cuEventDestroy_v2(event))))?;
            Ok(Raw(event.cast()))
        })
    }

    unsafe fn wait(&self, stream: Stream, event: Raw) -> Result<()> {
        // SAFETY: see above.
        self.current(|| unsafe { cu!(cuStreamWaitEvent(self.stream(stream), event.0.cast(), 0)) })
    }

    unsafe fn is_complete(&self, event: Raw) -> Result<bool> {
        // SAFETY: see above.
        self.current(|| match unsafe { sys::cuEventQuery(event.0.cast()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        })
    }

    unsafe fn release(&self, event: Raw) {
        // SAFETY: see above.
        let _ = self.current(|| unsafe { cu!(cuEventDestroy_v2(event.0.cast())) });
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        // SAFETY: see above.
        self.current(|| unsafe { cu!(cuStreamSynchronize(self.stream(stream))) })
    }

    unsafe fn map(&self, host: *mut u8, _bytes: usize, _writable: bool) -> Result<Raw> {
        let mut mapped = 0;
        // SAFETY: see above.
        self.current(|| unsafe { cu!(cuMemHostGetDevicePointer_v2(&mut mapped, host.cast(), 0)) }).map(|()| raw(mapped))
    }

    unsafe fn unmap(&self, _stream: Stream, _block: Raw, _bytes: usize, _written: bool) -> Result<()> {
        Ok(())
    }

    unsafe fn pin(&self, host: *mut u8, bytes: usize) -> bool {
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: see above.
        self.current(|| unsafe { cu!(cuMemHostRegister_v2(host.cast(), bytes, flags)) }).is_ok()
    }

    fn unpin(&self, host: *mut u8) {
        // SAFETY: see above. The driver refuses an address that is not pinned.
        let unpin = || self.current(|| unsafe { cu!(cuMemHostUnregister(host.cast())) });
        // A stale pin would send a later copy to the wrong pages, so this is worth a second try.
        let _ = unpin().or_else(|_| unpin());
    }

    fn can_copy_from(&self, other: &dyn Backend) -> bool {
        (other as &dyn Any).is::<Self>()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: these objects are this device's, and nothing is in flight.
        unsafe {
            let _ = self.current(|| {
                for handle in self.cublas.iter().filter_map(OnceLock::get) {
                    blas::cublasDestroy_v2(handle.0.cast());
                }
                self.modules.lock().values().for_each(|(module, _)| drop(cu!(cuModuleUnload(module.0.cast()))));
                self.streams.iter().for_each(|stream| drop(cu!(cuStreamDestroy_v2(stream.0.cast()))));
                Ok(())
            });
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}
