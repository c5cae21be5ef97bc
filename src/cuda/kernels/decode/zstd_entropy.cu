// Decodes the literals and the sequences of Zstandard's blocks, into scratch memory.
//
// A bitstream can only be read in order. So a thread takes a whole one, and a warp takes eight blocks:
// either their sequences, or the four streams of each one's literals.

constexpr unsigned kBlocksPerWarp = 8;

// A packed sequence has the block's literals so far in its low 18 bits, its output so far in the
// next 18, and then its offset. An offset that repeats one from before the block counts down from
// a number above all real ones.
constexpr unsigned kCountBits = 18, kMaxOffset = 1u << 27, kEarlierOffsetStep = 1u << 20;

__device__ inline Size pack_sequence(unsigned literals, unsigned size, unsigned offset) {
  return Size{offset << (2 * kCountBits - 32) | size >> (32 - kCountBits)} << 32 | (size << kCountBits | literals);
}

// Reads a bitstream from its end, through a window in shared memory that is this thread's own.
template <int kVectors>
struct BackwardBits {
  using Window = uint4[kVectors];

  uint4* window;
  uint4 const* vectors = nullptr;
  // These count bits from the start of the window: those not read yet, and those before the stream.
  int at = 0, start = 0, first_vector = 0;

  __device__ bool open(Span span) {
    if (span.size == 0 || span.bytes[span.size - 1] == 0) return false;
    vectors = reinterpret_cast<uint4 const*>(span.bytes - misalignment(span.bytes));
    start = 8 * misalignment(span.bytes);
    at = start + 8 * (span.size - 1) + 31 - __clz(span.bytes[span.size - 1]);
    return true;
  }

  // Moves the window down, so that at least 128 * (kVectors - 1) bits can be read. `at` is not below `start`.
  __device__ void refill() {
    int const moved = (at >> 7) - (kVectors - 1);
    first_vector += moved, at -= 128 * moved, start -= 128 * moved;
#pragma unroll
    for (int index = 0; index < kVectors; ++index) window[index] = in_global(vectors)[max(first_vector + index, 0)];
  }

  // Returns the next 32 bits, or the 32 after `skipped` words.
  __device__ unsigned peek(int skipped = 0) const {
    unsigned const* const words = reinterpret_cast<unsigned const*>(window) + (at >> 5) - skipped;
    return __funnelshift_r(words[-1], words[0], at);
  }
};

using SequenceBits = BackwardBits<24>;
using LiteralBits = BackwardBits<12>;

struct SequenceMemory {
  unsigned literal_lengths[512], offsets[256], match_lengths[512];
  union {
    Distribution distribution;
    SequenceBits::Window window;
  };
};

struct LiteralMemory {
  unsigned short table[1 << kMaxHuffmanBits];
  union {
    HuffmanBuilder builder;
    LiteralBits::Window windows[4];
  };
};

struct SequenceDecoder {
  SequenceMemory& memory;
  SequenceBits bits{memory.window};
  // For each table, the state plus the table's size, and the address that this is an index from.
  unsigned states[3] = {};
  unsigned const* origins[3] = {};
  unsigned offsets[3] = {kMaxOffset + 2 * kEarlierOffsetStep - 1, kMaxOffset + 3 * kEarlierOffsetStep - 1,
                         kMaxOffset + 4 * kEarlierOffsetStep - 1};
  unsigned literals = 0, size = 0;

  __device__ unsigned* table_of(int table) const {
    return table == kLiteralLengths ? memory.literal_lengths : table == kOffsets ? memory.offsets : memory.match_lengths;
  }

  __device__ bool open(ZstdBlock const& block) {
    unsigned logs[3] = {};
    Span section = block.stored_sequences;
    bool is_valid = read_distributions(section, kMatchLengths, memory.distribution) && bits.open(section);
#pragma unroll
    for (int table = 0; table < 3; ++table) {
      section = block.tables[table];
      is_valid = is_valid && read_distributions(section, table, memory.distribution);
      if (!is_valid) continue;
      memory.distribution.build(table_of(table), [&](unsigned code) { return sequence_payload(table, code); });
      logs[table] = memory.distribution.log, origins[table] = table_of(table) - (1 << logs[table]);
    }
    if (!is_valid) return false;
    bits.refill();
#pragma unroll
    for (int table = 0; table < 3; ++table) {
      states[table] = __funnelshift_l(bits.peek(), 1, logs[table]);
      bits.at -= logs[table];
    }
    return bits.at >= bits.start;
  }

