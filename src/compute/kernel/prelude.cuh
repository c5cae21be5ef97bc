// The types and helpers that every elementwise and reduction kernel can use. It includes nothing,
// so that NVRTC alone is enough.

typedef signed char int8, int8_t;
typedef short int16, int16_t;
typedef int int32, int32_t;
typedef long long int64, int64_t;
typedef unsigned char uint8, uint8_t;
typedef unsigned short uint16, uint16_t;
typedef unsigned int uint32, uint32_t;
typedef unsigned long long uint64, uint64_t;
typedef float float32;
typedef double float64;

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define FLT_MAX 3.402823466e+38f
#define DBL_MAX 1.7976931348623157e+308
#define FLT_EPSILON 0x1p-23f
#define DBL_EPSILON 0x1p-52

namespace kvikio {

// The base of the 16-bit types, which only store a number. All arithmetic is done in float.
template <class H>
struct narrow {
  uint16 bits;
  __device__ H& operator+=(float x) { return self() = self() + x; }
  __device__ H& operator-=(float x) { return self() = self() - x; }
  __device__ H& operator*=(float x) { return self() = self() * x; }
  __device__ H& operator/=(float x) { return self() = self() / x; }
  __device__ H& self() { return static_cast<H&>(*this); }
};

struct float16 : narrow<float16> {
  float16() = default;
  __device__ float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bfloat16 : narrow<bfloat16> {
  bfloat16() = default;
  // Rounds to nearest, with ties to even. The instruction for this needs sm_80.
  __device__ bfloat16(float value) {
    const uint32 all = __float_as_uint(value);
    bits = value != value ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float(uint32(bits) << 16); }
};

template <class R>
struct complex {
  R re, im;
  complex() = default;
  __device__ complex(R real, R imag = 0) : re(real), im(imag) {}
  template <class S>
  __device__ complex(complex<S> other) : re(other.re), im(other.im) {}

  __device__ R real() const { return re; }
  __device__ R imag() const { return im; }
  __device__ complex operator-() const { return {-re, -im}; }
  __device__ complex& operator+=(complex z) { return *this = *this + z; }
  __device__ complex& operator-=(complex z) { return *this = *this - z; }
  __device__ complex& operator*=(complex z) { return *this = *this * z; }
  __device__ complex& operator/=(complex z) { return *this = *this / z; }

  // As friends, these operators also take a real number on either side.
  friend __device__ bool operator==(complex y, complex z) { return y.re == z.re && y.im == z.im; }
  friend __device__ bool operator!=(complex y, complex z) { return !(y == z); }
  friend __device__ complex operator+(complex y, complex z) { return {y.re + z.re, y.im + z.im}; }
  friend __device__ complex operator-(complex y, complex z) { return {y.re - z.re, y.im - z.im}; }
  friend __device__ complex operator*(complex y, complex z) {
    return {y.re * z.re - y.im * z.im, y.re * z.im + y.im * z.re};
  }
  // Smith's method, since the divisor's norm may overflow where the quotient does not.
  friend __device__ complex operator/(complex y, complex z) {
    if (z.im == 0) return {y.re / z.re, y.im / z.re};
    if (fabs(z.re) < fabs(z.im)) y = {y.im, -y.re}, z = {z.im, -z.re};
    const R ratio = z.im / z.re, scale = z.re + z.im * ratio;
    return {y.re / scale + y.im / scale * ratio, y.im / scale - y.re / scale * ratio};
  }
  friend __device__ R real(complex z) { return z.re; }
  friend __device__ R imag(complex z) { return z.im; }
  friend __device__ R norm(complex z) { return z.re * z.re + z.im * z.im; }
  friend __device__ R abs(complex z) { return hypot(z.re, z.im); }
  friend __device__ R arg(complex z) { return atan2(z.im, z.re); }
  friend __device__ complex conj(complex z) { return {z.re, -z.im}; }
  friend __device__ complex exp(complex z) {
    return {::exp(z.re) * cos(z.im), ::exp(z.re) * sin(z.im)};
  }
  friend __device__ complex log(complex z) { return {::log(abs(z)), arg(z)}; }
  friend __device__ complex pow(complex y, complex z) { return y == 0 ? complex(z == 0) : exp(z * log(y)); }
  friend __device__ complex sqrt(complex z) {
    const R larger = ::sqrt(abs(z) / 2 + fabs(z.re) / 2), smaller = larger ? fabs(z.im) / larger / 2 : 0;
    return {z.re < 0 ? smaller : larger, copysign(z.re < 0 ? larger : smaller, z.im)};
  }
};

// An operation on two precisions gives the higher one.
template <class Y, class Z> struct mixed {};
template <> struct mixed<complex<float>, complex<double>> { typedef complex<double> type; };
template <> struct mixed<complex<double>, complex<float>> { typedef complex<double> type; };
template <> struct mixed<complex<float>, double> { typedef complex<double> type; };
template <> struct mixed<double, complex<float>> { typedef complex<double> type; };

#define _MIXED(op)                                                       \
  template <class Y, class Z, class Wide = typename mixed<Y, Z>::type> \
  __device__ auto operator op(Y y, Z z) { return Wide(y) op Wide(z); }
_MIXED(+) _MIXED(-) _MIXED(*) _MIXED(/) _MIXED(==) _MIXED(!=)

}  // namespace kvikio

using kvikio::bfloat16;
using kvikio::float16;
typedef kvikio::complex<float> complex64;
typedef kvikio::complex<double> complex128;

// The identities of min and max. For floating-point types they are infinite.
template <class N>
__device__ N highest() {
  if (N(0.5f) == 0.5f) return N(INFINITY);
  return N(~0ull >> (64 - 8 * sizeof(N) + (N(-1) < 0)));
}

template <class N>
__device__ N lowest() {
  return N(-1) < 0 ? N(-highest<N>() - 1) : N(0);
}
