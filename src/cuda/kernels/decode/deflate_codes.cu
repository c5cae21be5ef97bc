// The Huffman codes of a deflate block (RFC 1951, section 3.2), and the header that describes them.

// The low four bits of a code's entry are its length. The others depend on the alphabet.
constexpr unsigned kLengthMask = 15, kMaxLength = 15;
// For a literal or a length: bits 4 to 6 count the extra bits, and the top byte is the value.
constexpr unsigned kEndOfBlock = 6 << 4, kUnusedSymbol = 7 << 4, kIsLiteral = 1 << 7;
// For a distance: bits 4 to 7 count the extra bits, which follow the number in the top byte.
constexpr unsigned kUnusedDistance = 15 << 4;

__device__ inline unsigned literal_or_length_entry(unsigned symbol) {
  if (symbol < 256) return symbol << 8 | kIsLiteral;
  if (symbol == 256) return kEndOfBlock;
  if (symbol >= 285) return symbol == 285 ? 255 << 8 : kUnusedSymbol;
  unsigned const index = symbol - 257, extra = index < 8 ? 0 : index / 4 - 1;
  return (index < 8 ? index : (4 + index % 4) << extra) << 8 | extra << 4;
}

__device__ inline unsigned distance_entry(unsigned symbol) {
  return symbol >= 30 ? kUnusedDistance : symbol < 4 ? symbol << 8 : (2 + symbol % 2) << 8 | (symbol / 2 - 1) << 4;
}

// A canonical code, with a table for the codes of up to kBits.
template <unsigned kBits, unsigned kSymbols, unsigned kUnused>
struct HuffmanCode {
  unsigned short table[1 << kBits];
  // The entries in the order of their codes.
  unsigned short sorted[kSymbols];
  // For each length: its count, the end of its codes among those of 15 bits, and what to add to one
  // of its codes to get the index in `sorted`.
  unsigned counts[kMaxLength + 1], limits[kMaxLength + 1], offsets[kMaxLength + 1];

  // Returns the entry of a code whose length is in the range, or else `otherwise`.
  template <unsigned kShortest, unsigned kLongest>
  __device__ unsigned search(unsigned bits, unsigned otherwise) const {
    unsigned const code = __brev(bits) >> (32 - kMaxLength);
    unsigned length = kShortest;
#pragma unroll
    for (unsigned shorter = kShortest; shorter <= kLongest; ++shorter) length += code >= limits[shorter];
    return length > kLongest ? otherwise : sorted[offsets[length] + (code >> (kMaxLength - length))];
  }

  // Returns 0 if the code is too long for the table.
  __device__ unsigned short_entry(unsigned bits) const { return table[low_bits(bits, kBits)]; }

  __device__ unsigned entry(unsigned bits) const {
    unsigned const found = short_entry(bits);
    return found ? found : search<kBits + 1, kMaxLength>(bits, kUnused);
  }

  // All threads take part. Returns false unless the code is complete, or `may_be_short` and has at
  // most one symbol, of one bit.
  template <typename EntryOf>
  __device__ bool build(Byte const* lengths, unsigned count, bool may_be_short, EntryOf entry_of) {
    if (threadIdx.x <= kMaxLength) counts[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned symbol = threadIdx.x; symbol < count; symbol += kThreads) {
      if (lengths[symbol]) atomicAdd(&counts[lengths[symbol]], 1u);
    }
    __syncthreads();
    for (unsigned length = warp() + 1; length <= kMaxLength; length += kWarps) {
      unsigned index = 0, code = 0;
      for (unsigned shorter = 1; shorter < length; ++shorter) index += counts[shorter], code = 2 * (code + counts[shorter]);
      if (lane() == 0) limits[length] = (code + counts[length]) << (kMaxLength - length), offsets[length] = index - code;
      for (unsigned first = 0; first < count && counts[length]; first += kLanes) {
        unsigned const symbol = first + lane();
        bool const has_length = symbol < count && lengths[symbol] == length;
        unsigned const lanes = __ballot_sync(kAllLanes, has_length);
        if (has_length) sorted[index + __popc(low_bits(lanes, lane()))] = entry_of(symbol) | length;
        index += __popc(lanes);
      }
    }
    __syncthreads();
    unsigned const used = limits[kMaxLength];
    if (used != 1 << kMaxLength && !(may_be_short && used == limits[1] && used <= 1 << (kMaxLength - 1))) return false;
    for (unsigned bits = threadIdx.x; bits < 1 << kBits; bits += kThreads) table[bits] = search<1, kBits>(bits, 0);
    __syncthreads();
    return true;
  }
};

