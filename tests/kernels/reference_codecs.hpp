// The reference libraries of the formats that the GPU decodes, and seeded inputs for them.
#pragma once

#include <blosc.h>
#include <lz4.h>
#include <lz4hc.h>
#include <zlib.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <cmath>
#include <optional>
#include <random>

#include "decoding_batch.hpp"

inline std::mt19937_64 random_bits;

inline int between(int low, int high) { return low + random_bits() % (high - low + 1); }

// Returns bytes in which stretches of several kinds follow each other, so that encoders use all they have.
inline Bytes sample(unsigned size) {
  Bytes bytes;
  int const longest = 1 << between(4, 18), kinds = between(1, 255);
  while (bytes.size() < size) {
    int kind;
    do kind = between(0, 7);
    while (!(kinds >> kind & 1));
    Size const start = bytes.size(), end = min<Size>(size, start + between(1, longest));
    Size const distance = start ? between(1, min<Size>(start, 1 << between(0, 18))) : 0;
    int const base = between(0, 255), spread = 1 << between(1, 7), width = between(3, 5);
    for (Size at = start; at < end; ++at) {
      bytes.push_back(kind == 0                   ? between(0, 255)
                      : kind == 1                 ? base
                      : kind == 2                 ? between(0, spread - 1)
                      : kind == 3                 ? base + __builtin_ctzll(random_bits() | 1ull << 40)
                      : kind == 4 || !distance    ? int(base + spread * std::sin(at / 300.0) + between(0, 2)) >> 3 * (at % width)
                      : kind == 5                 ? bytes[at - distance]
                      : kind == 6                 ? (between(0, spread * 2) ? bytes[at - distance] : base)
                      : at % width == 0           ? between(0, 255)
                                                  : bytes.back() * 7 + 1);
    }
  }
  return bytes;
}

inline Bytes lz4_encode(Bytes const& bytes, int level) {
  Bytes encoded(LZ4_compressBound(bytes.size()));
  auto const encode = level > 0 ? LZ4_compress_HC : LZ4_compress_fast;
  encoded.resize(encode(reinterpret_cast<char const*>(bytes.data()), reinterpret_cast<char*>(encoded.data()), bytes.size(),
                        encoded.size(), std::abs(level)));
  return encoded;
}

struct DeflateOptions {
  int level, strategy = Z_DEFAULT_STRATEGY, window = 15, memory = 8, flushes = 0;
  bool has_name = false;
};

inline Bytes deflate_encode(Bytes bytes, unsigned format, DeflateOptions options) {
  z_stream stream{};
  deflateInit2(&stream, options.level, Z_DEFLATED, options.window + (format == kGzip ? 16 : 0), options.memory, options.strategy);
  Byte text[] = "chunk";
  gz_header header{};
  header.name = header.comment = header.extra = text, header.extra_len = 3;
  if (options.has_name) deflateSetHeader(&stream, &header);
  Bytes encoded(2 * bytes.size() + 256);
  stream.next_in = bytes.data(), stream.next_out = encoded.data(), stream.avail_out = encoded.size();
  for (int left = options.flushes; left >= 0; --left) {
    stream.avail_in = (bytes.size() - stream.total_in) / (left + 1);
    deflate(&stream, left ? between(Z_PARTIAL_FLUSH, Z_FULL_FLUSH) : Z_FINISH);
  }
  encoded.resize(stream.total_out);
  deflateEnd(&stream);
  return encoded;
}

using ZstdOptions = std::vector<std::pair<ZSTD_cParameter, int>>;

inline Bytes zstd_encode(Bytes const& bytes, ZstdOptions const& options, int flushes = 0) {
  ZSTD_CCtx* const state = ZSTD_createCCtx();
  for (auto [name, value] : options) ZSTD_CCtx_setParameter(state, name, value);
  ZSTD_CCtx_setPledgedSrcSize(state, bytes.size());
  Bytes encoded(2 * bytes.size() + 512);
  ZSTD_inBuffer input{bytes.data(), 0, 0};
  ZSTD_outBuffer output{encoded.data(), encoded.size(), 0};
  for (int left = flushes; left >= 0; --left) {
    input.size += (bytes.size() - input.size) / (left + 1);
    ZSTD_compressStream2(state, &output, &input, left ? ZSTD_e_flush : ZSTD_e_end);
  }
  encoded.resize(output.pos);
  ZSTD_freeCCtx(state);
  return encoded;
}

// Returns a stream in one of the ways in which its format's library can encode it.
inline Bytes encode_somehow(Bytes const& bytes, unsigned format) {
  int const flushes = between(0, 1) * between(0, 5);
  if (format == kLz4) return lz4_encode(bytes, between(0, 1) ? between(1, 12) : -(1 << between(0, 6)));
  if (format != kZstd) {
    return deflate_encode(bytes, format, {between(0, 9), between(0, 1) * between(0, Z_FIXED), between(9, 15), between(1, 9), flushes, !between(0, 3)});
  }
  ZstdOptions options{{ZSTD_c_compressionLevel, between(-7, 22)}, {ZSTD_c_checksumFlag, !between(0, 3)}, {ZSTD_c_contentSizeFlag, between(0, 1)}};
  for (auto option : ZstdOptions{{ZSTD_c_strategy, between(1, 9)}, {ZSTD_c_minMatch, between(3, 7)}, {ZSTD_c_windowLog, between(10, 20)},
                                 {ZSTD_c_literalCompressionMode, between(1, 2)}, {ZSTD_c_useBlockSplitter, 1}}) {
    if (!between(0, 3)) options.push_back(option);
  }
  return zstd_encode(bytes, options, flushes);
}

// Returns nothing unless the stream gives exactly `size` bytes.
inline std::optional<Bytes> reference_decode(Bytes stored, unsigned format, unsigned size) {
  Bytes bytes(size);
  Size made;
  if (format == kLz4) {
    made = LZ4_decompress_safe(reinterpret_cast<char*>(stored.data()), reinterpret_cast<char*>(bytes.data()), stored.size(), size);
  } else if (format == kZstd) {
    made = ZSTD_decompress(bytes.data(), size, stored.data(), stored.size());
  } else {
    z_stream stream{};
    inflateInit2(&stream, format == kGzip ? 31 : 15);
    stream.next_in = stored.data(), stream.avail_in = stored.size(), stream.next_out = bytes.data(), stream.avail_out = size;
    made = inflate(&stream, Z_FINISH) == Z_STREAM_END ? stream.total_out : 0;
    inflateEnd(&stream);
  }
  return made == size ? std::optional(bytes) : std::nullopt;
}

inline Bytes blosc_encode_somehow(Bytes const& bytes, unsigned format) {
  char const* const name = format == kZstd ? "zstd" : format == kZlib ? "zlib" : between(0, 1) ? "lz4" : "lz4hc";
  int const elements[] = {1, 2, 4, 8, 3, 16, 20}, element = elements[between(0, 6)];
  Bytes encoded(bytes.size() + BLOSC_MAX_OVERHEAD);
  encoded.resize(blosc_compress_ctx(between(0, 9), between(0, 2), element, bytes.size(), bytes.data(), encoded.data(), encoded.size(),
                                    name, between(0, 1) << between(9, 14), 1));
  return encoded;
}

inline std::optional<Bytes> blosc_decode(Bytes const& stored, unsigned size) {
  Bytes bytes(size);
  size_t declared;
  bool const is_valid = blosc_cbuffer_validate(stored.data(), stored.size(), &declared) == 0 &&
                        blosc_decompress_ctx(stored.data(), bytes.data(), size, 1) == int(size);
  return is_valid ? std::optional(bytes) : std::nullopt;
}
