// Moves tiles: the small parts of a bounce buffer that each have their own place on the device.

// As in tile.rs.
struct alignas(16) Tile {
  Size address;
  long long stride;
  Size staged;
  unsigned short size, pitch, rows;

  __device__ int extent() const { return (rows - 1) * pitch + size; }
  __device__ Size address_of(int row, int column) const { return address + row * stride + column; }
};

constexpr int kWarp = 32;
constexpr int kVector = sizeof(uint4);

// Moves the vector that starts `at` bytes into the tile's staged bytes, one unit at a time.
template <bool kToDevice, typename Unit>
__device__ void move_units(Tile const& tile, int at, uint4 loaded) {
  constexpr int kUnit = sizeof(Unit);
  union {
    uint4 whole;
    Unit units[kVector / kUnit];
  } vector{loaded};
  Unit* const staged = reinterpret_cast<Unit*>(tile.staged + at);
  // Otherwise some of the vector is another tile's.
  bool const is_inside = at >= 0 && at + kVector <= tile.extent() && tile.pitch == tile.size;
  int row = max(at, 0) / tile.pitch;
  int column = at - row * tile.pitch;
#pragma unroll
  for (int index = 0; index < kVector / kUnit; ++index, column += kUnit) {
    if (column == tile.pitch) column = 0, ++row;
    if (column < 0 || column >= tile.size || row >= tile.rows) continue;
    Unit* const place = reinterpret_cast<Unit*>(tile.address_of(row, column));
    if (kToDevice) {
      *place = vector.units[index];
    } else if (is_inside) {
      vector.units[index] = *place;
    } else {
      staged[index] = *place;
    }
  }
  if (!kToDevice && is_inside) *reinterpret_cast<uint4*>(staged) = vector.whole;
}

template <bool kToDevice>
__device__ __noinline__ void move_in_widest_units(Tile tile, int at, uint4 loaded) {
  Size const bits = tile.address | tile.stride | tile.staged | tile.size | tile.pitch;
  if (bits % 8 == 0) return move_units<kToDevice, unsigned long long>(tile, at, loaded);
  if (bits % 4 == 0) return move_units<kToDevice, unsigned>(tile, at, loaded);
  move_units<kToDevice, unsigned char>(tile, at, loaded);
}

// Where the vector at `at` is on the device, if it is whole and aligned there.
__device__ uint4* whole_vector(Tile const& tile, int at) {
  int const row = tile.rows == 1 ? 0 : max(at, 0) / tile.pitch;
  int const column = at - row * tile.pitch;
  Size const address = tile.address_of(row, column);
  bool const is_whole = column >= 0 && column + kVector <= tile.size && address % kVector == 0;
  return is_whole ? reinterpret_cast<uint4*>(address) : nullptr;
}

// One warp's work. Staged bytes cross the link, so it is they that move in aligned vectors.
template <bool kToDevice>
__device__ void move_tile(Tile const& tile) {
  constexpr int kInFlight = 4, kStep = kWarp * kVector;
  int const extent = tile.extent();
  int const lead = tile.staged % kVector;
  for (int first = threadIdx.x % kWarp * kVector - lead; first < extent; first += kInFlight * kStep) {
    uint4 vectors[kInFlight] = {};
#pragma unroll
    for (int turn = 0, at = first; turn < kInFlight; ++turn, at += kStep) {
      if (at >= extent) break;
      if (kToDevice) {
        vectors[turn] = __ldcv(reinterpret_cast<uint4 const*>(tile.staged + at));
      } else if (uint4 const* place = whole_vector(tile, at)) {
        vectors[turn] = *place;
      }
    }
#pragma unroll
    for (int turn = 0, at = first; turn < kInFlight; ++turn, at += kStep) {
      if (at >= extent) break;
      if (uint4* place = whole_vector(tile, at)) {
        *(kToDevice ? place : reinterpret_cast<uint4*>(tile.staged + at)) = vectors[turn];
      } else {
        move_in_widest_units<kToDevice>(tile, at, vectors[turn]);
      }
    }
  }
}

__device__ Tile load_tile(Tile const* table, unsigned index) {
  union {
    uint4 halves[2];
    Tile tile;
  } loaded;
  auto const* halves = reinterpret_cast<uint4 const*>(table + index);
  loaded.halves[0] = __ldcv(halves);
  loaded.halves[1] = __ldcv(halves + 1);
  return loaded.tile;
}

// `thread` counts among the `threads` that share the table.
__device__ void move_tiles(Tile const* table, unsigned count, bool to_device, unsigned thread,
                           unsigned threads) {
  for (unsigned index = thread / kWarp; index < count; index += threads / kWarp) {
    Tile const tile = load_tile(table, index);
    to_device ? move_tile<true>(tile) : move_tile<false>(tile);
  }
}

extern "C" __global__ void kvikio_move_tiles(Tile const* table, Size count, Size to_device) {
  move_tiles(table, count, to_device, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}
