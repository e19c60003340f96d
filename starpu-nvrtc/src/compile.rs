//! The calls into NVRTC.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;

use libloading::Library;

use crate::find::{BUILTINS, library_in};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// A loaded NVRTC library.
pub struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, which works outside the search path only if it is already loaded.
    _builtins: Option<Library>,
}

/// What NVRTC made of a source.
pub struct Compiled {
    /// PTX text, ending in a NUL.
    pub ptx: Vec<u8>,
    /// Machine code. Empty unless the architecture was a real one (`sm_90`, not `compute_90`).
    pub cubin: Vec<u8>,
}

impl Nvrtc {
    /// Loads the library that [`find`](crate::find) returned.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: NVIDIA's libraries have no unsound initializers, and whoever sets the search path vouches for it.
        let open = |path: &Path| unsafe { Library::new(path) }.map_err(|e| format!("{}: {e}", path.display()));
        let builtins = path.parent().and_then(|folder| library_in(folder, BUILTINS));
        Ok(Self { _builtins: builtins.as_deref().map(open).transpose()?, library: open(path)? })
    }

    /// Compiles CUDA C for `arch`. Unless `fast_math` is set, arithmetic is IEEE's, unfused, with denormals.
    ///
    /// # Errors
    /// NVRTC's log, if it refuses the source or the architecture.
    pub fn compile(&self, source: &str, arch: &str, fast_math: bool) -> Result<Compiled, String> {
        let text = |text: String| CString::new(text).map_err(|e| e.to_string());
        let source = text(source.into())?;
        let options = [text(format!("--gpu-architecture={arch}"))?, text(format!("--fmad={fast_math}"))?];
        let options = [options[0].as_ptr(), options[1].as_ptr(), c"--std=c++17".as_ptr(), c"-w".as_ptr()];
        // SAFETY: the signatures are those of nvrtc.h, the strings outlive the calls, and the program is destroyed
        // once, after its last use.
        unsafe {
            type Create =
                unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
            let create: Create = self.symbol("nvrtcCreateProgram")?;
            let compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int = self.symbol("nvrtcCompileProgram")?;
            let destroy: unsafe extern "C" fn(*mut Program) -> c_int = self.symbol("nvrtcDestroyProgram")?;
            let mut program = ptr::null_mut();
            match create(&mut program, source.as_ptr(), c"codelet.cu".as_ptr(), 0, ptr::null(), ptr::null()) {
                0 => {}
                code => return Err(format!("nvrtcCreateProgram returned {code}")),
            }
            let result = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => self
                    .output(program, "PTX")
                    .and_then(|ptx| Ok(Compiled { ptx, cubin: self.output(program, "CUBIN")? })),
                code => self.output(program, "ProgramLog").and_then(|log| {
                    Err(format!(
                        "NVRTC returned {code}: {}",
                        String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n'])
                    ))
                }),
            };
            destroy(&mut program);
            result
        }
    }

    /// # Safety
    /// `F` is the type of the function `name`.
    unsafe fn symbol<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's contract.
        unsafe { self.library.get::<F>(name.as_bytes()) }.map(|symbol| *symbol).map_err(|e| format!("{name}: {e}"))
    }

    /// # Safety
    /// `program` is live, and `nvrtcGet{what}` copies out `nvrtcGet{what}Size` bytes.
    unsafe fn output(&self, program: Program, what: &str) -> Result<Vec<u8>, String> {
        // SAFETY: the caller's contract; the buffer has the size that NVRTC asked for.
        unsafe {
            let size: unsafe extern "C" fn(Program, *mut usize) -> c_int =
                self.symbol(&format!("nvrtcGet{what}Size"))?;
            let get: unsafe extern "C" fn(Program, *mut u8) -> c_int = self.symbol(&format!("nvrtcGet{what}"))?;
            let mut length = 0;
            size(program, &mut length);
            let mut bytes = vec![0; length];
            if length > 0 && get(program, bytes.as_mut_ptr()) != 0 {
                return Err(format!("nvrtcGet{what} failed"));
            }
            Ok(bytes)
        }
    }
}
