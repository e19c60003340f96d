//! Records which NVRTC the build found.

fn main() {
    starpu_nvrtc::find_for_build();
}
