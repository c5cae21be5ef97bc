// Writes the output of LZ4, deflate and Zstandard, which all consist of literals and matches.
//
// The output is made one tile at a time, with a cell in shared memory for each byte:
// 1. The codec puts a marker in the first cell of each literal run and of each match.
// 2. Each cell takes the nearest marker before it. That gives its byte, unless the byte is a copy of
//    another in the tile. It then gives the number of that cell.
// 3. Each cell follows such numbers, and shortens the path for the others as it goes.
// So a match never waits for an earlier one, and the time hardly depends on the data.

// A warp takes a group of cells at once, and each group starts with a marker.
constexpr unsigned kRows = 8, kGroup = kRows * kLanes, kTile = 3 * kWarps * kGroup;
// A block of this size has a warp for each group. It is sooner done, but fewer such blocks run at once.
constexpr unsigned kWideThreads = kTile / kRows;

// A marker has some of these bits. Its others are a position, which is relative unless it is fixed.
constexpr unsigned kFixed = 1u << 29, kFromLiterals = 1u << 30, kFromOutput = 1u << 31, kPosition = kFixed - 1;
// A cell that has its byte. No result of steps 2 and 3 looks like a marker.
constexpr unsigned kKnown = 1u << 16;

__device__ inline unsigned byte_marker(unsigned byte) { return kFixed | kKnown | byte; }

// All bytes of a run lead straight to the one before it.
__device__ inline unsigned match_marker(unsigned start, unsigned distance) {
  return kFromOutput | (distance == 1 ? kFixed | ((start - 1) & kPosition) : -distance & kPosition);
}

struct alignas(16) Cells {
  unsigned cells[kTile];

  // Must precede the first tile, and follow any other use of the memory.
  __device__ void clear() {
    __syncthreads();
    for (unsigned at = threadIdx.x; at < kTile / 4; at += blockDim.x) reinterpret_cast<uint4*>(cells)[at] = {};
    __syncthreads();
  }
};

// The output from `start` to `end`. Markers may be given for ranges that lie partly outside.
struct OutputTile {
  unsigned* cells;
  unsigned start, end;

  __device__ void mark(unsigned from, unsigned to, unsigned marker) const {
    int const first = max(from, start) - start, last = min(to, end) - start;
    if (first < last) cells[first] = marker;
#pragma unroll 1
    for (int at = (first | (kGroup - 1)) + 1; at < last; at += kGroup) cells[at] = marker;
  }

  __device__ void mark_literals(unsigned from, unsigned to, unsigned first_literal) const {
    mark(from, to, kFromLiterals | ((first_literal - from) & kPosition));
  }

  // Returns false if the match would start before the output does.
  __device__ bool mark_match(unsigned from, unsigned to, unsigned distance) const {
    mark(from, to, match_marker(from, distance));
    return distance - 1 < from;
  }
};

__device__ inline void fetch_group(OutputTile const& tile, unsigned first, Byte const* output, Byte const* literals) {
  unsigned const up_to_lane = ~0u >> (kLanes - 1 - lane());
  unsigned* const cells = tile.cells + first + lane();
  unsigned markers[kRows], values[kRows], last = 0;
#pragma unroll
  for (unsigned row = 0; row < kRows; ++row) markers[row] = cells[row * kLanes];
#pragma unroll
  for (unsigned& marker : markers) {
    unsigned const marked = __ballot_sync(kAllLanes, marker >= kFixed) & up_to_lane;
    unsigned const nearest = __shfl_sync(kAllLanes, marker, 31 - __clz(marked));
    marker = marked ? nearest : last;
    last = __shfl_sync(kAllLanes, marker, kLanes - 1);
  }
  // No load's result is used before all loads have started.
  unsigned loaded[kRows] = {};
#pragma unroll
  for (unsigned row = 0; row < kRows; ++row) {
    unsigned const marker = markers[row], at = tile.start + first + row * kLanes + lane();
    unsigned const source = (marker + (marker & kFixed ? 0 : at)) & kPosition;
    bool const is_match = marker >= kFromOutput, is_inside = is_match && source >= tile.start;
    values[row] = is_inside ? source - tile.start : marker < kFromLiterals ? source : kKnown;
    if (marker >= kFromLiterals && !is_inside) loaded[row] = in_global(is_match ? output : literals)[source];
  }
#pragma unroll
  for (unsigned row = 0; row < kRows; ++row) cells[row * kLanes] = values[row] | loaded[row];
}

// Threads read cells while others write them. Whichever value a thread sees leads to the same byte.
__device__ inline void resolve_cells(OutputTile const& tile, Byte* output, unsigned threads) {
  constexpr unsigned kInFlight = 4;
  unsigned volatile* const cells = tile.cells;
  unsigned const size = tile.end - tile.start;
  for (unsigned first = threadIdx.x; first < size; first += kInFlight * threads) {
    unsigned values[kInFlight], known = kKnown;
#pragma unroll
    for (unsigned index = 0, at = first; index < kInFlight; ++index, at += threads) {
      known &= values[index] = at < size ? cells[at] : kKnown;
    }
    while (!known) {
      known = kKnown;
#pragma unroll
      for (unsigned& value : values) {
        if (value < kKnown) value = cells[value];
      }
#pragma unroll
      for (unsigned index = 0; index < kInFlight; ++index) {
        cells[first + index * threads] = values[index];
        known &= values[index];
      }
    }
    Byte* const bytes = in_global(output) + tile.start + first;
#pragma unroll
    for (unsigned index = 0; index < kInFlight; ++index) {
      if (first + index * threads < size) bytes[index * threads] = values[index];
    }
  }
}

// Writes the output from `start` to `end`. Each thread's `mark` is called for each tile in turn, and
// together they must cover the tile. Returns false if any of the calls has. The block has `threads`
// threads, which is kThreads or kWideThreads.
//
// A loop in `mark` must vote on its condition. Otherwise lanes that take different branches may never
// rejoin, and the loop takes many times as long.
template <typename Mark>
__device__ bool write_output(Cells& cells, Byte* output, unsigned start, unsigned end, Byte const* literals, Mark mark,
                             unsigned threads = kThreads) {
  for (; start < end; start += kTile) {
    OutputTile const tile{cells.cells, start, min(end, start + kTile)};
    // The rest of the last group must not load anything.
    if (threadIdx.x == 0 && (tile.end - start) % kGroup) cells.cells[tile.end - start] = byte_marker(0);
    if (__syncthreads_or(!mark(tile))) return false;
    for (unsigned first = warp() * kGroup; first < tile.end - start; first += threads * kRows) {
      fetch_group(tile, first, output, literals);
    }
    __syncthreads();
    resolve_cells(tile, output, threads);
    __syncthreads();
  }
  return true;
}
