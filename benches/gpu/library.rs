//! `starpu::kernels` beside cuBLAS and cuSPARSE.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, StridedBatchedConfig};
use cudarc::cusparse::sys as sparse;
use cudarc::driver::DevicePtr;
use starpu::kernels::{Batch, Format, gemm, gemm_batch, spmv};
use starpu::prelude::*;

use crate::{Bench, matrices};

fn shape<T>(m: usize, n: usize, k: usize, alpha: T, beta: T) -> GemmConfig<T> {
    let [m, n, k] = [m, n, k].map(|size| size as i32);
    GemmConfig { transa: CUBLAS_OP_N, transb: CUBLAS_OP_N, m, n, k, alpha, lda: m, ldb: k, beta, ldc: m }
}

impl Bench {
    pub fn library(&mut self) {
        let blas = CudaBlas::new(Arc::clone(&self.stream)).unwrap();
        [1024, 4096].into_iter().for_each(|n| self.product(&blas, "gemm", n));
        self.batch(&blas);
        // SAFETY: this only opens the library.
        if unsafe { sparse::is_culib_present() } {
            matrices::each(|name, a, x| self.sparse(name, a, x));
        }
        self.rt = Runtime::builder().devices(Target::Cuda, 1).cublas(false).build().unwrap();
        [1024, 4096].into_iter().for_each(|n| self.product(&blas, "the gemm codelet", n));
    }

    fn product(&self, blas: &CudaBlas, what: &str, n: usize) {
        let mut rng = fastrand::Rng::with_seed(1);
        let host = [(); 3].map(|()| Matrix::from_fn(n, n, |_, _| rng.f32()));
        let [raw_a, raw_b, mut raw_c] =
            host.each_ref().map(|matrix| self.stream.clone_htod(matrix.as_slice()).unwrap());
        let [a, b, c] = host.map(|matrix| self.rt.register(matrix));
        let rate = |time| 40.0 * (n as f64).powi(3) / time / 1e12;
        self.compare(&format!("20 of {what} at {n} in f32, beside cuBLAS"), "TFLOP/s", rate, |this| {
            // SAFETY: all three matrices are `n` x `n`.
            let mut direct = |_| unsafe { blas.gemm(shape(n, n, n, 1.0, 0.0), &raw_a, &raw_b, &mut raw_c) }.unwrap();
            let task = |_| this.submit(gemm::task(Op::N, Op::N, 1.0, &a, &b, 0.0, &c));
            [this.as_tasks(|| (0..20).for_each(task)), this.by_hand(|| (0..20).for_each(&mut direct))]
        });
        assert_close(c.into_inner().unwrap().as_slice(), &self.stream.clone_dtoh(&raw_c).unwrap(), 1e-3);
    }

    /// By hand, a row of tiles is one member of a strided batch.
    fn batch(&self, blas: &CudaBlas) {
        let (n, tile, mut rng) = (8192, 128, fastrand::Rng::with_seed(1));
        let batch = Batch { op_a: Op::N, op_b: Op::N, m: n, n, k: tile, tile, format: Format::Tile };
        let host =
            batch.tilings().map(|tiling| Matrix::from_fn(tiling.storage().0, tiling.storage().1, |_, _| rng.f32()));
        let [raw_a, raw_b, mut raw_c] =
            host.each_ref().map(|matrix| self.stream.clone_htod(matrix.as_slice()).unwrap());
        let [a, b, c] = host.map(|matrix| self.rt.register(matrix));
        let (stride_a, stride_c, batch_size) = ((tile * tile) as i64, (tile * n) as i64, (n / tile) as i32);
        let config =
            StridedBatchedConfig { gemm: shape(tile, n, tile, 1.0, 0.0), batch_size, stride_a, stride_b: 0, stride_c };
        let rate = |time| 40.0 * (n * n * tile) as f64 / time / 1e12;
        self.compare("20 of gemm_batch at 8192, 8192, 128 in f32, beside cuBLAS", "TFLOP/s", rate, |this| {
            // SAFETY: the strides are those of the tile format.
            let mut direct = |_| unsafe { blas.gemm_strided_batched(config, &raw_a, &raw_b, &mut raw_c) }.unwrap();
            let task = |_| this.submit(gemm_batch::task(batch, 1.0, &a, &b, 0.0, &c));
            [this.as_tasks(|| (0..20).for_each(task)), this.by_hand(|| (0..20).for_each(&mut direct))]
        });
        assert_close(c.into_inner().unwrap().as_slice(), &self.stream.clone_dtoh(&raw_c).unwrap(), 1e-3);
    }

    fn sparse(&self, name: &str, a: Csr<f32>, x: Vec<f32>) {
        use sparse::{cudaDataType::CUDA_R_32F as REAL, cusparseIndexType_t::CUSPARSE_INDEX_32I as INDEX};
        let (stream, n, (row_ptr, columns, values)) =
            (Arc::clone(&self.stream), x.len() as i64, a.clone().into_parts());
        let indices = [&row_ptr, &columns].map(|indices| stream.clone_htod(indices).unwrap());
        let reals = [&values, &x, &x].map(|reals| stream.clone_htod(reals).unwrap());
        let room = stream.alloc_zeros::<u8>(64 << 20).unwrap();
        let [row_ptr, columns] = indices.each_ref().map(|array| array.device_ptr(&stream).0 as _);
        let [entries, from, to] = reals.each_ref().map(|array| array.device_ptr(&stream).0 as _);
        let (mut handle, mut matrix, mut raw_x, mut raw_y, mut needed) =
            (null_mut(), null_mut(), null_mut(), null_mut(), 0);
        let (op, method) = (
            sparse::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE,
            sparse::cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT,
        );
        let ([one, zero], room_at) =
            ([&1f32, &0f32].map(|scalar| std::ptr::from_ref(scalar).cast()), room.device_ptr(&stream).0 as _);
        // SAFETY: the arrays are a square CSR and two vectors of its size, and the room is checked.
        let direct = unsafe {
            let (base, count) = (sparse::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO, values.len() as i64);
            sparse::cusparseCreate(&mut handle).result().unwrap();
            sparse::cusparseSetStream(handle, stream.cu_stream().cast()).result().unwrap();
            sparse::cusparseCreateCsr(&mut matrix, n, n, count, row_ptr, columns, entries, INDEX, INDEX, base, REAL)
                .result()
                .unwrap();
            sparse::cusparseCreateDnVec(&mut raw_x, n, from, REAL).result().unwrap();
            sparse::cusparseCreateDnVec(&mut raw_y, n, to, REAL).result().unwrap();
            sparse::cusparseSpMV_bufferSize(handle, op, one, matrix, raw_x, zero, raw_y, REAL, method, &mut needed)
                .result()
                .unwrap();
            assert!(needed <= room.len());
            |_| {
                sparse::cusparseSpMV(handle, op, one, matrix, raw_x, zero, raw_y, REAL, method, room_at)
                    .result()
                    .unwrap()
            }
        };
        let (y, a, x) = (self.rt.temporary(x.len()), self.rt.register(a), self.rt.register(x));
        self.compare(
            &format!("{name}, beside cuSPARSE"),
            "µs",
            |time| time * 1e6 / 50.0,
            |this| {
                [
                    this.as_tasks(|| (0..50).for_each(|_| this.submit(spmv::task(&a, &x, &y)))),
                    this.by_hand(|| (0..50).for_each(direct)),
                ]
            },
        );
        assert_close(&y.read().unwrap(), &stream.clone_dtoh(&reals[2]).unwrap(), 1e-3);
    }
}

pub fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    assert!(ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= tolerance * b.abs()));
}