  // Decodes a sequence, and returns it packed. It reads at most 85 bits, of which `state_bits` come last.
  __device__ Size next(unsigned& state_bits) {
    unsigned const literal = origins[kLiteralLengths][states[kLiteralLengths]], offset = origins[kOffsets][states[kOffsets]];
    unsigned const match = origins[kMatchLengths][states[kMatchLengths]];
    unsigned const high = bits.peek(), low = bits.peek(1), lowest = bits.peek(2);
    unsigned const sum = literal + offset + match, extra_bits = sum & 255;
    state_bits = sum >> 8 & 255;
    bits.at -= extra_bits + state_bits;
    unsigned rest = __funnelshift_l(extra_bits < 32 ? low : lowest, extra_bits < 32 ? high : low, sum);
    // A funnel shift takes its count from the low five bits.
    states[kLiteralLengths] = __funnelshift_l(rest, literal >> 22, literal >> 8);
    rest = __funnelshift_l(0, rest, literal >> 8);
    states[kMatchLengths] = __funnelshift_l(rest, match >> 22, match >> 8);
    states[kOffsets] = __funnelshift_l(__funnelshift_l(0, rest, match >> 8), offset >> 22, offset >> 8);

    unsigned const code = __funnelshift_l(high, 1, offset), lengths = __funnelshift_l(low, high, offset);
    unsigned const match_length = __funnelshift_l(lengths, match >> 16 & 63, match) + 3;
    unsigned const literal_length = __funnelshift_l(__funnelshift_l(0, lengths, match), literal >> 16 & 63, literal);
    literals += literal_length, size += literal_length + match_length;

    unsigned const choice = code + (literal_length == 0);
    // Without branches, since the lanes choose differently.
    unsigned const older = choice & 1 ? offsets[2] : offsets[1], newest = offsets[0] - choice / 4;
    unsigned const repeated = choice & 2 ? older : newest;
    if (choice > 2) offsets[2] = offsets[1];
    if (choice > 1) offsets[1] = offsets[0];
    offsets[0] = code > 3 ? min(code - 3, kMaxOffset) : repeated;
    return pack_sequence(literals, size, offsets[0]);
  }
};

// All lanes make this call. Those without work have no block.
__device__ inline bool decode_sequences(SequenceMemory& memory, ZstdBlock* block) {
  SequenceDecoder decoder{memory};
  SequenceBits& bits = decoder.bits;
  bool is_valid = !block || decoder.open(*block);
  unsigned const count = block && is_valid ? block->sequence_count : 0, max_size = block ? block->max_size : 0;
  Size* const sequences = count ? block->sequences : nullptr;
  unsigned done = 0, state_bits = 0;
  while (__any_sync(kAllLanes, is_valid && done < count)) {
    if (!is_valid || done == count) continue;
    bits.refill();
    // So few that no sum overflows. Four at once let one's values be worked out while the next is looked up.
    for (unsigned const end = min(count, done + 128); done + 4 <= end && bits.at >= 96 + 3 * 85; done += 4) {
      Size packed[4];
#pragma unroll
      for (Size& sequence : packed) sequence = decoder.next(state_bits);
#pragma unroll
      for (int index = 0; index < 4; ++index) in_global(sequences)[done + 1 + index] = packed[index];
    }
    while (done < count && count - done < 4 && bits.at >= 96) sequences[++done] = decoder.next(state_bits);
    // The states are not updated after the last sequence.
    is_valid = (done < count ? bits.at >= bits.start : bits.at + int(state_bits) == bits.start) && decoder.size <= max_size;
  }
  if (!block || !is_valid) return is_valid;
  unsigned const size = decoder.size + (block->literal_count - decoder.literals);
  if (decoder.literals > block->literal_count || size > max_size) return false;
  sequences[0] = 0, sequences[count + 1] = pack_sequence(block->literal_count, size, 1);
  block->size = size;
  for (int index = 0; index < 3; ++index) block->offsets[index] = decoder.offsets[index];
  return true;
}

