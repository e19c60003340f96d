//! How many threads a kernel gets. Kernels stride over their iterations, so any geometry is correct.

use super::backend::Geometry;

/// Threads in a block of a plain parallel loop. The compiler sizes its reduction buffers for this.
const BLOCK: u32 = 256;
/// Blocks in a launch. A loop that needs more strides, and looks for a failure as it goes.
const MAX_BLOCKS: u64 = 1 << 16;
/// Blocks in a launch with reductions. The compiler keeps a partial result for each.
const MAX_REDUCING_BLOCKS: u64 = 1024;

/// The iterations of a kernel, innermost first.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The iterations along each axis.
    pub counts: [u64; 3],
    /// The threads of a work-group, if each iteration is a group. Otherwise 0, and each is a thread.
    pub lanes: u32,
    /// Whether each block leaves a partial result.
    pub reduces: bool,
    /// Whether one thread, or one group, must run the iterations in order.
    pub in_order: bool,
}

impl Shape {
    /// It depends on the shape and the device alone, so that a reduction's order does too.
    pub(super) fn geometry(&self, max_threads: u32) -> Geometry {
        let [width, height, depth] = self.counts;
        let size = BLOCK.min(1 << max_threads.ilog2());
        // There are few block shapes, because some OpenCL drivers compile a kernel again for each.
        let across = match width {
            _ if height == 1 && depth == 1 => size,
            ..=4 => size.min(4),
            5..128 => size.min(16),
            _ => size.min(64),
        };
        let (threads, covered) = match self.lanes {
            0 if self.in_order => ([1; 3], [1; 3]),
            0 => ([across, size / across, 1], [across, size / across, 1]),
            lanes => ([lanes, 1, 1], [1; 3]),
        };
        let mut left = match self {
            Self { in_order: true, .. } => 1,
            Self { reduces: true, .. } => MAX_REDUCING_BLOCKS,
            _ => MAX_BLOCKS,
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
