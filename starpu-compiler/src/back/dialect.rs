//! How CUDA C, OpenCL C and OpenCL C for FPGAs differ.

use crate::ir::{Op, Thread};
use crate::prim::Prim;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cuda,
    OpenCl,
    /// One work-item, whose loops the FPGA pipelines.
    Fpga,
}

/// The words of a dialect.
pub struct Words {
    pub prelude: &'static str,
    pub function: &'static str,
    pub global: &'static str,
    pub local: &'static str,
    pub shared: &'static str,
    pub constant: &'static str,
    pub restrict: &'static str,
    pub barrier: &'static str,
    /// A thread's number in a work-group.
    pub lane: &'static str,
    /// Ends a 64-bit literal.
    pub long: &'static str,
    /// Ends the name of a function on `f32`s.
    pub single: &'static str,
    /// `f32` and `f64` from their bits, and the reverse.
    pub from_bits: [&'static str; 2],
    pub to_bits: [&'static str; 2],
    /// On 32 and 64 bits.
    pub popcount: [&'static str; 2],
    pub clz: [&'static str; 2],
    pub compare_and_swap: [&'static str; 2],
}

const CUDA: Words = Words {
    prelude: "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;\n\
              typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;\n\
              typedef i64 isize; typedef u64 usize; typedef float f32; typedef double f64;",
    function: "static __device__ inline",
    global: "",
    local: "",
    shared: "__shared__",
    constant: "static __device__ const",
    restrict: "__restrict__",
    barrier: "__syncthreads();",
    lane: "(usize)threadIdx.x",
    long: "LL",
    single: "f",
    from_bits: ["__uint_as_float", "__longlong_as_double"],
    to_bits: ["__float_as_uint", "(u64)__double_as_longlong"],
    popcount: ["__popc", "__popcll"],
    clz: ["__clz", "__clzll"],
    compare_and_swap: ["atomicCAS", "atomicCAS"],
};

const OPENCL: Words = Words {
    prelude: "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;\n#endif\n\
              #ifdef cl_khr_int64_base_atomics\n#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n#endif\n\
              typedef char i8; typedef short i16; typedef int i32; typedef long i64;\n\
              typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;\n\
              typedef i64 isize; typedef u64 usize; typedef float f32;",
    function: "static inline",
    global: "__global ",
    local: "__local ",
    shared: "__local",
    constant: "__constant",
    restrict: "restrict",
    barrier: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    lane: "(usize)get_local_id(0)",
    long: "L",
    single: "",
    from_bits: ["as_float", "as_double"],
    to_bits: ["as_uint", "as_ulong"],
    popcount: ["popcount", "popcount"],
    clz: ["clz", "clz"],
    compare_and_swap: ["atomic_cmpxchg", "atom_cmpxchg"],
};

const FPGA: Words = Words { shared: "", barrier: "", ..OPENCL };

impl Dialect {
    pub fn words(self) -> &'static Words {
        match self {
            Self::Cuda => &CUDA,
            Self::OpenCl => &OPENCL,
            Self::Fpga => &FPGA,
        }
    }

    pub fn kernel(self, threads: u64) -> String {
        match self {
            Self::Cuda => format!("extern \"C\" __global__ void __launch_bounds__({threads})"),
            Self::OpenCl => "__kernel void".to_owned(),
            Self::Fpga => "__kernel __attribute__((max_global_work_dim(0))) void".to_owned(),
        }
    }

    pub fn thread(self, what: Thread) -> String {
        let name = |axis: usize| ["x", "y", "z"][axis];
        match (self, what) {
            (Self::Fpga, Thread::Globals(_) | Thread::Groups(_) | Thread::Lanes) => "1UL".to_owned(),
            (Self::Fpga, _) => "0UL".to_owned(),
            (Self::Cuda, Thread::WarpBits) => "(usize)(blockDim.x * blockDim.y % 32 ? 0 : 5)".to_owned(),
            (_, Thread::WarpBits) => "0UL".to_owned(),
            (_, Thread::Failed) => "sp_has_failed(sp_slot, sp_tag)".to_owned(),
            (Self::Cuda, Thread::Global(axis)) => {
                format!("(usize)(blockIdx.{0} * blockDim.{0} + threadIdx.{0})", name(axis))
            }
            (Self::Cuda, Thread::Globals(axis)) => format!("(usize)(gridDim.{0} * blockDim.{0})", name(axis)),
            (Self::Cuda, Thread::Group(axis)) => format!("(usize)blockIdx.{}", name(axis)),
            (Self::Cuda, Thread::Groups(axis)) => format!("(usize)gridDim.{}", name(axis)),
            (Self::Cuda, Thread::Lane) => "(usize)(threadIdx.x + blockDim.x * threadIdx.y)".to_owned(),
            (Self::Cuda, Thread::Lanes) => "(usize)(blockDim.x * blockDim.y)".to_owned(),
            (Self::Cuda, Thread::Block) => {
                "(usize)(blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z))".to_owned()
            }
            (_, Thread::Global(axis)) => format!("(usize)get_global_id({axis})"),
            (_, Thread::Globals(axis)) => format!("(usize)get_global_size({axis})"),
            (_, Thread::Group(axis)) => format!("(usize)get_group_id({axis})"),
            (_, Thread::Groups(axis)) => format!("(usize)get_num_groups({axis})"),
            (_, Thread::Lane) => "(usize)(get_local_id(0) + get_local_size(0) * get_local_id(1))".to_owned(),
            (_, Thread::Lanes) => "(usize)(get_local_size(0) * get_local_size(1))".to_owned(),
            (_, Thread::Block) => {
                "(usize)(get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2)))"
                    .to_owned()
            }
        }
    }

    /// A statement that accumulates `value` into `*at` in hardware, and returns, where that can be done.
    pub fn native_atomic(self, op: Op, ty: Prim) -> Option<String> {
        let names =
            [(Op::Add, "Add"), (Op::And, "And"), (Op::Or, "Or"), (Op::Xor, "Xor"), (Op::Min, "Min"), (Op::Max, "Max")];
        let name = names.iter().find(|name| name.0 == op)?.1;
        match (self, ty) {
            (Self::Cuda, Prim::I32 | Prim::U32 | Prim::U64 | Prim::Usize) => {
                Some(format!("atomic{name}(at, value); return;"))
            }
            (Self::Cuda, Prim::I64 | Prim::Isize) if !matches!(op, Op::Min | Op::Max) => {
                Some(format!("atomic{name}((u64*)at, (u64)value); return;"))
            }
            (Self::Cuda, Prim::F64) if op == Op::Add => Some("atomicAdd(at, value); return;".to_owned()),
            // The instruction flushes denormals, which a larger addend would round away anyway.
            (Self::Cuda, Prim::F32) if op == Op::Add => {
                Some("if (fabsf(value) > 1e-29f) { atomicAdd(at, value); return; }".to_owned())
            }
            (Self::OpenCl, Prim::I32 | Prim::U32) => {
                Some(format!("atomic_{}(at, value); return;", name.to_lowercase()))
            }
            _ => None,
        }
    }
}
