//! Where the NVRTC library is.

use std::env;
use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/cuda/lib64", "/opt/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"];

pub(crate) const LIBRARY: &str = if cfg!(windows) { "nvrtc64_" } else { "libnvrtc.so" };
pub(crate) const BUILTINS: &str = if cfg!(windows) { "nvrtc-builtins64_" } else { "libnvrtc-builtins.so" };

/// The file in `folder` with the most specific version after `stem`.
pub(crate) fn library_in(folder: &Path, stem: &str) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let name = names.filter(|name| name.starts_with(stem) && !name.contains(".alt.")).max()?;
    std::path::absolute(folder.join(name)).ok()
}

/// Looks for NVRTC in `STARPU_NVRTC`, then under `CUDA_PATH` and `CUDA_HOME`, then in the usual system folders.
///
/// # Errors
/// If `STARPU_NVRTC` names a folder with no NVRTC in it. The value `none` turns the search off.
pub fn find() -> Result<Option<PathBuf>, String> {
    if let Some(folder) = env::var_os("STARPU_NVRTC").filter(|value| !value.is_empty()) {
        if folder == "none" {
            return Ok(None);
        }
        return match library_in(folder.as_ref(), LIBRARY) {
            Some(library) => Ok(Some(library)),
            None => Err(format!("STARPU_NVRTC is {folder:?}, but that folder holds no {LIBRARY}*")),
        };
    }
    let roots = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = roots.flat_map(|root| ["lib64", "lib", "bin/x64", "bin"].map(|folder| root.join(folder)));
    Ok(toolkits.chain(SYSTEM_FOLDERS.map(PathBuf::from)).find_map(|folder| library_in(&folder, LIBRARY)))
}

/// For build scripts: sets `STARPU_NVRTC_LIBRARY` to the library's path, or to nothing, for the crate being built,
/// and has cargo rebuild that crate when the answer may have changed.
pub fn find_for_build() {
    for variable in ["STARPU_NVRTC", "STARPU_CUDA_ARCH", "CUDA_PATH", "CUDA_HOME"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    match find() {
        Ok(Some(library)) => {
            println!("cargo::rerun-if-changed={}", library.display());
            println!("cargo::rustc-env=STARPU_NVRTC_LIBRARY={}", library.display());
        }
        Ok(None) => println!("cargo::rustc-env=STARPU_NVRTC_LIBRARY="),
        Err(message) => println!("cargo::error={message}"),
    }
}
