//! The kernels on CUDA: cuBLAS, in its default mode, which does not use TF32.
//!
//! Each function is `unsafe` because its operands must be a task's, on that device. Each declines empty and enormous
//! shapes, which the compiled body takes.
#![expect(clippy::too_many_arguments, reason = "they are the codelets'")]

use std::ops::Range;

use starpu_core::native::cudarc::cublas::sys::{self, cublasFillMode_t::CUBLAS_FILL_MODE_LOWER as LOWER};
use starpu_core::native::{Cuda, DeviceData, decline};
use starpu_core::{Error, ErrorKind, Matrix, Real, Result, Scalar, ScalarKind};

use crate::product::{Op, inner_size, shape_after};
use crate::tiling::{Batch, Format};
use crate::triangular::{Side, check_rank_update, check_solve};

type Dense<'a, T> = DeviceData<'a, Matrix<T>>;

/// cuBLAS's complex types are aligned to their size.
#[repr(C, align(16))]
struct Aligned<T>(T);

/// A matrix, and the elements from it to the next of its batch.
#[derive(Clone, Copy)]
struct Operand {
    address: u64,
    shape: (usize, usize),
    ld: usize,
    stride: usize,
}

fn matrix<T: Scalar>(x: &Dense<T>) -> Operand {
    Operand { address: x.address(), shape: (x.rows(), x.cols()), ld: x.ld(), stride: 0 }
}

fn sizes<const N: usize>(sizes: [usize; N]) -> Result<[i32; N]> {
    let fit = sizes.iter().all(|size| (1..=i32::MAX as usize).contains(size));
    if fit { Ok(sizes.map(|size| size as i32)) } else { Err(decline()) }
}

fn operation(op: Op) -> sys::cublasOperation_t {
    use sys::cublasOperation_t::*;
    [CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C][op as usize]
}

/// Calls the function for `T`, in an `unsafe` block of the caller's. cuBLAS reads scalars before it returns.
macro_rules! call {
    ([$($kind:ident $function:ident),*] $arguments:tt) => {
        match T::KIND {
            $(ScalarKind::$kind => sys::$function $arguments,)*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the codelet is not built for this type"),
        }
        .result()
        .map_err(|error| Error::new(ErrorKind::Device, format_args!("cuBLAS returned {:?}", error.0)))
    };
}

unsafe fn multiply<T: Scalar>(
    cuda: &Cuda<'_>,
    ops: [Op; 2],
    scalars: [T; 2],
    [a, b, c]: [Operand; 3],
    count: usize,
) -> Result<()> {
    let k = inner_size(ops[0], ops[1], a.shape, b.shape, c.shape);
    let [m, n, k, lda, ldb, ldc, count] = sizes([c.shape.0, c.shape.1, k, a.ld, b.ld, c.ld, count])?;
    let (handle, [op_a, op_b], scalars) = (cuda.cublas()?, ops.map(operation), scalars.map(Aligned));
    let ([alpha, beta], [x, y, z]) = (scalars.each_ref().map(std::ptr::from_ref), [a, b, c].map(|x| x.address));
    // SAFETY: the shapes were checked.
    unsafe {
        match count {
            1 => call!(
                [F32 cublasSgemm_v2, F64 cublasDgemm_v2, C32 cublasCgemm_v2, C64 cublasZgemm_v2]
                (handle, op_a, op_b, m, n, k, alpha.cast(), x as _, lda, y as _, ldb, beta.cast(), z as _, ldc)
            ),
            _ => call!(
                [
                    F32 cublasSgemmStridedBatched, F64 cublasDgemmStridedBatched,
                    C32 cublasCgemmStridedBatched, C64 cublasZgemmStridedBatched
                ] (
                    handle, op_a, op_b, m, n, k, alpha.cast(), x as _, lda, a.stride as i64, y as _, ldb,
                    b.stride as i64, beta.cast(), z as _, ldc, c.stride as i64, count
                )
            ),
        }
    }
}

pub unsafe fn gemm<T: Scalar>(
    cuda: &Cuda<'_>,
    op_a: Op,
    op_b: Op,
    alpha: T,
    a: Dense<T>,
    b: Dense<T>,
    beta: T,
    c: Dense<T>,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { multiply(cuda, [op_a, op_b], [alpha, beta], [&a, &b, &c].map(matrix), 1) }
}

