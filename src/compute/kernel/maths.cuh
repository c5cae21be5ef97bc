// CUDA's functions have no overloads for integers, or for two different types, and so refuse sin(i)
// and max(x, 0). The expressions are compiled in this namespace, whose overloads convert such
// arguments as standard C++ does.
namespace kvikio {

template <class N> struct number {};
template <class Real> struct computed_as { typedef Real real_type; };
template <> struct number<int> : computed_as<double> {};
template <> struct number<unsigned> : computed_as<double> {};
template <> struct number<long> : computed_as<double> {};
template <> struct number<unsigned long> : computed_as<double> {};
template <> struct number<long long> : computed_as<double> {};
template <> struct number<unsigned long long> : computed_as<double> {};
template <> struct number<float> : computed_as<float> {};
template <> struct number<double> : computed_as<double> {};

// The floating-point type in which X and Y are combined. It is defined only for numbers.
template <class X, class Y = X>
using real_of = typename number<decltype(X() + Y())>::real_type;

#define _OF_ONE(name)                              \
  using ::name;                                    \
  template <class X, class Real = real_of<X>>      \
  __device__ auto name(X x) { return ::name(Real(x)); }
_OF_ONE(sqrt) _OF_ONE(rsqrt) _OF_ONE(cbrt) _OF_ONE(exp) _OF_ONE(exp2) _OF_ONE(expm1) _OF_ONE(log)
_OF_ONE(log2) _OF_ONE(log10) _OF_ONE(log1p) _OF_ONE(sin) _OF_ONE(cos) _OF_ONE(tan) _OF_ONE(asin)
_OF_ONE(acos) _OF_ONE(atan) _OF_ONE(sinh) _OF_ONE(cosh) _OF_ONE(tanh) _OF_ONE(erf) _OF_ONE(fabs)
_OF_ONE(floor) _OF_ONE(ceil) _OF_ONE(round) _OF_ONE(rint) _OF_ONE(trunc) _OF_ONE(isnan)
_OF_ONE(isinf) _OF_ONE(isfinite)

#define _OF_TWO(name, Common)                                    \
  using ::name;                                                  \
  template <class X, class Y, class Real = real_of<X, Y>>        \
  __device__ auto name(X x, Y y) { return ::name(Common(x), Common(y)); }
_OF_TWO(pow, Real) _OF_TWO(atan2, Real) _OF_TWO(hypot, Real) _OF_TWO(fmod, Real) _OF_TWO(fmin, Real)
_OF_TWO(fmax, Real) _OF_TWO(copysign, Real)
_OF_TWO(min, decltype(x + y)) _OF_TWO(max, decltype(x + y))

using ::abs;
__device__ inline unsigned abs(unsigned x) { return x; }
__device__ inline uint64 abs(uint64 x) { return x; }

// So that one expression serves real and complex types.
template <class X, class = real_of<X>>
__device__ X conj(X x) { return x; }

using ::atomicAdd;
__device__ inline int64 atomicAdd(int64* total, int64 term) {
  return ::atomicAdd(reinterpret_cast<uint64*>(total), uint64(term));
}

// Makes "expression has no effect" an error, to catch `y == x` written for `y = x`.
#pragma nv_diag_error 174
