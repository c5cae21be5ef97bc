// LZ4's block format. A block of threads decodes a stream, in rounds of some kilobytes of input.
//
// Where a sequence starts is known only once the one before has been parsed. So each thread works out,
// for every byte of its row of the input, where the parse would leave the row if a sequence started
// there. One thread then hops from row to row, and each hop's sequences go to a thread.

// An odd number of words, which spreads the rows over the banks of shared memory.
constexpr unsigned kLz4Row = 36, kLz4Round = kLz4Row * kThreads;

struct Lz4Memory {
  union {
    Cells tile;
    // A sequence that needs the whole parser is its own exit.
    unsigned short exits[kLz4Round];
  };
  // A round, and the rest of any sequence whose lengths have one extra byte each.
  StagedInput<kLz4Round + 288> input;
  unsigned hops[kThreads + 1], hop_count;
};

struct Lz4Sequence {
  unsigned first_literal, literals, match, distance;
  // Where the next sequence starts, or kInvalid.
  unsigned next;
  static constexpr unsigned kInvalid = ~0u;
};

struct Lz4Parser {
  CompressedStream const& stream;
  // The input from `first` on is also at `staged`, for `staged_size` bytes.
  Byte const* staged;
  unsigned first, staged_size;

  __device__ unsigned byte(unsigned at) const { return at - first < staged_size ? staged[at - first] : stream.from[at]; }

  // Adds a length's extra bytes. Returns false if they pass the end of the input or of the output.
  __device__ bool extend(unsigned& length, unsigned& at) const {
    while (at < stream.from_size && length <= stream.to_size) {
      unsigned const more = byte(at++);
      length += more;
      if (more != 255) return length <= stream.to_size;
      for (; stream.from_size - at > 16 && length <= stream.to_size; at += 16, length += 16 * 255) {
        uint4 const vector = load_unaligned(stream.from + at);
        if (~(vector.x & vector.y & vector.z & vector.w)) break;
      }
    }
    return false;
  }

  // `at` lies in the input. Only the last sequence has no match.
  __device__ Lz4Sequence parse(unsigned at) const {
    unsigned const token = byte(at++);
    Lz4Sequence sequence{0, token >> 4, 0, 0, Lz4Sequence::kInvalid};
    if (sequence.literals == 15 && !extend(sequence.literals, at)) return sequence;
    sequence.first_literal = at;
    at += sequence.literals;
    if (at != stream.from_size) {
      if (at + 2 >= stream.from_size) return sequence;
      sequence.distance = byte(at) | byte(at + 1) << 8;
      sequence.match = token % 16 + 4;
      at += 2;
      if ((token % 16 == 15 && !extend(sequence.match, at)) || at == stream.from_size) return sequence;
    }
    sequence.next = at;
    return sequence;
  }

  // The format keeps matches away from the end.
  __device__ bool fits(Lz4Sequence const& sequence, unsigned start) const {
    unsigned const match_start = start + sequence.literals;
    return sequence.match == 0 || (match_start + 12 <= stream.to_size && match_start + sequence.match + 5 <= stream.to_size);
  }
};

__device__ inline void find_lz4_exits(Lz4Memory& memory, Byte const* staged, unsigned size) {
  unsigned const first = threadIdx.x * kLz4Row;
  if (first >= size) return;
  unsigned nexts[kLz4Row];
#pragma unroll
  for (unsigned index = 0; index < kLz4Row; ++index) {
    unsigned const at = first + index, token = staged[at];
    unsigned const more_literals = token >= 240 ? staged[at + 1] + 1 : 0;
    unsigned const match_at = at + 3 + token / 16 + more_literals;
    unsigned const more_match = token % 16 == 15 ? staged[match_at] + 1 : 0;
    unsigned const next = match_at + (more_match != 0);
    nexts[index] = (more_literals | more_match) >= 256 || next >= size ? at : next;
  }
#pragma unroll
  for (unsigned index = kLz4Row; index-- > 0;) {
    unsigned const at = first + index, next = nexts[index];
    memory.exits[at] = next > at && next < first + kLz4Row ? memory.exits[next] : next;
  }
}

