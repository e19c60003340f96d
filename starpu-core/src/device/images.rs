//! Prebuilt FPGA images. A folder holds `NAME.cl`, for the offline compiler, and the `NAME.aocx` that it makes.

use std::any::Any;
use std::path::{Path, PathBuf};

use starpu_nvrtc::store;

use super::Program;
use super::opencl::OpenCl;
use crate::{Codelet, Error, Result, Runtime, Target};

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

fn file(folder: &Path, program: &Program, extension: &str) -> PathBuf {
    folder.join(format!("{}.{extension}", program.name))
}

/// Reads a program's image. `open` gives `None` if the image lacks the program's stamp.
pub(super) fn load<T>(folder: &Path, program: &Program, open: impl FnOnce(&[u8]) -> Result<Option<T>>) -> Result<T> {
    let path = file(folder, program, "aocx");
    let stale =
        || Error::device("it was built from another version of the codelet; export the source and build it again");
    let loaded = std::fs::read(&path).map_err(Error::device).and_then(|image| open(&image)?.ok_or_else(stale));
    loaded.map_err(|error| error.context(format_args!("cannot load the image {}", path.display())))
}

fn save(path: PathBuf, contents: &[u8]) -> Result<PathBuf> {
    store::replace(&path, contents).map_err(|error| Error::from(error).context(path.display()))?;
    Ok(path)
}

impl Codelet {
    fn fpga_program(&self) -> Result<&'static Program> {
        let missing = || Error::invalid(format_args!("the `target` list of `{}` leaves out fpga", self.name));
        self.program.filter(|_| self.supports(Target::Fpga)).ok_or_else(missing)
    }

    /// Writes the FPGA source into `folder`, for an offline compiler, and returns its path. The image belongs beside
    /// it, with the extension `aocx`.
    pub fn export_fpga_source(&self, folder: impl AsRef<Path>) -> Result<PathBuf> {
        let program = self.fpga_program()?;
        save(file(folder.as_ref(), program, "cl"), program.sources[Target::Fpga as usize].as_bytes())
    }
}

impl Runtime {
    /// Has the first FPGA's driver compile a codelet, writes the image into `folder`, and returns its path. Only an
    /// emulator compiles at run time.
    pub fn save_fpga_image(&self, codelet: &Codelet, folder: impl AsRef<Path>) -> Result<PathBuf> {
        let program = codelet.fpga_program()?;
        let fpgas = self.opened(Target::Fpga)?;
        let backend: &OpenCl = (&*fpgas[0].backend as &dyn Any).downcast_ref().expect("FPGAs are OpenCL devices");
        save(file(folder.as_ref(), program, "aocx"), &backend.compile(program)?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        for pattern in ["*", "Intel FPGA", "*FPGA", "Intel*", "I*l*F*A", "*tel*", "Intel FPGA*"] {
            assert!(matches(pattern, "Intel FPGA"), "{pattern}");
        }
        for pattern in ["", "Intel", "*Intel", "*F*I*", "Intel FP*PGA"] {
            assert!(!matches(pattern, "Intel FPGA"), "{pattern}");
        }
    }
}
