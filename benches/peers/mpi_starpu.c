/* StarPU-MPI: a chain of tasks that goes back and forth between two ranks, as in starpu-mpi/benches/mpi.rs. */
#include <starpu_mpi.h>

#include "bench.h"

enum { HOPS = 4000 };
static starpu_data_handle_t cells[2];

static void hop(void *buffers[], void *unused) {
    *(uint64_t *)STARPU_VARIABLE_GET_PTR(buffers[1]) = *(uint64_t *)STARPU_VARIABLE_GET_PTR(buffers[0]) + 1;
}
static struct starpu_codelet codelet = {.cpu_funcs = {hop}, .nbuffers = 2, .modes = {STARPU_R, STARPU_RW}};

static double chain(void) {
    starpu_mpi_barrier(MPI_COMM_WORLD);
    double start = now();
    for (int k = 0; k < HOPS; k++) starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, STARPU_R, cells[k % 2], STARPU_RW, cells[1 - k % 2], 0);
    starpu_mpi_wait_for_all(MPI_COMM_WORLD);
    return now() - start;
}

int main(int count, char **arguments) {
    int rank;
    uint64_t value = 0;
    CHECK(!starpu_mpi_init_conf(&count, &arguments, 1, MPI_COMM_WORLD, NULL), "StarPU did not start");
    starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
    for (int owner = 0; owner < 2; owner++) {
        starpu_variable_data_register(&cells[owner], owner == rank ? STARPU_MAIN_RAM : -1, owner == rank ? (uintptr_t)&value : 0, sizeof value);
        starpu_mpi_data_register(cells[owner], owner, owner);
    }
    double time = measure(chain, 3, 0).median;
    for (int owner = 0; owner < 2; owner++) starpu_data_unregister(cells[owner]);
    CHECK(value == 3 * HOPS - rank, "the chain gave %lu", value);
    if (rank == 0) report(arguments[1], "dependency", "", time / HOPS * 1e6, "µs");
    starpu_mpi_shutdown();
}