// Lists the start of each hop, and the end of the last. There is none if a sequence is invalid.
__device__ inline void find_lz4_hops(Lz4Memory& memory, Lz4Parser const& parser) {
  unsigned const size = min(parser.stream.from_size - parser.first, kLz4Round);
  unsigned at = 0, count = 0;
  while (at < size && count < kThreads) {
    memory.hops[count++] = at;
    unsigned next = memory.exits[at];
    if (next == at) {
      next = parser.parse(parser.first + at).next;
      if (next == Lz4Sequence::kInvalid) {
        count = 0;
        break;
      }
      next -= parser.first;
    }
    at = next;
  }
  memory.hops[count] = at;
  memory.hop_count = count;
}

// Decodes a round, and moves both positions past it.
__device__ inline bool decode_lz4_round(Lz4Memory& memory, CompressedStream const& stream, unsigned& read, unsigned& written) {
  unsigned const rest = stream.from_size - read;
  Byte const* const staged = memory.input.bytes() + memory.input.load(stream.from + read, rest);
  Lz4Parser const parser{stream, staged, read, kLz4Round + 288};
  find_lz4_exits(memory, staged, rest);
  __syncthreads();
  if (threadIdx.x == 0) find_lz4_hops(memory, parser);
  memory.tile.clear();
  unsigned const count = memory.hop_count;
  if (count == 0) return false;

  unsigned next = read + memory.hops[min(threadIdx.x, count)], size = 0;
  unsigned const end = read + memory.hops[min(threadIdx.x + 1, count)];
  for (unsigned at = next; at < end;) {
    Lz4Sequence const sequence = parser.parse(at);
    size += sequence.literals + sequence.match, at = sequence.next;
  }
  // Lengths add at most 255 for each byte of a round, apart from the last sequence's. No sum overflows.
  Sums const sums = sum_over_threads(size);
  if (sums.total > stream.to_size - written) return false;

  unsigned start = written + sums.before;
  unsigned const own_end = start + size;
  Lz4Sequence sequence{};
  auto const mark = [&](OutputTile const& tile) {
    bool is_valid = true;
    unsigned const last = min(own_end, tile.end);
    for (bool has_more = start < last; __any_sync(kAllLanes, has_more);) {
      if (!has_more) continue;
      // A sequence that spans tiles is parsed once.
      if (start >= tile.start) sequence = parser.parse(next), next = sequence.next;
      unsigned const match_start = start + sequence.literals, match_end = match_start + sequence.match;
      tile.mark_literals(start, match_start, sequence.first_literal);
      is_valid &= (tile.mark_match(match_start, match_end, sequence.distance) || sequence.match == 0) &
                  parser.fits(sequence, start);
      if (match_end <= tile.end) start = match_end;
      has_more = match_end < last;
    }
    return is_valid;
  };
  bool const is_valid = write_output(memory.tile, stream.to, written, written + sums.total, stream.from, mark);
  read += memory.hops[count], written += sums.total;
  return is_valid;
}

// Writes a match without tiles, which pays for a long one.
__device__ inline void copy_match(Byte* to, unsigned distance, unsigned size) {
  if (distance == 1) return fill_bytes(to, to[-1], size);
  // Each copy doubles the bytes that repeat.
  for (unsigned done = 0, length; done < size; done += length) {
    length = min(distance + done, size - done);
    copy_bytes(to + done, to - distance, length);
  }
}

__device__ inline bool decode_lz4(Lz4Memory& memory, CompressedStream const& stream) {
  constexpr unsigned kLong = 1024;
  Lz4Parser const parser{stream, nullptr, 0, 0};
  unsigned read = 0, written = 0;
  while (read < stream.from_size) {
    Lz4Sequence const first = parser.parse(read);
    if (first.next == Lz4Sequence::kInvalid) return false;
    if (first.match != 0 && first.literals + first.match < kLong) {
      if (!decode_lz4_round(memory, stream, read, written)) return false;
      continue;
    }
    if (first.literals > stream.to_size - written || !parser.fits(first, written)) return false;
    copy_bytes(stream.to + written, stream.from + first.first_literal, first.literals);
    written += first.literals;
    if (first.match != 0 && first.distance - 1 >= written) return false;
    copy_match(stream.to + written, first.distance, first.match);
    read = first.next, written += first.match;
  }
  return written == stream.to_size;
}

extern "C" __global__ void __launch_bounds__(kThreads, 4) kvikio_decode_lz4(Step step) {
  __shared__ Lz4Memory memory;
  decode_streams(step, [&](CompressedStream const& stream, unsigned) { return decode_lz4(memory, stream); });
}
