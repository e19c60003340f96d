//! Compiles CUDA C during the build, with the NVRTC that the build script found, and keeps the results.

use std::path::Path;
use std::sync::OnceLock;

use starpu_compiler::Images;
use starpu_nvrtc::{Nvrtc, PORTABLE, store};

const LIBRARY: &str = env!("STARPU_NVRTC_LIBRARY");
const CACHE: &str = concat!(env!("OUT_DIR"), "/nvrtc");

pub fn compile(source: &str, fast_math: bool) -> Result<Images, String> {
    static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
    if LIBRARY.is_empty() {
        return Ok(Images::default());
    }
    let arch = option_env!("STARPU_CUDA_ARCH").filter(|arch| !arch.is_empty()).unwrap_or(PORTABLE);
    // Line numbers do not reach the output, and an edit to one codelet moves all that follow it.
    let code: String = source.split_inclusive('\n').filter(|line| !line.starts_with("#line")).collect();
    let key = format!("{LIBRARY} {arch} {fast_math}\n{code}");
    if let Some(mut ptx) = store::get(Path::new(CACHE), &key) {
        let cubin = ptx.split_off(ptx.iter().position(|&byte| byte == 0).map_or(0, |end| end + 1));
        return Ok(Images { ptx, cubin });
    }
    let nvrtc = NVRTC.get_or_init(|| Nvrtc::open(Path::new(LIBRARY))).as_ref()?;
    let compiled = nvrtc.compile(source, arch, fast_math)?;
    // Without the cache, the next build compiles again, and nothing worse.
    let _ = store::put(Path::new(CACHE), &key, &[&compiled.ptx[..], &compiled.cubin].concat());
    Ok(Images { ptx: compiled.ptx, cubin: compiled.cubin })
}
