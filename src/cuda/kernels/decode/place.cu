// Copies the selected elements of decoded chunks to the application's memory, and converts them.
// The layouts are those in tables.rs.

constexpr unsigned kPieceRank = 4, kUnitsPerItem = 1024;

// A strided box of units, the fastest dimension first. A unit is one number if they are converted.
struct Piece {
  Size address;
  long long to_strides[kPieceRank];
  unsigned counts[kPieceRank], from_strides[kPieceRank];
  unsigned chunk, offset, unit, units;
  // An item is a warp's share of a piece. They are numbered through all pieces.
  unsigned first_item, unused;
};

// Pinned memory.
struct Report {
  Size scratch_wanted;
  // A flag for each chunk follows, which is set if the chunk is declined.
};

struct Placing {
  Piece const* pieces;
  // Null if the numbers stay as they are.
  Conversion const* conversion;
  Report volatile* report;
  unsigned piece_count, item_count;
  Ticket ticket;
};

static_assert(sizeof(Piece) == 96 && sizeof(Report) == 8 && sizeof(Placing) == 64);

// A decoded chunk. Its bytes may still be shuffled, which saves the memory for a second copy.
struct DecodedChunk {
  Byte const* bytes;
  // The logarithm of the number of planes, which is 0 without a shuffle, and the size of each.
  unsigned shift, plane_size;

  template <typename Unit>
  __device__ Unit load(unsigned offset) const {
    if (shift == 0) return *reinterpret_cast<Unit const*>(in_global(bytes) + offset);
    unsigned words[4] = {};
#pragma unroll
    for (unsigned byte = 0, at = offset; byte < sizeof(Unit); ++byte, ++at) {
      words[byte / 4] |= unsigned{in_global(bytes)[low_bits(at, shift) * plane_size + (at >> shift)]} << byte % 4 * 8;
    }
    if constexpr (sizeof(Unit) == 16) return {words[0], words[1], words[2], words[3]};
    else return Unit(Size{words[1]} << 32 | words[0]);
  }
};

// Calls `store` with each address of a warp's item, and the unit that belongs there.
template <typename Unit, typename Store>
__device__ void place_item(Piece const& piece, DecodedChunk from, unsigned first, Store store) {
  constexpr unsigned kInFlight = 4;
  unsigned const end = min(piece.units, first + kUnitsPerItem);
  for (unsigned next = first + lane(); next < end; next += kInFlight * kLanes) {
    Unit units[kInFlight];
    Size addresses[kInFlight];
#pragma unroll
    for (unsigned index = 0; index < kInFlight; ++index) {
      unsigned rest = min(next + index * kLanes, end - 1), offset = piece.offset;
      addresses[index] = piece.address;
#pragma unroll
      for (unsigned dimension = 0; dimension < kPieceRank; ++dimension) {
        unsigned const outer = dimension + 1 < kPieceRank && rest >= piece.counts[dimension] ? rest / piece.counts[dimension] : 0;
        unsigned const position = rest - outer * piece.counts[dimension];
        offset += position * piece.from_strides[dimension], addresses[index] += position * piece.to_strides[dimension];
        rest = outer;
      }
      units[index] = from.load<Unit>(offset);
    }
#pragma unroll
    for (unsigned index = 0; index < kInFlight; ++index) {
      if (next + index * kLanes < end) store(addresses[index], units[index]);
    }
  }
}

// Returns whether the number did not fit.
__device__ __noinline__ bool store_converted(Conversion const& how, Size address, Size bits) {
  bool overflows = false;
  store_number(address, convert(how, bits, overflows), how.to_size);
  return overflows && how.checks;
}

// Returns whether one of this thread's numbers did not fit.
template <typename Unit>
__device__ bool place_units(Piece const& piece, Conversion const* how, DecodedChunk from, unsigned first) {
  bool overflows = false;
  place_item<Unit>(piece, from, first, [&](Size address, Unit unit) {
    if constexpr (sizeof unit <= sizeof(Size)) {
      if (how) return void(overflows |= store_converted(*how, address, unit));
    }
    *reinterpret_cast<Unit*>(address) = unit;
  });
  return overflows;
}

__device__ inline void place_items(Step const& step, Placing const& placing) {
  for (unsigned item = blockIdx.x * kWarps + warp(); item < placing.item_count; item += gridDim.x * kWarps) {
    unsigned low = 0;
    for (unsigned high = placing.piece_count; high - low > 1;) {
      unsigned const middle = (low + high) / 2;
      if (placing.pieces[middle].first_item <= item) low = middle; else high = middle;
    }
    Piece const piece = placing.pieces[low];
    unsigned const first = (item - piece.first_item) * kUnitsPerItem;
    unsigned const shift = step.shuffle.kind == kBytes ? __ffs(step.shuffle.element) - 1 : 0;
    DecodedChunk const from{step.input(piece.chunk), shift, step.input_size(piece.chunk) >> shift};
    Conversion const* const how = placing.conversion;
    bool const is_declined = step.is_declined(piece.chunk) ? true
                             : piece.unit == 16            ? place_units<uint4>(piece, how, from, first)
                             : piece.unit == 8             ? place_units<Size>(piece, how, from, first)
                             : piece.unit == 4             ? place_units<unsigned>(piece, how, from, first)
                             : piece.unit == 2             ? place_units<unsigned short>(piece, how, from, first)
                                                           : place_units<Byte>(piece, how, from, first);
    if (is_declined) reinterpret_cast<Byte volatile*>(placing.report + 1)[piece.chunk] = true;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 2) kvikio_place(Step step, Placing placing) {
  if (blockIdx.x == 0 && threadIdx.x == 0) placing.report->scratch_wanted = step.counters->scratch;
  unless_cancelled(placing.ticket, [&] { place_items(step, placing); });
}
