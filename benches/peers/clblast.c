/* CLBlast's SGEMM on the first OpenCL device, for each shape m,n,k,n,n. */
#define CL_TARGET_OPENCL_VERSION 120
#include "bench.h"
#include <clblast_c.h>

static cl_command_queue queue;
static cl_mem matrices[3];
static int m, n, k;

static double run(void) {
    double start = now();
    CHECK(!CLBlastSgemm(CLBlastLayoutColMajor, CLBlastTransposeNo, CLBlastTransposeNo, m, n, k, 1, matrices[0], 0, m,
                        matrices[1], 0, k, 1, matrices[2], 0, m, &queue, NULL) && !clFinish(queue), "CLBlastSgemm");
    return now() - start;
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "no device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 1; i < argc; i++) {
        CHECK(sscanf(argv[i], "%d,%d,%d", &m, &n, &k) == 3, "unknown shape %s", argv[i]);
        size_t lengths[] = {m * k, k * n, m * n};
        for (int x = 0; x < 3; x++) {
            float *host = allocate(4 * lengths[x]);
            for (size_t at = 0; at < lengths[x]; at++) host[at] = uniform() - 0.5;
            matrices[x] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * lengths[x], host, NULL);
        }
        run();
        report_rate("CLBlast", argv[i], measure(run, 3, 0.2), 2e-9 * m * n * k, "GFLOP/s");
    }
}
