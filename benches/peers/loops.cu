// The loops of benches/gpu/loops.rs, as one would write them by hand. Each takes three arrays and a side.
extern "C" __global__ void axpy(const float* __restrict__ x, const float* __restrict__, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n * n) y[i] += 2.0f * x[i];
}

extern "C" __global__ void stencil(const float* __restrict__ x, const float* __restrict__, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1, at = i + j * n;
    if (i < n - 1 && j < n - 1) y[at] = 0.25f * (x[at - 1] + x[at + 1] + x[at - n] + x[at + n]);
}

extern "C" __global__ void product(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= n || j >= n) return;
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += a[i + k * n] * b[k + j * n];
    c[i + j * n] = sum;
}
