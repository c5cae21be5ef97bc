// Runs the source of the copy and tile kernels on the CPU, one thread after another, against plain loops.
// The sanitizer ends it at a misaligned access, as a GPU would.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#include "../double/cuda_threads.hpp"

namespace {

using namespace emulated;

struct alignas(16) ulonglong2 {
  Size x, y;
};

#include "../../src/cuda/kernels/gate.cu"
#include "../../src/cuda/kernels/copy.cu"
#include "../../src/cuda/kernels/convert.cu"
#include "../../src/cuda/kernels/tiles.cu"

constexpr int kRounds = 3000;
constexpr size_t kMostTiles = 6, kLargestTile = 8 << 10, kMargin = 64;
constexpr unsigned char kSizeOfType[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};

std::mt19937_64 random_bits;

size_t between(size_t low, size_t high) { return low + random_bits() % (high - low + 1); }

using Bytes = std::vector<unsigned char>;

Bytes noise(size_t size) {
  Bytes bytes(size + sizeof(Size));
  for (size_t at = 0; at < size; at += sizeof(Size)) {
    Size const word = random_bits();
    memcpy(&bytes[at], &word, sizeof word);
  }
  return bytes;
}

// Returns whether the kernel has ended as its gate says. A cancelled one must leave `changed` as it is.
bool launch(Bytes const& changed, std::function<void(Ticket)> const& kernel) {
  Bytes const before = changed;
  Gate gate{0, 1};
  for (Size number : {1, 2}) {
    bool has_started = false;
    thread_block.launch(between(1, 3), kWarp * between(1, 3), [&] { kernel({&gate, number, &has_started, nullptr}); });
    if (!has_started || gate.running || (number == gate.cancelled && changed != before)) return false;
  }
  return true;
}

bool copies() {
  size_t const size = between(0, 1 << between(0, 14)), to = between(0, 31), from = between(0, 31);
  Bytes const source = noise(from + size);
  Bytes target = noise(to + size + kMargin), expected = target;
  memcpy(&expected[to], &source[from], size);
  return launch(target, [&](Ticket ticket) { kvikio_copy(&target[to], &source[from], size, ticket); }) && target == expected;
}

struct Table {
  Conversion how;
  Tile tiles[kMostTiles];
};

// Tiles that may touch each other, with offsets for addresses.
struct Layout {
  size_t staged = kMargin, device = kMargin;

  Tile next(size_t staged_unit, size_t device_unit) {
    auto const gap = [] { return between(0, 1) * between(0, 9); };
    size_t const numbers = between(1, min<size_t>(1 << between(0, 13), kLargestTile / staged_unit));
    size_t const pitch = (numbers + gap()) * staged_unit, stride = (numbers + gap()) * device_unit;
    size_t const rows = between(1, max<size_t>(1, kLargestTile / pitch >> between(0, 8)));
    staged += gap() * staged_unit, device += gap() * device_unit;
    Tile tile{device, static_cast<long long>(stride), staged, 0, 0, 0};
    tile.size = numbers * staged_unit, tile.pitch = pitch, tile.rows = rows;
    if (between(0, 3) == 0) tile.address += (rows - 1) * stride, tile.stride *= -1;
    staged += tile.extent(), device += rows * stride;
    return tile;
  }
};

void move_plainly(Tile const& tile, Size mode, Conversion const& how, Bytes& staged, Bytes& device, bool& overflows) {
  for (int row = 0; row < tile.rows; ++row) {
    auto *const near = &staged[tile.staged + row * tile.pitch], *const far = &device[tile.address + row * tile.stride];
    if (!(mode & kConvertsBit)) {
      mode & kToDeviceBit ? memcpy(far, near, tile.size) : memcpy(near, far, tile.size);
      continue;
    }
    for (int index = 0; index < tile.size / how.from_size; ++index) {
      Size bits = 0;
      memcpy(&bits, near + index * how.from_size, how.from_size);
      bits = convert(how, bits, overflows);
      memcpy(far + index * how.to_size, &bits, how.to_size);
    }
  }
}

bool moves_tiles(Size mode) {
  Table table{};
  Conversion& how = table.how;
  how.from = between(kBool, kFloat64), how.to = between(kBool, kFloat64), how.swaps = between(0, 1);
  how.from_size = kSizeOfType[how.from], how.to_size = kSizeOfType[how.to];
  size_t const count = between(1, kMostTiles), unit = 1 << between(0, 4);
  Layout layout;
  std::generate_n(table.tiles, count, [&] {
    return mode & kConvertsBit ? layout.next(how.from_size, how.to_size) : layout.next(unit, unit);
  });

  Bytes staged = noise(layout.staged + kMargin), device = noise(layout.device + kMargin);
  how.checks = between(0, 1);
  bool overflows = false;
  Bytes expected_staged = staged, expected_device = device;
  std::for_each_n(table.tiles, count, [&](Tile& tile) {
    move_plainly(tile, mode, how, expected_staged, expected_device, overflows);
    tile.staged += Size(staged.data()), tile.address += Size(device.data());
  });
  auto const kernel = [&](Ticket ticket) { kvikio_move_tiles(table.tiles, count, mode, ticket); };
  return launch(mode & kToDeviceBit ? device : staged, kernel) && staged == expected_staged && device == expected_device && how.has_overflowed == (overflows && how.checks);
}

void check(bool is_right, char const* what, int seed) {
  if (is_right) return;
  std::fprintf(stderr, "%s gave wrong bytes with the seed %d\n", what, seed);
  std::exit(1);
}

}  // namespace

int main() {
  for (int seed = 0; seed < kRounds; ++seed) {
    random_bits.seed(seed);
    check(copies(), "a copy", seed);
    check(moves_tiles(kToDeviceBit), "a scatter", seed);
    check(moves_tiles(0), "a gather", seed);
    check(moves_tiles(kToDeviceBit | kConvertsBit), "a conversion", seed);
  }
}
