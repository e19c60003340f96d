/* The most that SGEMM could reach on each shape m,n,k,a_t,b_t: the lesser of the peak rate of multiply-adds, and that at
 * which as many bytes as its matrices hold can be read, again and again. */
#include "bench.h"
#include <omp.h>

#ifdef __AVX512F__
enum { BYTES = 64 };
#else
enum { BYTES = 32 };
#endif
typedef float vector __attribute__((vector_size(BYTES)));
typedef int words __attribute__((vector_size(BYTES)));
enum { CHAINS = 12, STEPS = 4000000 };
static words *data;
static size_t length, streams, passes;
static volatile float one = 1;
static volatile int sink;

static double multiply(void) {
    double start = now();
#pragma omp parallel
    {
        vector sum[CHAINS], factor = (vector){0} + one;
        for (int j = 0; j < CHAINS; j++) sum[j] = factor * (float)j;
        for (int i = 0; i < STEPS; i++)
            _Pragma("GCC unroll 12") for (int j = 0; j < CHAINS; j++) sum[j] = sum[j] * factor + factor;
        for (int j = 0; j < CHAINS; j++) CHECK(sum[j][0] == STEPS + j, "a sum is wrong");
    }
    return now() - start;
}

static double read_all(void) {
    double start = now();
#pragma omp parallel
    {
        size_t share = length / omp_get_num_threads(), run = share / streams;
        words *own = data + share * omp_get_thread_num(), sum = {0};
        for (size_t pass = 0; pass < passes; pass++)
            if (streams == 1) for (size_t i = 0; i < run; i++) sum += own[i];
            else for (size_t i = 0; i < run; i++) sum += own[i] + own[i + run] + own[i + 2 * run] + own[i + 3 * run];
        for (int lane = 0; lane < BYTES / 4; lane++) sink += sum[lane];
    }
    return (now() - start) / passes;
}

int main(int argc, char **argv) {
    double peak = 2e-9 * CHAINS * STEPS * BYTES / 4 * omp_get_max_threads() / measure(multiply, 5, 0.05).median;
    for (int i = 1; i < argc; i++) {
        double m, n, k, least = INFINITY;
        CHECK(sscanf(argv[i], "%lf,%lf,%lf", &m, &n, &k) == 3, "unknown shape %s", argv[i]);
        length = 4 * (m * k + k * n + m * n) / BYTES, passes = 1 + 1e6 / length;
        data = memset(allocate(length * BYTES), 1, length * BYTES);
        for (streams = 1; streams <= 4; streams *= 4) least = fmin(least, measure(read_all, 3, 0.02).median);
        report("roofline", argv[i], "", fmin(peak, 2e-9 * m * n * k / least), "GFLOP/s");
        free(data);
    }
}
