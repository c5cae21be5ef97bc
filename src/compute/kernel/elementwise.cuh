// Each thread loads all of its elements before it works on any, so that the loads overlap. The
// compiler drops the load of an output that the operation always assigns.
extern "C" __global__ void __launch_bounds__(_THREADS) _ENTRY(const _Arguments _all, const int64 n) {
  const int64 first = blockIdx.x * int64(_THREADS * _UNROLL) + threadIdx.x;
  if (first + (_UNROLL - 1) * _THREADS < n) {
    _Elements elements[_UNROLL];
#pragma unroll
    for (int k = 0; k < _UNROLL; ++k) _load(_all, elements[k], first + k * _THREADS);
#pragma unroll
    for (int k = 0; k < _UNROLL; ++k) _apply(_all, elements[k], first + k * _THREADS, n);
#pragma unroll
    for (int k = 0; k < _UNROLL; ++k) _store(_all, elements[k], first + k * _THREADS);
    return;
  }
#pragma unroll 1
  for (int64 i = first; i < n; i += _THREADS) {
    _Elements elements;
    _load(_all, elements, i);
    _apply(_all, elements, i, n);
    _store(_all, elements, i);
  }
}
