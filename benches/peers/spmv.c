/* f32 CSR y = A x on OMP_NUM_THREADS threads: a plain loop, and MKL before and after it has inspected the matrix. */
#include "bench.h"
#include <mkl_spblas.h>
#include <omp.h>

static int rows, *row_start, *column;
static float *value, *x, *y;

static void make_tridiagonal(void) {
    rows = 4194304;
    int n = 0;
    for (int i = 0; i < rows; row_start[++i] = n)
        for (int j = i - 1; j <= i + 1; j++)
            if (j >= 0 && j < rows) column[n] = j, value[n++] = i == j ? 5 : 1;
}

/* Pareto row lengths (shape 1.5, at most 100000); each row's columns are random, sorted and
 * distinct, one from each of `length` equal strata. */
static void make_power_law(void) {
    rows = 2097152;
    int n = 0;
    for (int i = 0; i < rows; row_start[++i] = n) {
        long length = fmin(100000, 3.4 * pow(1 - uniform(), -1 / 1.5));
        for (long j = 0; j < length; j++) {
            long low = j * rows / length, high = (j + 1) * rows / length;
            column[n] = low + uniform() * (high - low), value[n++] = uniform();
        }
    }
}

/* Five diagonals, as on a grid, with values that all differ. */
static void make_grid(void) {
    const int side = 1500, offsets[] = {-side, -1, 0, 1, side};
    rows = side * side;
    int n = 0;
    for (int i = 0; i < rows; row_start[++i] = n)
        for (int d = 0, j; d < 5; d++)
            if ((j = i + offsets[d]) >= 0 && j < rows && (d % 2 == 0 || j / side == i / side)) column[n] = j, value[n++] = uniform();
}

static double run_loop(void) {
    double start = now();
#pragma omp parallel for schedule(static)
    for (int i = 0; i < rows; i++) {
        float sum = 0;
        for (int j = row_start[i]; j < row_start[i + 1]; j++) sum += value[j] * x[column[j]];
        y[i] = sum;
    }
    return now() - start;
}

static sparse_matrix_t handle;
static const struct matrix_descr general = {.type = SPARSE_MATRIX_TYPE_GENERAL};

static double run_mkl(void) {
    double start = now();
    CHECK(!mkl_sparse_s_mv(SPARSE_OPERATION_NON_TRANSPOSE, 1, handle, general, x, 0, y), "mkl_sparse_s_mv");
    return now() - start;
}

static void bench(const char *peer, const char *name, double (*run)(void)) {
    memset(y, 0, rows * sizeof *y);
    struct timing t = measure(run, 9, 0.4);
    for (int i = 0; i < rows; i++) {
        double want = 0;
        for (int j = row_start[i]; j < row_start[i + 1]; j++) want += (double)value[j] * x[column[j]];
        CHECK(fabs(y[i] - want) <= 1e-4 * want, "%s %s: row %d", peer, name, i);
    }
    report_time(peer, name, t, 1e3, "ms");
}

static void bench_matrix(const char *name, void (*make)(void)) {
    make();
    for (int i = 0; i < rows; i++) x[i] = uniform();
    bench("c-loop", name, run_loop);
    CHECK(!mkl_sparse_s_create_csr(&handle, SPARSE_INDEX_BASE_ZERO, rows, rows, row_start, row_start + 1, column, value), "create");
    bench("MKL", name, run_mkl);
    CHECK(!mkl_sparse_set_mv_hint(handle, SPARSE_OPERATION_NON_TRANSPOSE, general, 100000) && !mkl_sparse_optimize(handle), "optimize");
    bench("MKL-inspected", name, run_mkl);
    mkl_sparse_destroy(handle);
}

int main(void) {
    const size_t max_rows = 4194304 + 1, max_entries = 25000000;
    row_start = allocate(4 * max_rows), x = allocate(4 * max_rows), y = allocate(4 * max_rows);
    column = allocate(4 * max_entries), value = allocate(4 * max_entries);
    row_start[0] = 0;
    bench_matrix("spmv_tridiagonal", make_tridiagonal);
    bench_matrix("spmv_powerlaw", make_power_law);
    bench_matrix("spmv_grid", make_grid);
}
