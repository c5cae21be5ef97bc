// There are no atomics, so the order of the terms depends only on their number and types.

static_assert(sizeof(_Sum) <= _LARGEST_SUM, "the accumulator may have at most 64 bytes");

// Reduces the sums of a block's threads. Only thread 0 gets the result.
static __device__ _Sum _across_block(_Sum sum) {
  __shared__ __align__(_LARGEST_SUM) unsigned char bytes[_THREADS * sizeof(_Sum)];
  _Sum* const sums = reinterpret_cast<_Sum*>(bytes);
  sums[threadIdx.x] = sum;
  for (unsigned half = _THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] = sum = _reduce(sum, sums[threadIdx.x + half]);
  }
  return sum;
}

// Each block leaves its sum in `partials`. With only one block, `partials` is null, and the block
// sets the outputs itself.
extern "C" __global__ void __launch_bounds__(_THREADS)
    _ENTRY(const _Arguments _all, const int64 n, _Sum* partials) {
  const int64 tile = _THREADS * _UNROLL;
  _Sum sum = _identity();
  int64 i = blockIdx.x * tile + threadIdx.x;
  for (; i + (_UNROLL - 1) * _THREADS < n; i += gridDim.x * tile) {
    _Elements elements[_UNROLL];
#pragma unroll
    for (int k = 0; k < _UNROLL; ++k) _load(_all, elements[k], i + k * _THREADS);
#pragma unroll
    for (int k = 0; k < _UNROLL; ++k) sum = _reduce(sum, _apply(_all, elements[k], i + k * _THREADS, n));
  }
#pragma unroll 1
  for (; i < n; i += _THREADS) {
    _Elements elements;
    _load(_all, elements, i);
    sum = _reduce(sum, _apply(_all, elements, i, n));
  }
  sum = _across_block(sum);
  if (threadIdx.x > 0) return;
  if (partials) {
    partials[blockIdx.x] = sum;
  } else {
    _finish(_all, sum, n);
  }
}

extern "C" __global__ void __launch_bounds__(_THREADS)
    _SECOND_ENTRY(const _Arguments _all, const int64 n, const _Sum* partials, const int64 count) {
  _Sum sum = _identity();
#pragma unroll 8
  for (int k = threadIdx.x; k < count; k += _THREADS) sum = _reduce(sum, partials[k]);
  sum = _across_block(sum);
  if (threadIdx.x == 0) _finish(_all, sum, n);
}
