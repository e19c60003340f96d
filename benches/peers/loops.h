/* The kernels of benches/loops/kernels.rs, in what C and ISPC have in common. The includer defines UNIFORM and the
 * four shapes: MAP sets y[i] for i < n, ROWS for i < side, GRID sets the inside of a square, and SUM sets y[0]. */
#define ARRAYS(T) UNIFORM int side, UNIFORM const T a[], UNIFORM const T b[]
#define AT(T, name) static inline T name##_at(ARRAYS(T), int i)
#define AT2(T, name) static inline T name##_at(ARRAYS(T), int i, UNIFORM int j)

AT(float, axpy) { return 2.5f * a[i] + b[i]; }
MAP(float, axpy)

AT(double, triad) { return a[i] * b[i] + a[i]; }
MAP(double, triad)

AT2(float, stencil) {
    int at = j * side + i;
    return a[at] + 0.2f * (a[at - 1] + a[at + 1] + a[at - side] + a[at + side] - 4.0f * a[at]);
}
GRID(float, stencil)

AT(float, dot) { return a[i] * b[i]; }
SUM(float, dot)

AT(float, nbody) {
    float x = a[i], y = b[i], pull = 0.0f;
    for (UNIFORM int j = 0; j < side; j++) {
        float dx = a[j] - x, dy = b[j] - y;
        float squared = dx * dx + dy * dy + 1e-4f;
        pull += (dx + dy + 2.0f) / (squared * sqrt(squared));
    }
    return pull;
}
ROWS(float, nbody)

AT2(float, mandelbrot) {
    float re = 3.0f * i / side - 2.0f, im = 2.0f * j / side - 1.0f, x = 0.0f, y = 0.0f;
    int steps = 0;
    while (steps < 64 && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + re;
        y = 2.0f * x * y + im;
        x = next;
        steps++;
    }
    return steps;
}
GRID(float, mandelbrot)

static inline float normal(float x) {
    float t = 1.0f / (1.0f + 0.2316419f * (x < 0.0f ? -x : x));
    float tail = exp(-0.5f * x * x) * 0.3989423f * t * (0.3193815f + t * (-0.3565638f + t * (1.781478f + t * (-1.821256f + t * 1.330274f))));
    return x > 0.0f ? 1.0f - tail : tail;
}
AT(float, black_scholes) {
    float spot = 50.0f + 100.0f * a[i], years = 0.25f + b[i];
    float spread = 0.3f * sqrt(years);
    float d = (log(spot / 100.0f) + 0.065f * years) / spread;
    return spot * normal(d) - 100.0f * exp(-0.02f * years) * normal(d - spread);
}
MAP(float, black_scholes)

AT(u32, hash) {
    u32 h = a[i];
    for (UNIFORM int round = 0; round < 8; round++) h = (h ^ h >> 15) * 0x2c1b3c6du + b[i];
    return h;
}
MAP(u32, hash)

AT(double, matvec_by_rows) {
    double sum = 0;
    for (UNIFORM int j = 0; j < side; j++) sum += a[i * side + j] * b[j];
    return sum;
}
ROWS(double, matvec_by_rows)

AT(float, matvec_by_columns) {
    float sum = 0;
    for (UNIFORM int j = 0; j < side; j++) sum += a[j * side + i] * b[j];
    return sum;
}
ROWS(float, matvec_by_columns)

AT2(double, blur) {
    double sum = 0;
    for (UNIFORM int dj = -1; dj <= 1; dj++)
        for (UNIFORM int di = -1; di <= 1; di++) sum += a[(j + dj) * side + i + di] * b[3 * dj + di + 4];
    return sum;
}
GRID(double, blur)

AT(float, wave) { return sin(20.0f * a[i]) * cos(7.0f * b[i]) + 1.0f; }
MAP(float, wave)

AT(double, softplus) { return log(1 + exp(8 * a[i] - 4)) * b[i]; }
MAP(double, softplus)

AT(u32, collatz) {
    u32 value = (a[i] >> 26) + 1, steps = 0;
    for (; value != 1; steps++) value = (value & 1) != 0 ? 3 * value + 1 : value >> 1;
    return steps;
}
MAP(u32, collatz)

AT(float, lookup) {
    float position = 63.0f * a[i];
    int below = (int)position;
    return b[below] + (position - below) * (b[below + 1] - b[below]);
}
SUM(float, lookup)

AT2(float, sobel) {
    int up = (j - 1) * side + i, at = j * side + i, down = (j + 1) * side + i;
    float across = a[up + 1] + 2.0f * a[at + 1] + a[down + 1] - a[up - 1] - 2.0f * a[at - 1] - a[down - 1];
    float along = a[down - 1] + 2.0f * a[down] + a[down + 1] - a[up - 1] - 2.0f * a[up] - a[up + 1];
    float edge = sqrt(across * across + along * along);
    return edge > b[at] ? edge : 0.0f;
}
GRID(float, sobel)

AT(double, entropy) { return a[i] > 0.1 ? a[i] * log(a[i] / (b[i] + 0.01)) : 0; }
SUM(double, entropy)

AT(double, newton) {
    double cube = 1 + 99 * a[i], root = 1 + 4 * b[i], step;
    do {
        step = (root * root * root - cube) / (3 * root * root);
        root -= step;
    } while (step * step >= 1e-12);
    return root;
}
MAP(double, newton)

AT(u32, descend) {
    u32 node = 0;
    for (UNIFORM int level = 0; level < 6; level++) node = 2 * node + (a[i] < b[node] ? 1 : 2);
    return node;
}
MAP(u32, descend)

AT2(float, symmetrize) { return 0.5f * (a[j * side + i] + a[i * side + j]); }
GRID(float, symmetrize)

AT(float, gamma) { return a[i] < 0.04f ? a[i] / 12.92f : pow((a[i] + 0.055f) / 1.055f, 2.0f + b[i]); }
MAP(float, gamma)

AT(u32, overlay) {
    u32 alpha = a[i] >> 24, pixel = 0;
    for (UNIFORM int shift = 0; shift < 24; shift += 8)
        pixel |= ((a[i] >> shift & 255) * alpha + (b[i] >> shift & 255) * (255 - alpha)) / 255 << shift;
    return pixel;
}
MAP(u32, overlay)

AT(float, nearest) {
    float least = 9.0f;
    int best = 0;
    for (UNIFORM int j = 0; j < side; j++) {
        float dx = a[side + j] - a[i], dy = b[side + j] - b[i];
        if (dx * dx + dy * dy < least) least = dx * dx + dy * dy, best = j;
    }
    return best;
}
ROWS(float, nearest)

AT2(u32, life) {
    u32 alive = 0;
    for (UNIFORM int row = j - 1; row < j + 2; row++)
        alive += (a[row * side + i - 1] >> 31) + (a[row * side + i] >> 31) + (a[row * side + i + 1] >> 31);
    return (alive == 3) | ((alive == 4) & (a[j * side + i] >> 31 == 1)) ? 1 : 0;
}
GRID(u32, life)

AT(double, huber) {
    double error = a[i] < b[i] ? b[i] - a[i] : a[i] - b[i];
    return error < 0.25 ? 0.5 * error * error : 0.25 * (error - 0.125);
}
SUM(double, huber)

AT(float, kepler) {
    float mean = 6.0f * a[i], eccentricity = 0.5f * b[i];
    float anomaly = mean;
    for (UNIFORM int k = 0; k < 4; k++) anomaly = mean + eccentricity * sin(anomaly);
    return anomaly;
}
MAP(float, kepler)
