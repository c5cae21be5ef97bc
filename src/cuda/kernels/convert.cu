// Converts one number. This is plain C++ except for six functions that the includer defines, so
// that the driver's test double can run it too. staging/convert.rs gives the same results on the
// host.

// The same layout as in tile.rs.
struct alignas(16) Conversion {
  double scale, offset;
  Size masks[8];
  unsigned char from, to, from_size, to_size, mask_count;
  bool swaps, unpacks, in_single, checks, has_overflowed;
  unsigned char fraction_bits, bias, specials;
};

enum Type : unsigned char {
  kBool = 1, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
  kFloat16, kBFloat16, kFloat32, kFloat64, kFirstFloat8 = 16
};

// As in float8.rs.
enum Specials : unsigned char { kIeee, kFinite, kUnsignedZero, kPowersOfTwo };

template <typename To, typename From>
__device__ To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ Size swap_bytes(Size bits, int size) {
  bits = (bits & 0x00ff00ff00ff00ff) << 8 | (bits >> 8 & 0x00ff00ff00ff00ff);
  bits = (bits & 0x0000ffff0000ffff) << 16 | (bits >> 16 & 0x0000ffff0000ffff);
  return (bits << 32 | bits >> 32) >> (64 - 8 * size);
}

__device__ bool is_signed(int type) { return type >= kInt8 && type <= kInt64; }

__device__ Size largest(Conversion const& how) {
  return ~Size{0} >> (64 - 8 * how.to_size + is_signed(how.to));
}

__device__ Size from_single(Conversion const& how, float value) {
  unsigned const bits = same_bits<unsigned>(value);
  if (how.to == kFloat32) return bits;
  if (how.to == kFloat16) return float_to_half(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Converts a number that was finite, and sets `overflows` if it rounds to infinity.
__device__ Size from_finite(Conversion const& how, float value, bool& overflows) {
  unsigned const rounds_to_infinity = how.to == kFloat32 ? 0x7f800000 : how.to == kFloat16 ? 0x477ff000 : 0x7f7f8000;
  overflows |= (same_bits<unsigned>(value) & 0x7fffffff) >= rounds_to_infinity;
  return from_single(how, value);
}

__device__ Size from_integer(Conversion const& how, Size bits, bool is_negative, bool& overflows) {
  long long const as_signed = bits;
  if (how.to == kBool) return bits != 0;
  if (how.to == kFloat64) return same_bits<Size>(is_negative ? double(as_signed) : double(bits));
  if (how.to >= kFloat16) return from_finite(how, is_negative ? float(as_signed) : float(bits), overflows);
  Size const least = is_signed(how.to) ? ~largest(how) : 0;
  Size const nearest = !is_negative ? (bits < largest(how) ? bits : largest(how)) : least && bits > least ? bits : least;
  overflows |= nearest != bits;
  return nearest;
}

__device__ Size from_real(Conversion const& how, double value, bool& overflows) {
  if (how.to == kBool) return value != 0;
  if (how.to == kFloat64) return same_bits<Size>(value);
  bool const is_finite = (same_bits<Size>(value) >> 52 & 0x7ff) != 0x7ff;
  if (how.to >= kFloat16) return is_finite ? from_finite(how, float(value), overflows) : from_single(how, float(value));
  overflows |= !(value >= -0x1p63 && value < 0x1p64);
  if (value >= 0x1p64) return largest(how);
  if (value <= -0x1p63) return from_integer(how, Size{1} << 63, true, overflows);
  if (value <= -1) return from_integer(how, static_cast<long long>(value), true, overflows);
  return from_integer(how, value > 0 ? Size(value) : 0, false, overflows);
}

__device__ double real_of_float8(Conversion const& how, int bits) {
  auto const power_of_two = [](int power) { return same_bits<double>(Size(1023 + power) << 52); };
  double const nan = same_bits<double>(0x7ff8000000000000ull), infinity = power_of_two(1024);
  if (how.specials == kPowersOfTwo) return bits == 0xff ? nan : power_of_two(bits - how.bias);
  int const magnitude = bits & 0x7f, one = 1 << how.fraction_bits;
  int const exponent = magnitude >> how.fraction_bits, fraction = magnitude & (one - 1);
  bool const is_special = how.specials == kIeee && exponent == 0x7f >> how.fraction_bits;
  if ((is_special && fraction) || (how.specials == kFinite && magnitude == 0x7f)) return nan;
  if (how.specials == kUnsignedZero && bits == 0x80) return nan;
  double const step = power_of_two((exponent ? exponent : 1) - how.bias - how.fraction_bits);
  double const size = is_special ? infinity : (exponent ? fraction + one : fraction) * step;
  return bits >> 7 ? -size : size;
}

__device__ double real_of(Conversion const& how, Size bits) {
  int const type = how.from;
  if (type >= kFirstFloat8) return real_of_float8(how, int(bits));
  if (type == kFloat16) return half_to_float(bits);
  if (type == kFloat64) return same_bits<double>(bits);
  return same_bits<float>(unsigned(type == kBFloat16 ? bits << 16 : bits));
}

// The input and the result lie in the low bits. A number that does not fit saturates, and sets
// `overflows`.
__device__ Size convert(Conversion const& how, Size bits, bool& overflows) {
  if (how.swaps) bits = swap_bytes(bits, how.from_size);
  if (how.from == how.to && !how.unpacks) return bits;
  int const unused = 64 - 8 * how.from_size;
  if (is_signed(how.from)) bits = static_cast<long long>(bits << unused) >> unused;
  if (how.from == kBool) bits = bits != 0;
  bool const is_real = how.from >= kFloat16, is_negative = is_signed(how.from) && bits >> 63;
  if (!is_real && !how.unpacks) return from_integer(how, bits, is_negative, overflows);

  double value = is_real ? real_of(how, bits)
                         : is_negative ? double(static_cast<long long>(bits)) : double(bits);
  if (how.unpacks) {
    bool is_masked = false;
    for (int index = 0; index < how.mask_count; ++index) {
      is_masked |= is_real ? value == same_bits<double>(how.masks[index]) : bits == how.masks[index];
    }
    if (is_masked) {
      value = same_bits<double>(0x7ff8000000000000ull);
    } else if (how.in_single) {
      value = __fadd_rn(__fmul_rn(float(value), float(how.scale)), float(how.offset));
    } else {
      value = __dadd_rn(__dmul_rn(value, how.scale), how.offset);
    }
  }
  return from_real(how, value, overflows);
}

// Stores a converted number at an aligned address.
__device__ inline void store_number(Size address, Size bits, int size) {
  if (size == 8) *reinterpret_cast<Size*>(address) = bits;
  if (size == 4) *reinterpret_cast<unsigned*>(address) = bits;
  if (size == 2) *reinterpret_cast<unsigned short*>(address) = bits;
  if (size == 1) *reinterpret_cast<unsigned char*>(address) = bits;
}
