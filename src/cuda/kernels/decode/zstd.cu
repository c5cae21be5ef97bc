// Writes the output of Zstandard frames from their decoded blocks. A block of threads takes a frame.

// The offsets that a block's first sequences can repeat.
struct RecentOffsets {
  unsigned first = 1, second = 4, third = 8;

  // Returns the real value of a packed sequence's offset. One that has been counted down to nothing is 0.
  __device__ unsigned resolve(unsigned offset) const {
    if (offset <= kMaxOffset) return offset;
    unsigned const which = (offset - kMaxOffset) / kEarlierOffsetStep, less = ~offset % kEarlierOffsetStep;
    unsigned const earlier = which == 1 ? first : which == 2 ? second : third;
    return earlier - min(earlier, less);
  }
};

__device__ inline bool write_sequences(Cells& cells, ZstdBlock const& block, RecentOffsets recent, Byte* output, unsigned start) {
  constexpr unsigned kInFlight = 5;
  Size const* const sequences = in_global(block.sequences);
  unsigned const last = block.sequence_count + 1, threads = blockDim.x;
  unsigned const in_flight = threads == kThreads ? kInFlight : 2;
  unsigned next = 1 + threadIdx.x;
  auto const mark = [&](OutputTile const& tile) {
    bool is_valid = true, is_done = next > last;
    while (__any_sync(kAllLanes, !is_done)) {
      Size before[kInFlight] = {}, after[kInFlight] = {};
#pragma unroll
      for (unsigned index = 0; index < kInFlight; ++index) {
        if (index == in_flight) break;
        Size const* const sequence = sequences + min(next + index * threads, last);
        before[index] = sequence[-1], after[index] = sequence[0];
      }
#pragma unroll
      for (unsigned index = 0; index < kInFlight; ++index) {
        if (index == in_flight) break;
        if (is_done) continue;
        unsigned const first_literal = low_bits(unsigned(before[index]), kCountBits);
        unsigned const from = start + low_bits(unsigned(before[index] >> kCountBits), kCountBits);
        unsigned const match_start = from + low_bits(unsigned(after[index]), kCountBits) - first_literal;
        unsigned const to = start + low_bits(unsigned(after[index] >> kCountBits), kCountBits);
        tile.mark_literals(from, match_start, first_literal);
        is_valid &= tile.mark_match(match_start, to, recent.resolve(unsigned(after[index] >> 2 * kCountBits)));
        if (to <= tile.end) next += threads;
        is_done = to > tile.end || next > last;
      }
    }
    return is_valid;
  };
  Byte const* const literals = block.literals ? block.literals : block.stored_literals.bytes;
  return write_output(cells, output, start, start + block.size, literals, mark, threads);
}

__device__ inline bool decode_zstd(Cells& cells, ZstdBlock const* blocks, unsigned index, CompressedStream const& stream) {
  RecentOffsets recent;
  unsigned written = 0;
  cells.clear();
  for (; index != kNoBlock; index = blocks[index].next) {
    ZstdBlock const& block = blocks[index];
    if (block.size > stream.to_size - written) return false;
    if (block.sequence_count) {
      if (!write_sequences(cells, block, recent, stream.to, written)) return false;
      recent = {recent.resolve(block.offsets[0]), recent.resolve(block.offsets[1]), recent.resolve(block.offsets[2])};
    } else if (block.literal_kind == kRepeatedLiteral) {
      fill_bytes(stream.to + written, block.stored_literals.bytes[0], block.size);
    } else {
      copy_bytes(stream.to + written, block.literals ? block.literals : block.stored_literals.bytes, block.size);
    }
    written += block.size;
  }
  if (written != stream.to_size) return false;
  bool const has_checksum = stream.from[4] & 4;
  return !has_checksum ||
         xxh64_of(stream.to, written, reinterpret_cast<Size*>(cells.cells)) == little_endian(stream.from + stream.from_size - 4, 4);
}

// A block has kThreads or kWideThreads threads. The bounds leave each of them 64 registers.
extern "C" __global__ void __launch_bounds__(1024, 1) kvikio_decode_zstd(Step step) {
  __shared__ Cells cells;
  decode_streams(step, [&](CompressedStream const& stream, unsigned index) {
    return decode_zstd(cells, step.zstd_blocks, index, stream);
  });
}
