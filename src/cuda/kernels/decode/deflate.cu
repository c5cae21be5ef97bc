// Deflate (RFC 1951) in zlib's wrapper (RFC 1950) or gzip's (RFC 1952). A block of threads decodes a
// stream, in rounds of some kilobytes of input.
//
// Each thread parses a row of the round's bits, at first from a guess: the row's first bit. A parse
// that starts in the wrong place soon falls into step with the right one, so most threads leave their
// rows at the right bit all the same. Each then starts again where the thread before has stopped,
// until nothing changes.

// An odd number of words, which spreads the rows over the banks of shared memory.
constexpr unsigned kDeflateRow = 9 * 32;

struct DeflateMemory {
  Cells tile;
  StagedInput<kDeflateRow / 8 * kThreads + 32> input;
  DeflateCodes codes;
  unsigned exits[kThreads];
};

// A literal, a match, or the end of the parse.
struct DeflateToken {
  // `size` is 0 at the end. `value` is then kAtEndOfBlock or kAtError.
  unsigned bits, size, value;
  bool is_literal;
};

constexpr unsigned kAtEndOfBlock = 1u << 30, kAtError = 1u << 31, kStopped = kAtEndOfBlock | kAtError;

__device__ inline DeflateToken token_at(DeflateMemory const& memory, unsigned bit) {
  unsigned const* const words = memory.input.words() + bit / 32;
  unsigned const low = __funnelshift_r(words[0], words[1], bit), high = __funnelshift_r(words[1], words[2], bit);
  DeflateCodes const& codes = memory.codes;
  auto const after = [&](unsigned entry) { return __funnelshift_r(low, high, (entry & kLengthMask) + (entry >> 4 & 7)); };
  // A warp nearly always has both literals and matches, so every lane looks up a distance.
  unsigned entry = codes.symbols.short_entry(low), bits = after(entry), far = codes.distances.short_entry(bits);
  if (entry == 0 || (far == 0 && !(entry & kIsLiteral))) {
    entry = codes.symbols.entry(low), bits = after(entry), far = codes.distances.entry(bits);
  }
  bool const is_literal = entry & kIsLiteral;
  unsigned const length = entry & kLengthMask, extra = entry >> 4 & 7, far_length = far & kLengthMask, far_extra = far >> 4 & 15;
  bool const is_match = !is_literal & (extra < 6) & (far_extra < 15);
  unsigned const size = 3 + (entry >> 8) + low_bits(low >> length, extra);
  unsigned const distance = 1 + (far >> 8 << far_extra) + low_bits(bits >> far_length, far_extra);
  unsigned const otherwise = is_literal ? entry >> 8 : extra == 6 ? kAtEndOfBlock : kAtError;
  return {length + (is_match ? extra + far_length + far_extra : 0), is_match ? size : is_literal, is_match ? distance : otherwise, is_literal};
}

struct DeflateRow {
  // The bit after the row's last token, with the reason if the parse has stopped there.
  unsigned exit, size;
};

__device__ inline DeflateRow parse_row(DeflateMemory const& memory, unsigned bit, unsigned end, unsigned input_end) {
  unsigned size = 0;
  for (unsigned const last = min(end, input_end); bit < last;) {
    DeflateToken const token = token_at(memory, bit);
    bit += token.bits + (token.size ? 0 : token.value), size += token.size;
  }
  return {bit < end ? kAtError : bit, size};
}

// Positions in the input count bits.
struct Inflater {
  DeflateMemory& memory;
  Byte const* from;
  Byte* to;
  unsigned from_size, to_size;
  unsigned read = 0, written = 0;

  // Stages up to `size` bytes, and returns the position of the next bit among them.
  __device__ unsigned stage(unsigned size) {
    return 8 * memory.input.load(from + read / 8, min(size, from_size - read / 8)) + read % 8;
  }

