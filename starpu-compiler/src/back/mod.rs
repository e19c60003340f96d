//! The printers: Rust for the CPU and for the host side of devices, and C for kernels.

pub mod c;
mod c_expr;
pub mod dialect;
mod names;
pub mod rust;
mod rust_expr;
pub mod rust_host;
mod rust_lanes;
mod rust_loops;
mod rust_vectors;

/// Lines of code, indented by their braces.
#[derive(Default)]
pub struct Text {
    pub text: String,
    depth: usize,
}

impl Text {
    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        if !line.starts_with('#') || line.starts_with("#[") {
            self.text.extend(std::iter::repeat_n("    ", self.depth));
        }
        self.text.push_str(line);
        self.text.push('\n');
        self.depth += usize::from(line.ends_with('{'));
    }
}

pub fn join(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