pub unsafe fn gemv<T: Scalar>(
    cuda: &Cuda<'_>,
    op: Op,
    alpha: T,
    a: Dense<T>,
    x: DeviceData<[T]>,
    beta: T,
    y: DeviceData<[T]>,
) -> Result<()> {
    let [x, y] = [x, y].map(|x| Operand { address: x.address(), shape: (x.len(), 1), ld: x.len(), stride: 0 });
    // SAFETY: the caller's contract.
    unsafe { multiply(cuda, [op, Op::N], [alpha, beta], [matrix(&a), x, y], 1) }
}

pub unsafe fn gemm_batch<T: Scalar>(
    cuda: &Cuda<'_>,
    batch: Batch,
    alpha: T,
    a: Dense<T>,
    b: Dense<T>,
    beta: T,
    c: Dense<T>,
) -> Result<()> {
    let (Batch { op_a, op_b, m, n, k, tile, format }, [a, b, c]) = (batch, [&a, &b, &c].map(matrix));
    batch.check([a.shape, b.shape, c.shape]);
    // It must not decline halfway.
    sizes([m, n, k, a.ld, b.ld, c.ld])?;
    if format == Format::Lapack {
        return Err(decline());
    }
    // The columns of storage from one row of tiles of `op(A)`, and of `C`, to the next.
    let steps = [shape_after(op_a, (k.next_multiple_of(tile), tile)).0, 0, n.next_multiple_of(tile)];
    let batches = [(0, m / tile), (m / tile * tile, usize::from(m % tile > 0))];
    for (i, count) in batches.into_iter().filter(|(_, count)| *count > 0) {
        for (blocks, is_first) in batch.products(i) {
            let operands = std::array::from_fn(|x| {
                let (Operand { address, ld, .. }, (rows, cols)): (_, &(Range<_>, Range<_>)) =
                    ([a, b, c][x], &blocks[x]);
                let address = address + ((rows.start + cols.start * ld) * size_of::<T>()) as u64;
                Operand { address, shape: (rows.len(), cols.len()), ld, stride: steps[x] * ld }
            });
            // SAFETY: the caller's contract, and the blocks lie within the shapes that were checked.
            unsafe { multiply(cuda, [op_a, op_b], [alpha, if is_first { beta } else { T::ONE }], operands, count) }?;
        }
    }
    Ok(())
}

pub unsafe fn trsm<T: Real>(cuda: &Cuda<'_>, side: Side, op: Op, l: Dense<T>, b: Dense<T>) -> Result<()> {
    use sys::{cublasDiagType_t::CUBLAS_DIAG_NON_UNIT, cublasSideMode_t::*};
    check_solve(side, matrix(&l).shape, matrix(&b).shape);
    let ([m, n, ldl, ldb], handle, one) = (sizes([b.rows(), b.cols(), l.ld(), b.ld()])?, cuda.cublas()?, T::ONE);
    let (side, one) = ([CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT][side as usize], &raw const one);
    let (op, l, b) = (operation(op), l.address(), b.address());
    // SAFETY: the caller's contract, and the shapes were checked.
    unsafe {
        call!(
            [F32 cublasStrsm_v2, F64 cublasDtrsm_v2]
            (handle, side, LOWER, op, CUBLAS_DIAG_NON_UNIT, m, n, one.cast(), l as _, ldl, b as _, ldb)
        )
    }
}

pub unsafe fn syrk<T: Real>(cuda: &Cuda<'_>, alpha: T, a: Dense<T>, beta: T, c: Dense<T>) -> Result<()> {
    check_rank_update(matrix(&a).shape, matrix(&c).shape);
    let ([n, k, lda, ldc], handle) = (sizes([a.rows(), a.cols(), a.ld(), c.ld()])?, cuda.cublas()?);
    let (alpha, beta, a, c) = (&raw const alpha, &raw const beta, a.address(), c.address());
    // SAFETY: the caller's contract, and the shapes were checked.
    unsafe {
        call!(
            [F32 cublasSsyrk_v2, F64 cublasDsyrk_v2]
            (handle, LOWER, operation(Op::N), n, k, alpha.cast(), a as _, lda, beta.cast(), c as _, ldc)
        )
    }
}
