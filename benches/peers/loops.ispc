/* Each kernel on a range of its outer index, which loops.c shares among OpenMP's threads. */
typedef unsigned int32 u32;
#define UNIFORM uniform
#define KERNEL(T, name) export uniform double name##_range(ARRAYS(T), uniform T y[], uniform int low, uniform int high)
#define MAP(T, name) KERNEL(T, name) { foreach (i = low ... high) y[i] = name##_at(side, a, b, i); return 0; }
#define ROWS MAP
#define GRID(T, name) KERNEL(T, name) { \
    for (uniform int j = low + 1; j < high + 1; j++) foreach (i = 1 ... side - 1) y[j * side + i] = name##_at(side, a, b, i, j); \
    return 0; }
#define SUM(T, name) KERNEL(T, name) { T sum = 0; foreach (i = low ... high) sum += name##_at(side, a, b, i); return reduce_add(sum); }
#include "loops.h"

KERNEL(u32, histogram) {
    foreach (i = low ... high) {
        u32 bin = a[i] >> 24;
        foreach_active (lane) y[extract(bin, lane)]++;
    }
    return 0;
}