// Finds a lane's stream among the block's four, and its part of the literals.
__device__ inline bool find_literal_stream(ZstdBlock const& block, unsigned index, Span& stream, unsigned& first, unsigned& count) {
  stream = block.stored_literals;
  if (block.has_own_tree) stream.skip(tree_size(block.tree));
  if (block.literal_kind == kOneHuffmanStream) {
    count = index == 0 ? block.literal_count : 0;
    return true;
  }
  Byte const* const sizes = stream.bytes;
  if (stream.size < 10) return false;
  stream.skip(6);
  for (unsigned earlier = 0; earlier < index; ++earlier) stream.skip(little_endian(sizes + 2 * earlier, 2));
  unsigned const quarter = (block.literal_count + 3) / 4;
  first = index * quarter, count = index < 3 ? quarter : block.literal_count - first;
  if (index < 3) stream.size = min(stream.size, little_endian(sizes + 2 * index, 2));
  return stream.size > 0;
}

// All lanes make this call, four for each block. Those without work have no block.
__device__ inline bool decode_literals(LiteralMemory& memory, ZstdBlock const* block) {
  unsigned const index = lane() % 4;
  if (block && block->literal_kind == kRepeatedLiteral) {
    Byte const value = block->stored_literals.bytes[0];
    for (unsigned at = index, end = block->literal_count; at < end; at += 4) block->literals[at] = value;
    block = nullptr;
  }
  bool is_valid = !block || index != 0 || memory.builder.build(block->tree, memory.table);
  __syncwarp();
  is_valid = __shfl_sync(kAllLanes, unsigned{is_valid}, lane() - index);
  LiteralBits bits{memory.windows[index]};
  unsigned first = 0, count = 0;
  if (block && is_valid && (index == 0 || block->literal_kind == kFourHuffmanStreams)) {
    Span stream{};
    is_valid = find_literal_stream(*block, index, stream, first, count) && bits.open(stream);
  }
  Byte* to = block && is_valid ? block->literals + first : nullptr;
  auto const entry_of = [&](unsigned next) -> unsigned { return memory.table[next >> (32 - kMaxHuffmanBits)]; };
  while (__any_sync(kAllLanes, is_valid && count > 0)) {
    if (!is_valid || count == 0) continue;
    bits.refill();
    // Single bytes lead up to a whole word, and end the stream.
    for (unsigned left = count < 4 ? count : (16 - misalignment(to)) % 4; left; --left, --count) {
      unsigned const entry = entry_of(bits.peek());
      *to++ = entry >> 8, bits.at -= entry & 255;
    }
    for (unsigned left = min(count / 4, 48u); left && bits.at >= 64; --left, count -= 4, to += 4) {
      unsigned const high = bits.peek(), low = bits.peek(1);
      unsigned const a = entry_of(high), b = entry_of(__funnelshift_l(0, high, a));
      unsigned const rest = __funnelshift_l(low, high, a + b);
      unsigned const c = entry_of(rest), d = entry_of(__funnelshift_l(0, rest, c));
      *reinterpret_cast<unsigned*>(in_global(to)) = __byte_perm(__byte_perm(a, b, 0x51), __byte_perm(c, d, 0x51), 0x5410);
      bits.at -= (a + b + c + d) & 255;
    }
    is_valid = bits.at >= bits.start;
  }
  return is_valid && bits.at == bits.start;
}

// A block of threads is one warp. The sequences go first, since they take longer.
extern "C" __global__ void __launch_bounds__(kLanes) kvikio_decode_zstd_entropy(Step step) {
  __shared__ union {
    SequenceMemory sequences[kBlocksPerWarp];
    LiteralMemory literals[kBlocksPerWarp];
  } memory;
  unsigned const blocks = min(step.stream_count() + step.counters->zstd_blocks, step.max_zstd_blocks);
  unsigned const groups = (blocks + kBlocksPerWarp - 1) / kBlocksPerWarp;
  while (true) {
    __syncwarp();
    unsigned const taken = __shfl_sync(kAllLanes, lane() == 0 ? atomicAdd(&step.counters->next_zstd_group, 1u) : 0, 0);
    if (taken >= 2 * groups) return;
    unsigned const index = taken % groups * kBlocksPerWarp + lane() / 4;
    ZstdBlock* const block = index < blocks ? step.zstd_blocks + index : nullptr;
    bool const is_valid =
        taken < groups ? decode_sequences(memory.sequences[lane() / 4], block && block->sequence_count && lane() % 4 == 0 ? block : nullptr)
                       : decode_literals(memory.literals[lane() / 4], block && block->literals ? block : nullptr);
    if (!is_valid) step.decline(block->chunk);
  }
}
