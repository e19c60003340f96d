/* A chain of small tasks through StarPU's OpenCL driver, with asynchronous launches. */
#define CL_TARGET_OPENCL_VERSION 120
#include "bench.h"
#include <starpu.h>

enum { TASKS = 5000, LENGTH = 256 };
static const char SOURCE[] = "__kernel void bump(__global uint *x) { x[get_global_id(0)] += 1; }";
static struct starpu_opencl_program program;
static starpu_data_handle_t handle;
static uint32_t data[LENGTH], submitted;

static void bump(void *buffers[], void *unused) {
    static cl_kernel kernel;
    static cl_command_queue queue;
    (void)unused;
    if (!kernel) CHECK(!starpu_opencl_load_kernel(&kernel, &queue, &program, "bump", starpu_worker_get_devid(starpu_worker_get_id())), "load");
    cl_mem x = (cl_mem)STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]);
    size_t size = LENGTH;
    CHECK(!clSetKernelArg(kernel, 0, sizeof x, &x) && !clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL), "launch");
}

static struct starpu_codelet codelet = {.opencl_funcs = {bump}, .opencl_flags = {STARPU_OPENCL_ASYNC}, .nbuffers = 1, .modes = {STARPU_RW}};

static double run(void) {
    double start = now();
    for (int i = 0; i < TASKS; i++, submitted++) CHECK(!starpu_task_insert(&codelet, STARPU_RW, handle, 0), "submit");
    starpu_task_wait_for_all();
    return now() - start;
}

int main(void) {
    CHECK(!starpu_init(NULL) && !starpu_opencl_load_opencl_from_string(SOURCE, &program, NULL), "start");
    starpu_vector_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)data, LENGTH, sizeof *data);
    run();
    report_time("starpu", "chain", measure(run, 5, 0.5), 1e6 / TASKS, "us/task");
    starpu_data_unregister(handle);
    CHECK(data[0] == submitted && data[LENGTH - 1] == submitted, "wrong result");
    starpu_shutdown();
}
