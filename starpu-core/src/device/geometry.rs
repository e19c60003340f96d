//! How many threads a kernel gets. Kernels stride over their iterations, so any geometry is correct.

use super::backend::{Geometry, Occupancy};

/// The most threads in a block of a plain parallel loop. The compiler sizes its reduction buffers for this.
pub(super) const BLOCK: u32 = 256;
/// Blocks in a launch. A loop that needs more strides, and looks for a failure as it goes.
const MAX_BLOCKS: u64 = 1 << 16;
/// How many times the blocks of a launch may fill a device whose occupancy is known. More would balance uneven work
/// little better, and each thread pays to start.
const WAVES: u64 = 32;
/// Blocks in a launch with reductions. The compiler keeps a partial result for each.
const MAX_REDUCING_BLOCKS: u64 = 1024;

/// The iterations of a kernel, innermost first.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The iterations along each axis.
    pub counts: [u64; 3],
    /// The threads of a work-group, if each iteration is a group. Otherwise 0, and each is a thread.
    pub lanes: u32,
    /// The neighbouring iterations that a CUDA thread takes at once.
    pub width: u32,
    /// Whether each block leaves a partial result.
    pub reduces: bool,
    /// Whether one thread, or one group, must run the iterations in order.
    pub in_order: bool,
}

impl Shape {
    /// It depends on the shape, the kernel and the device alone, so that a reduction's order does too.
    pub(super) fn geometry(&self, max_threads: u32, occupancy: Option<Occupancy>) -> Geometry {
        let [width, height, depth] = self.counts;
        let occupancy = occupancy.filter(|_| self.lanes == 0);
        let size = BLOCK.min(1 << occupancy.map_or(max_threads, |best| best.threads).ilog2());
        let resident = occupancy.map_or(MAX_BLOCKS, |best| u64::from(best.blocks * best.threads / size));
        // There are few block shapes, because some OpenCL drivers compile a kernel again for each.
        let across = match width {
            _ if height == 1 && depth == 1 => size,
            ..=4 => size.min(4),
            5..128 => size.min(16),
            _ => size.min(64),
        };
        let (threads, covered) = match self.lanes {
            0 if self.in_order => ([1; 3], [1; 3]),
            0 => ([across, size / across, 1], [across * self.width, size / across, 1]),
            lanes => ([lanes, 1, 1], [1; 3]),
        };
        let mut left = match self {
            Self { in_order: true, .. } => 1,
            Self { reduces: true, .. } => MAX_REDUCING_BLOCKS.min(resident),
            _ => MAX_BLOCKS.min(WAVES * resident),
        };
        let blocks = [0, 1, 2].map(|axis| {
            let blocks = self.counts[axis].div_ceil(covered[axis].into()).min(left).min(if axis == 0 {
                MAX_BLOCKS
            } else {
                65_535
            });
            left /= blocks;
            blocks as u32
        });
        Geometry { blocks, threads }
    }
}
