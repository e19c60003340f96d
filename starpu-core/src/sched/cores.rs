//! Keeps a woken worker off its waker's core.
//!
//! Linux often puts it there although another core is idle, in virtual machines above all, and takes milliseconds to
//! move it. No thread stays pinned.

/// The core that this thread is on, where that can be known.
#[inline]
pub(super) fn current() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes nothing, and only reads.
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// Moves this thread to another of its cores, if it is on `core` and has another.
pub(super) fn leave(core: usize) {
    #[cfg(target_os = "linux")]
    if current() == Some(core) && core < libc::CPU_SETSIZE as usize {
        // SAFETY: zeros are an empty set, the sets have the size that is given, and `core` is within them.
        unsafe {
            let (mut allowed, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
            if libc::sched_getaffinity(0, size, &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(core, &mut others);
                if libc::sched_setaffinity(0, size, &others) == 0 {
                    libc::sched_setaffinity(0, size, &allowed);
                }
            }
        }
    }
    let _ = core;
}
