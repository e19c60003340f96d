//! The product on CUDA: cuBLAS, in its default mode, which does not use TF32.

use starpu_core::native::cudarc::cublas::sys::{self, cublasOperation_t::*};
use starpu_core::native::{Cuda, DeviceData, decline};
use starpu_core::{Error, ErrorKind, Matrix, Result, Scalar, ScalarKind};

use super::{Op, inner_size};

type Operand<'a, T> = DeviceData<'a, Matrix<T>>;

/// # Safety
/// The operands are a task's, on `cuda`.
#[expect(clippy::too_many_arguments, reason = "they are the codelet's")]
pub(super) unsafe fn gemm<T: Scalar>(
    cuda: &Cuda<'_>,
    op_a: Op,
    op_b: Op,
    alpha: T,
    a: Operand<T>,
    b: Operand<T>,
    beta: T,
    c: Operand<T>,
) -> Result<()> {
    let k = inner_size(op_a, op_b, (a.rows(), a.cols()), (b.rows(), b.cols()), (c.rows(), c.cols()));
    let sizes =
        [c.rows(), c.cols(), k, a.ld(), b.ld(), c.ld()].map(|size| i32::try_from(size).ok().filter(|&size| size > 0));
    // The compiled body takes the empty and the enormous.
    let [Some(m), Some(n), Some(k), Some(lda), Some(ldb), Some(ldc)] = sizes else { return Err(decline()) };
    let (handle, [op_a, op_b]) =
        (cuda.cublas()?, [op_a, op_b].map(|op| [CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C][op as usize]));
    // cuBLAS's complex types are aligned to their size.
    #[repr(align(16))]
    struct Aligned<T>(T);
    let (alpha, beta) = (Aligned(alpha), Aligned(beta));
    let (alpha, beta, [a, b, c]) = (&raw const alpha.0, &raw const beta.0, [a, b, c].map(|operand| operand.address()));
    macro_rules! multiply {
        ($function:ident) => {
            // SAFETY: `KIND` says what `T` is, and the shapes were checked. cuBLAS reads the scalars before it returns.
            unsafe {
                sys::$function(
                    handle,
                    op_a,
                    op_b,
                    m,
                    n,
                    k,
                    alpha.cast(),
                    a as _,
                    lda,
                    b as _,
                    ldb,
                    beta.cast(),
                    c as _,
                    ldc,
                )
            }
        };
    }
    let status = match T::KIND {
        ScalarKind::F32 => multiply!(cublasSgemm_v2),
        ScalarKind::F64 => multiply!(cublasDgemm_v2),
        ScalarKind::C32 => multiply!(cublasCgemm_v2),
        ScalarKind::C64 => multiply!(cublasZgemm_v2),
    };
    status.result().map_err(|error| Error::new(ErrorKind::Device, format_args!("cuBLAS returned {:?}", error.0)))
}
