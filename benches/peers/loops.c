/* Usage: loops NAME KERNEL ELEMENTS. Times a kernel of loops.h under OpenMP: gcc's code, or with -DISPC that of ISPC. */
#include <omp.h>
#include <tgmath.h>

#include "bench.h"

typedef uint32_t u32;
typedef double (*range)(int, const void *, const void *, void *, int, int);
enum shape { ELEMENTS, SIDE, INSIDE, TOTAL, BINS };
static struct kernel { const char *name, *type; enum shape shape; range run; } kernels[32], *kernel = kernels;

#ifdef ISPC
#define BODY(...) ;
#else
#define BODY(...) { __VA_ARGS__ }
#endif
#define UNIFORM
#define KERNEL(T, name, shape, ...) \
    double name##_range(ARRAYS(T), T *restrict y, int low, int high) BODY(__VA_ARGS__) \
    __attribute__((constructor)) static void name##_add(void) { *kernel++ = (struct kernel){#name, #T, shape, (range)name##_range}; }
#define EACH(T, name, shape) KERNEL(T, name, shape, _Pragma("omp simd") for (int i = low; i < high; i++) y[i] = name##_at(side, a, b, i); return 0;)
#define MAP(T, name) EACH(T, name, ELEMENTS)
#define ROWS(T, name) EACH(T, name, SIDE)
#define GRID(T, name) KERNEL(T, name, INSIDE, \
    for (int j = low + 1; j < high + 1; j++) _Pragma("omp simd") for (int i = 1; i < side - 1; i++) y[j * side + i] = name##_at(side, a, b, i, j); \
    return 0;)
#define SUM(T, name) KERNEL(T, name, TOTAL, \
    T sum = 0; _Pragma("omp simd reduction(+:sum)") for (int i = low; i < high; i++) sum += name##_at(side, a, b, i); return sum;)
#include "loops.h"
KERNEL(u32, histogram, BINS, for (int i = low; i < high; i++) y[a[i] >> 24]++; return 0;)

static int n, side;
static void *a, *b, *y;
static double total;

static double run(void) {
    double start = now(), sum = 0;
    /* Parts are small enough to balance uneven rows, and keep a float sum accurate. */
    long count = kernel->shape == SIDE ? side : kernel->shape == INSIDE ? side - 2 : n;
    int parts = omp_get_max_threads() * (n > 1000000 ? 64 : 1);
    if (kernel->shape == BINS) memset(y, 0, 1024);
#pragma omp parallel for schedule(static, 1) reduction(+ : sum)
    for (int part = 0; part < parts; part++) {
        u32 bins[256] = {0};
        int low = count * part / parts / 16 * 16, high = part + 1 == parts ? count : count * (part + 1) / parts / 16 * 16;
        sum += kernel->run(side, a, b, kernel->shape == BINS ? bins : y, low, high);
        for (int k = 0; kernel->shape == BINS && k < 256; k++) __atomic_fetch_add((u32 *)y + k, bins[k], __ATOMIC_RELAXED);
    }
    total = sum;
    return now() - start;
}

int main(int count, char **arguments) {
    CHECK(count == 4, "give a name, a kernel and a size");
    for (kernel = kernels; kernel->name && strcmp(kernel->name, arguments[2]);) kernel++;
    CHECK(kernel->name, "no such kernel");
    n = atoi(arguments[3]), side = sqrt(n);
    char type = kernel->type[0], name[64];
    void *arrays[3] = {a = calloc(n, 8), b = calloc(n, 8), y = calloc(n, 8)};
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < n; i++) {
            double value = uniform();
            if (type == 'f') ((float *)arrays[k])[i] = value;
            else if (type == 'd') ((double *)arrays[k])[i] = value;
            else ((u32 *)arrays[k])[i] = value * 4294967296.0;
        }
    run();
    snprintf(name, sizeof name, "%s@%d", kernel->name, n);
    report(arguments[1], name, "", measure(run, 2, 0.15).median * 1e6, "µs");
    for (int i = 0; i < n; i++) total += type == 'f' ? ((float *)y)[i] : type == 'd' ? ((double *)y)[i] : ((u32 *)y)[i];
    report(arguments[1], name, ".sum", total, "-");
}