// Returns the 32 bits from this one on.
__device__ inline unsigned bits_at(unsigned const* words, unsigned bit) {
  return __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit);
}

struct DeflateCodes {
  // The longest header of a block, with a margin for reading whole words.
  static constexpr unsigned kMaxHeader = 320;

  HuffmanCode<11, 288, kUnusedSymbol> symbols;
  HuffmanCode<10, 32, kUnusedDistance> distances;
  HuffmanCode<7, 19, 0> length_code;
  Byte lengths[320];
  unsigned header_end;

  __device__ bool build(unsigned symbol_count, unsigned distance_count) {
    return symbols.build(lengths, symbol_count, false, [](unsigned symbol) { return literal_or_length_entry(symbol); }) &&
           distances.build(lengths + symbol_count, distance_count, true, [](unsigned symbol) { return distance_entry(symbol); });
  }

  __device__ void set_fixed_lengths() {
    for (unsigned at = threadIdx.x; at < 320; at += kThreads) {
      lengths[at] = at < 144 ? 8 : at < 256 ? 9 : at < 280 ? 7 : at < 288 ? 8 : 5;
    }
  }

  // One thread makes this call. Returns the bit after the lengths, or 0 if they are invalid.
  __device__ unsigned read_lengths(unsigned const* words, unsigned bit, unsigned count) {
    unsigned done = 0, previous = 0;
    while (done < count) {
      // Three codes, or two and a repeat, fit in a word.
      unsigned bits = bits_at(words, bit);
      for (unsigned left = 3; left && done < count; --left) {
        unsigned const entry = length_code.table[bits % 128], symbol = entry >> 4;
        bits >>= entry & kLengthMask, bit += entry & kLengthMask;
        if (symbol < 16) {
          lengths[done++] = previous = symbol;
          continue;
        }
        unsigned const extra = symbol == 16 ? 2 : symbol == 17 ? 3 : 7;
        unsigned const end = done + (symbol == 18 ? 11 : 3) + low_bits(bits, extra);
        if (end > count || (symbol == 16 && done == 0)) return 0;
        if (symbol != 16) previous = 0;
        while (done < end) lengths[done++] = previous;
        bit += extra;
        break;
      }
    }
    return lengths[256] ? bit : 0;
  }

  // Reads the lengths of a block with its own codes, and moves `bit` past them.
  __device__ bool read_header(unsigned const* words, unsigned& bit, unsigned& symbol_count, unsigned& distance_count) {
    unsigned const counts = bits_at(words, bit), given = 4 + (counts >> 10 & 15);
    symbol_count = 257 + (counts & 31), distance_count = 1 + (counts >> 5 & 31);
    if (symbol_count > 286 || distance_count > 30) return false;
    if (unsigned const index = threadIdx.x; index < 19) {
      // The order is 16, 17, 18, 0, and then outwards from 8.
      unsigned const symbol = index < 4 ? (16 + index) % 19 : index % 2 ? 8 - (index - 3) / 2 : 6 + index / 2;
      lengths[symbol] = index < given ? bits_at(words, bit + 14 + 3 * index) & 7 : 0;
    }
    if (!length_code.build(lengths, 19, false, [](unsigned symbol) { return symbol << 4; })) return false;
    if (threadIdx.x == 0) header_end = read_lengths(words, bit + 14 + 3 * given, symbol_count + distance_count);
    __syncthreads();
    bit = header_end;
    return bit != 0;
  }
};
