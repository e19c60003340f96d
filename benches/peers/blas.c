/* Products and dpotrf through a CBLAS library, whose own variables set its threads.
 * Usage: blas PEER LIBRARY SYMBOL_PREFIX CASE..., where a CASE is m,n,k,a_t,b_t, or schur, or cholesky. */
#include "bench.h"
#include <dlfcn.h>
#include <omp.h>

enum { COL_MAJOR = 102, N = 111, T = 112, SCHUR = 2048, TILE = 32, TILES = SCHUR / TILE * SCHUR / TILE, CHOLESKY = 4096 };
#define GEMM(S) void (*)(int, int, int, int, int, int, S, const S *, int, const S *, int, S, S *, int)

static const char *peer, *prefix;
static void *library, *function, *a, *b, *c;
static int m, n, k, op_a, op_b, inner;
static long calls;

static void *symbol(const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return dlsym(library, whole);
}

static void *filled(size_t count, size_t size) {
    void *p = allocate(count * size);
    for (size_t i = 0; i < count; i++)
        if (size == 4) ((float *)p)[i] = uniform() - 0.5;
        else ((double *)p)[i] = uniform() - 0.5;
    return p;
}

static double sgemm(void) {
    double start = now();
    for (int i = 0; i < inner; i++, calls++)
        ((GEMM(float))function)(COL_MAJOR, op_a, op_b, m, n, k, 1, a, op_a == N ? m : k, b, op_b == N ? k : n, 1, c, m);
    return (now() - start) / inner;
}

static void shape(const char *name) {
    char ta, tb;
    CHECK(sscanf(name, "%d,%d,%d,%c,%c", &m, &n, &k, &ta, &tb) == 5, "unknown case %s", name);
    op_a = ta == 't' ? T : N, op_b = tb == 't' ? T : N, function = symbol("cblas_sgemm");
    a = filled((size_t)m * k, 4), b = filled((size_t)k * n, 4), c = memset(allocate(4L * m * n), 0, 4L * m * n);
    double flop = 2.0 * m * n * k, want = 0;
    calls = 0, inner = fmin(100, 1 + 5e8 / flop);
    report_rate(peer, name, measure(sgemm, 3, 0.06), flop * 1e-9, "GFLOP/s");
    for (size_t l = 0; l < (size_t)k; l++) want += ((float *)a)[op_a == N ? l * m : l] * ((float *)b)[op_b == N ? l : l * n];
    CHECK(fabs(*(float *)c / calls - want) < 1e-3 * sqrt(k), "%s is wrong at %s", peer, name);
    free(a), free(b), free(c);
}

/* The Schur update on contiguous tiles. */
static double *tile_a[TILES], *tile_b[TILES], *tile_c[TILES];

static double tiles(int threads) {
    double start = now();
#pragma omp parallel for num_threads(threads)
    for (int i = 0; i < TILES; i++)
        ((GEMM(double))function)(COL_MAJOR, N, N, TILE, TILE, TILE, 1, tile_a[i], TILE, tile_b[i], TILE, 1, tile_c[i], TILE);
    return now() - start;
}
static double tiles_in_turn(void) { return tiles(1); }
static double tiles_at_once(void) { return tiles(atoi(getenv("PEER_THREADS"))); }

static double batch(void) {
    int op = N, side = TILE, count = TILES;
    double one = 1, start = now();
    ((void (*)())symbol("cblas_dgemm_batch"))(COL_MAJOR, &op, &op, &side, &side, &side, &one, tile_a, &side, tile_b, &side, &one, tile_c, &side, 1, &count);
    return now() - start;
}

/* Reports the best of the three ways. */
static void schur(void) {
    a = filled(SCHUR * TILE, 8), b = filled(SCHUR * TILE, 8), c = filled(SCHUR * SCHUR, 8), function = symbol("cblas_dgemm");
    for (int i = 0, side = SCHUR / TILE, area = TILE * TILE; i < TILES; i++)
        tile_a[i] = (double *)a + i % side * area, tile_b[i] = (double *)b + i / side * area, tile_c[i] = (double *)c + i * area;
    double least = fmin(measure(tiles_in_turn, 9, 0.2).median, measure(tiles_at_once, 9, 0.2).median);
    if (symbol("cblas_dgemm_batch")) least = fmin(least, measure(batch, 9, 0.2).median);
    report(peer, "schur-batch", "", 2e-9 * SCHUR * SCHUR * TILE / least, "GFLOP/s");
}

static double potrf(void) {
    int side = CHOLESKY, info;
    memcpy(c, a, 8L * side * side);
    double start = now();
    ((void (*)())symbol("dpotrf_"))("L", &side, c, &side, &info, (size_t)1);
    CHECK(info == 0, "dpotrf gave %d", info);
    return now() - start;
}

static void cholesky(void) {
    a = filled(CHOLESKY * CHOLESKY, 8), c = allocate(8L * CHOLESKY * CHOLESKY);
    for (int i = 0; i < CHOLESKY; i++) ((double *)a)[i + i * CHOLESKY] = CHOLESKY;
    report_rate(peer, "cholesky", measure(potrf, 5, 0), pow(CHOLESKY, 3) / 3e9, "GFLOP/s");
}

int main(int argc, char **argv) {
    peer = argv[1], prefix = argv[3];
    CHECK((library = dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL)), "%s", dlerror());
    for (int i = 4; i < argc; i++)
        !strcmp(argv[i], "schur") ? schur() : !strcmp(argv[i], "cholesky") ? cholesky() : shape(argv[i]);
}
