// Moves tiles: small parts of a bounce buffer, each with its own place on the device. "Staged"
// bytes are those in the bounce buffer.

// The same layout as in tile.rs.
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
  // Whether the whole vector belongs to this tile, and so may be stored at once.
  bool const is_inside = at >= 0 && at + kVector <= tile.extent() && tile.pitch == tile.size;
  int row = max(at, 0) / tile.pitch;
  int column = at - row * tile.pitch;
#pragma unroll
  for (int index = 0; index < kVector / kUnit; ++index, column += kUnit) {
    if (column == tile.pitch) column = 0, ++row;
    if (column < 0 || column >= tile.size || row >= tile.rows) continue;
    Unit* const target = reinterpret_cast<Unit*>(tile.address_of(row, column));
    if (kToDevice) {
      *target = vector.units[index];
    } else if (is_inside) {
      vector.units[index] = *target;
    } else {
      staged[index] = *target;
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

// Returns the device address of the vector at `at`, or null unless it is whole and aligned there.
__device__ uint4* whole_vector(Tile const& tile, int at) {
  int const row = tile.rows == 1 ? 0 : max(at, 0) / tile.pitch;
  int const column = at - row * tile.pitch;
  Size const address = tile.address_of(row, column);
  bool const is_whole = column >= 0 && column + kVector <= tile.size && address % kVector == 0;
  return is_whole ? reinterpret_cast<uint4*>(address) : nullptr;
}

// Moves one tile with one warp. Staged bytes cross the link to the host, so that side moves in
// aligned vectors.
template <bool kToDevice>
__device__ void move_tile(Tile const& tile) {
  constexpr int kInFlight = 4, kStep = kWarp * kVector;
  int const extent = tile.extent();
  int const misalignment = tile.staged % kVector;
  for (int first = threadIdx.x % kWarp * kVector - misalignment; first < extent; first += kInFlight * kStep) {
    uint4 vectors[kInFlight] = {};
#pragma unroll
    for (int step = 0, at = first; step < kInFlight; ++step, at += kStep) {
      if (at >= extent) break;
      if (kToDevice) {
        vectors[step] = __ldcv(reinterpret_cast<uint4 const*>(tile.staged + at));
      } else if (uint4 const* target = whole_vector(tile, at)) {
        vectors[step] = *target;
      }
    }
#pragma unroll
    for (int step = 0, at = first; step < kInFlight; ++step, at += kStep) {
      if (at >= extent) break;
      if (uint4* target = whole_vector(tile, at)) {
        *(kToDevice ? target : reinterpret_cast<uint4*>(tile.staged + at)) = vectors[step];
      } else {
        move_in_widest_units<kToDevice>(tile, at, vectors[step]);
      }
    }
  }
}

// Moves one tile to the device, and converts its numbers, which are aligned in the bounce buffer.
// Returns whether one of this thread's numbers did not fit.
__device__ __noinline__ bool convert_tile(Tile tile, Conversion const& how) {
  bool overflows = false;
  constexpr int kStep = kWarp * kVector;
  int const extent = tile.extent(), size = how.from_size;
  auto const fetch = [&](int at) {
    return at < extent ? __ldcv(reinterpret_cast<ulonglong2 const*>(tile.staged + at)) : ulonglong2{};
  };
  int at = threadIdx.x % kWarp * kVector - tile.staged % kVector;
  for (ulonglong2 vector = fetch(at), next; at < extent; at += kStep, vector = next) {
    next = fetch(at + kStep);
    int row = max(at, 0) / tile.pitch;
    int column = at - row * tile.pitch;
    for (int index = 0; index < kVector; index += size, column += size) {
      if (column == tile.pitch) column = 0, ++row;
      if (column < 0 || column + size > tile.size || row >= tile.rows) continue;
      Size const word = index < 8 ? vector.x : vector.y;
      Size const bits = convert(how, word >> index % 8 * 8 & ~Size{0} >> (64 - 8 * size), overflows);
      Size const target = tile.address_of(row, (column >> (__ffs(size) - 1)) * how.to_size);
      store_number(target, bits, how.to_size);
    }
  }
  return overflows;
}

template <typename T>
__device__ T load_uncached(void const* from) {
  union {
    uint4 vectors[sizeof(T) / kVector];
    T whole;
  } loaded;
#pragma unroll
  for (int index = 0; index < int{sizeof(T) / kVector}; ++index) {
    loaded.vectors[index] = __ldcv(static_cast<uint4 const*>(from) + index);
  }
  return loaded.whole;
}

// The bits of a table's mode, as in tile.rs. A table that converts lies just after its Conversion.
constexpr Size kToDeviceBit = 1, kConvertsBit = 4;

// Moves a table's tiles. `thread` is this thread's index among the `threads` that share the table.
// Every thread of a block must make the call.
__device__ void move_tiles(Tile const* table, unsigned count, Size mode, unsigned thread,
                           unsigned threads) {
  // Uncached loads of one address cross the link one after another, so a block makes only one.
  __shared__ Conversion how;
  if (mode & kConvertsBit) {
    if (threadIdx.x < sizeof how / kVector) {
      auto const* conversion = reinterpret_cast<uint4 const*>(table) - sizeof how / kVector;
      reinterpret_cast<uint4*>(&how)[threadIdx.x] = __ldcv(conversion + threadIdx.x);
    }
    __syncthreads();
  }
  for (unsigned index = thread / kWarp; index < count; index += threads / kWarp) {
    Tile const tile = load_uncached<Tile>(table + index);
    if (mode & kConvertsBit) {
      if (convert_tile(tile, how) && how.checks) {
        // The host finds the number, which is still in the bounce buffer.
        const_cast<Conversion volatile*>(reinterpret_cast<Conversion const*>(table))[-1].has_overflowed = true;
        __threadfence_system();
      }
    } else {
      mode & kToDeviceBit ? move_tile<true>(tile) : move_tile<false>(tile);
    }
  }
}

extern "C" __global__ void kvikio_move_tiles(Tile const* table, Size count, Size mode, Ticket ticket) {
  unless_cancelled(ticket, [&] {
    move_tiles(table, count, mode, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
    // After a cancellation, the host uses the buffer as soon as the gate says so.
    if (!(mode & kToDeviceBit)) __threadfence_system();
  });
}