  // Returns why the round was the block's last, or 0.
  __device__ unsigned decode_round() {
    unsigned const first = stage(~0u), input_end = first + (8 * from_size - read);
    unsigned entry = first + threadIdx.x * kDeflateRow, rows;
    unsigned const row_end = entry + kDeflateRow;
    DeflateRow row{};
    for (bool must_parse = true;;) {
      if (must_parse) row = parse_row(memory, entry, row_end, input_end);
      memory.exits[threadIdx.x] = row.exit;
      __syncthreads();
      unsigned const before = threadIdx.x ? memory.exits[threadIdx.x - 1] : entry;
      must_parse = before != entry && !(before & kStopped);
      // The rows up to the first that started elsewhere are right.
      rows = first_thread(before != entry);
      if (__syncthreads_or(threadIdx.x == rows && !must_parse) || rows == kThreads) break;
      if (must_parse) entry = before;
    }
    unsigned const exit = memory.exits[rows - 1], size = threadIdx.x < rows ? row.size : 0;
    Sums const sums = sum_over_threads(size);
    if (exit & kAtError || (exit & ~kStopped) > input_end || sums.total > to_size - written) return kAtError;

    unsigned start = written + sums.before;
    unsigned const own_end = start + size;
    auto const mark = [&](OutputTile const& tile) {
      bool is_valid = true;
      unsigned const end = min(own_end, tile.end);
      for (bool has_more = start < end; __any_sync(kAllLanes, has_more);) {
        if (!has_more) continue;
        DeflateToken const token = token_at(memory, entry);
        unsigned const token_end = start + token.size;
        tile.mark(start, token_end, token.is_literal ? byte_marker(token.value) : match_marker(start, token.value));
        is_valid &= token.is_literal | (token.value <= start);
        // A match that passes the tile is decoded again for the next.
        if (token_end <= tile.end) entry += token.bits, start = token_end;
        has_more = token_end < end;
      }
      return is_valid;
    };
    if (!write_output(memory.tile, to, written, written + sums.total, to, mark)) return kAtError;
    read += (exit & ~kStopped) - first, written += sums.total;
    return exit & kStopped;
  }

  __device__ bool copy_stored_block() {
    unsigned const at = (read + 7) / 8;
    if (from_size - at < 4) return false;
    unsigned const size = little_endian(from + at, 2);
    if (size + little_endian(from + at + 2, 2) != 0xffff || size > from_size - at - 4 || size > to_size - written) return false;
    copy_bytes(to + written, from + at + 4, size);
    read = 8 * (at + 4 + size), written += size;
    return true;
  }

  __device__ bool inflate() {
    memory.tile.clear();
    // Each block takes microseconds, so a stream of empty ones is left to the host.
    for (unsigned blocks = 16 + to_size / 64; blocks; --blocks) {
      if (read + 3 > 8 * from_size) return false;
      unsigned bit = stage(DeflateCodes::kMaxHeader), symbol_count = 288, distance_count = 32;
      unsigned const first = bit, header = bits_at(memory.input.words(), bit), type = header >> 1 & 3;
      bit += 3;
      if (type == 1) memory.codes.set_fixed_lengths();
      if (type == 2 && !memory.codes.read_header(memory.input.words(), bit, symbol_count, distance_count)) return false;
      read += bit - first;
      if (type == 3 || read > 8 * from_size) return false;
      if (type == 0) {
        if (!copy_stored_block()) return false;
      } else {
        if (!memory.codes.build(symbol_count, distance_count)) return false;
        unsigned stop;
        while (!(stop = decode_round())) {}
        if (stop == kAtError) return false;
      }
      if (header & 1) return written == to_size && (read + 7) / 8 == from_size;
    }
    return false;
  }
};

// Returns the size of a wrapper's header, or 0. The stream has at least 8 bytes.
__device__ inline unsigned deflate_header_size(CompressedStream const& stream) {
  constexpr unsigned kText = 1, kExtra = 4, kName = 8, kComment = 16, kDictionary = 32, kLongestHeader = 4096;
  Byte const* const bytes = stream.from;
  if (stream.format == kZlib) {
    bool const is_valid = bytes[0] % 16 == 8 && bytes[0] < 128 && (bytes[0] * 256 + bytes[1]) % 31 == 0;
    return is_valid && !(bytes[1] & kDictionary) ? 2 : 0;
  }
  unsigned const flags = bytes[3], end = min(stream.from_size, kLongestHeader);
  if (end < 12 || little_endian(bytes, 3) != 0x088b1f || flags & ~(kText | kExtra | kName | kComment)) return 0;
  unsigned at = flags & kExtra ? 12 + little_endian(bytes + 10, 2) : 10;
  for (int texts = __popc(flags & (kName | kComment)); texts && at < end;) texts -= bytes[at++] == 0;
  return at < end ? at : 0;
}

__device__ inline bool decode_deflate(DeflateMemory& memory, CompressedStream const& stream) {
  unsigned const header = stream.from_size < 8 ? 0 : deflate_header_size(stream), trailer = stream.format == kZlib ? 4 : 8;
  if (header == 0 || header + trailer > stream.from_size) return false;
  unsigned const size = stream.from_size - header - trailer;
  if (!Inflater{memory, stream.from + header, stream.to, size, stream.to_size}.inflate()) return false;
  Byte const* const sum = stream.from + header + size;
  if (stream.format == kZlib) return adler32_of(stream.to, stream.to_size) == big_endian(sum);
  return crc_of(stream.to, stream.to_size, kCrc32, memory.tile.cells) == little_endian(sum, 4) &&
         little_endian(sum + 4, 4) == stream.to_size;
}

extern "C" __global__ void __launch_bounds__(kThreads, 4) kvikio_decode_deflate(Step step) {
  __shared__ DeflateMemory memory;
  decode_streams(step, [&](CompressedStream const& stream, unsigned) { return decode_deflate(memory, stream); });
}
