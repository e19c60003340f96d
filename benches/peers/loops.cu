// The loops of benches/gpu/loops.rs, as an expert would write them. Each array has n x n elements, and 32 divides n.
#define KERNEL(name) \
    extern "C" __global__ void name(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, \
                                    unsigned* __restrict__ bins, int n)
#define EACH_QUAD(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n * n / 4; i += gridDim.x * blockDim.x)

KERNEL(axpy) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n * n / 4) return;
    float4 x = ((const float4*)a)[i], y = ((float4*)c)[i];
    ((float4*)c)[i] = {y.x + 2.0f * x.x, y.y + 2.0f * x.y, y.z + 2.0f * x.z, y.w + 2.0f * x.w};
}

KERNEL(stencil) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1, at = i + j * n;
    if (i < n - 1 && j < n - 1) c[at] = 0.25f * (a[at - 1] + a[at + 1] + a[at - n] + a[at + n]);
}

KERNEL(product) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= n || j >= n) return;
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += a[i + k * n] * b[k + j * n];
    c[i + j * n] = sum;
}

// Unlike ours, its order of addition changes from run to run.
KERNEL(dot) {
    __shared__ float parts[8];
    float sum = 0.0f;
    EACH_QUAD(i) {
        float4 x = ((const float4*)a)[i], y = ((const float4*)b)[i];
        sum += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    }
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < 8; warp++) sum += parts[warp];
    atomicAdd(c, sum);
}

KERNEL(histogram) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    EACH_QUAD(i) {
        float4 x = ((const float4*)a)[i];
        float values[] = {x.x, x.y, x.z, x.w};
        for (float value : values) atomicAdd(&own[min((unsigned)(value * 256.0f), 255u)], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}
