// The same kernels in CUDA. Each takes an array as its pointer and its sizes, and indexes in 64 bits, as MLIR does.
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define MATRIX(name) float *name, long name##_rows, long name##_cols

KERNEL saxpy(float a, float *x, long, float *y, long n) {
  long i = blockIdx.x * 256L + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL reduction(float *in, long n, float *sums, long) {
  __shared__ float partial[256];
  int tx = threadIdx.x;
  float own = 0;
  for (long i = blockIdx.x * 256L + tx; i < n; i += gridDim.x * 256L) own += in[i];
  partial[tx] = own;
  __syncthreads();
  for (int span = 128; span; span /= 2) {
    if (tx < span) partial[tx] += partial[tx + span];
    __syncthreads();
  }
  if (tx == 0) sums[blockIdx.x] = partial[0];
}

KERNEL transpose(MATRIX(in), MATRIX(out)) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y;
  long x0 = blockIdx.x * 32L, y0 = blockIdx.y * 32L;
  for (int j = 0; j < 32; j += 8) {
    long row = y0 + ty + j, col = x0 + tx;
    if (row < in_rows && col < in_cols) tile[ty + j][tx] = in[row * in_cols + col];
  }
  __syncthreads();
  for (int j = 0; j < 32; j += 8) {
    long row = x0 + ty + j, col = y0 + tx;
    if (row < in_cols && col < in_rows) out[row * out_cols + col] = tile[tx][ty + j];
  }
}

KERNEL stencil(MATRIX(in), MATRIX(out)) {
  long col = blockIdx.x * 16L + threadIdx.x, row = blockIdx.y * 16L + threadIdx.y;
  if (row >= out_rows || col >= out_cols) return;
  float total = 0;
  for (int i = 0; i < 5; i++)
    for (int j = 0; j < 5; j++) total += in[(row + i) * in_cols + col + j];
  out[row * out_cols + col] = total * 0.04f;
}

KERNEL convolution(MATRIX(in), MATRIX(filter), MATRIX(out)) {
  long col = blockIdx.x * 16L + threadIdx.x, row = blockIdx.y * 16L + threadIdx.y;
  if (row >= out_rows || col >= out_cols) return;
  float total = 0;
  for (int i = 0; i < 7; i++)
    for (int j = 0; j < 7; j++) total += in[(row + i) * in_cols + col + j] * filter[i * 7 + j];
  out[row * out_cols + col] = total;
}

KERNEL matmul(MATRIX(a), MATRIX(b), MATRIX(c)) {
  long col = blockIdx.x * 16L + threadIdx.x, row = blockIdx.y * 16L + threadIdx.y;
  if (row >= c_rows || col >= c_cols) return;
  float total = 0;
  for (long k = 0; k < a_cols; k++) total += a[row * a_cols + k] * b[k * b_cols + col];
  c[row * c_cols + col] = total;
}

KERNEL matmul_tiled(MATRIX(a), MATRIX(b), MATRIX(c)) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  long col = blockIdx.x * 16L + tx, row = blockIdx.y * 16L + ty;
  float total = 0;
  for (long k0 = 0; k0 < a_cols; k0 += 16) {
    float av = row < c_rows && k0 + tx < a_cols ? a[row * a_cols + k0 + tx] : 0;
    float bv = col < c_cols && k0 + ty < a_cols ? b[(k0 + ty) * b_cols + col] : 0;
    a_tile[ty][tx] = av;
    b_tile[ty][tx] = bv;
    __syncthreads();
    for (int k = 0; k < 16; k++) total += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  if (row < c_rows && col < c_cols) c[row * c_cols + col] = total;
}

template <class Combine> __device__ float all_reduce(float value, float *of_warps, Combine combine) {
  for (int span = 16; span; span /= 2) value = combine(value, __shfl_xor_sync(~0u, value, span));
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < 8; warp++) value = combine(value, of_warps[warp]);
  return value;
}

KERNEL softmax(MATRIX(in), MATRIX(out)) {
  __shared__ float maxima[8], sums[8];
  long row = blockIdx.x;
  float most = -INFINITY, sum = 0;
  for (long j = threadIdx.x; j < in_cols; j += 256) most = fmaxf(most, in[row * in_cols + j]);
  most = all_reduce(most, maxima, [](float a, float b) { return fmaxf(a, b); });
  for (long j = threadIdx.x; j < in_cols; j += 256) sum += expf(in[row * in_cols + j] - most);
  float scale = 1 / all_reduce(sum, sums, [](float a, float b) { return a + b; });
  for (long j = threadIdx.x; j < in_cols; j += 256) out[row * out_cols + j] = expf(in[row * in_cols + j] - most) * scale;
}
