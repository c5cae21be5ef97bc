// The rows for batches, stream order and strided transfers.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include "report.hpp"

namespace {

// Returns ranges like a model file's tensors: of any size, back to back, and each in an allocation of its own.
std::vector<Range> tensors() {
  std::mt19937_64 random(1);
  std::vector<size_t> sizes;
  while (sizes.size() < 60) sizes.push_back(std::exp2(std::uniform_real_distribution<>(12, 23)(random)));
  while (sizes.size() < 200) sizes.push_back(std::uniform_int_distribution<size_t>(8 * MiB, 32 * MiB)(random));
  std::shuffle(sizes.begin(), sizes.end(), random);
  std::vector<Range> ranges;
  size_t start = 0, offset = 12345;
  for (size_t size : sizes) {
    ranges.push_back({start, size, offset});
    start += (size + 255) / 256 * 256;
    offset += size;
  }
  return ranges;
}

// Moves each range to any byte offset in its block, and to another range's place, as in a Parquet reader.
std::vector<Range> anywhere(std::vector<Range> ranges) {
  std::mt19937_64 random(1);
  for (size_t index = 0; index < ranges.size(); ++index) {
    Range& range = ranges[index];
    range.offset = std::min(range.offset + random() % range.size, 4 * GiB - range.size);
    std::swap(range.start, ranges[random() % (index + 1)].start);
  }
  return ranges;
}

Row batch_row(Workbench& bench, std::string work, std::vector<Range> const& ranges, std::vector<Library> tunings) {
  size_t bytes = 0;
  for (auto const& range : ranges) bytes += range.size;
  auto read = [&bench, ranges](Library const& library) { return bench.cached_batch(library, ranges); };
  return {work, bytes, read, tunings, 5};
}

}  // namespace

std::vector<Range> scattered(size_t count, size_t size) {
  std::vector<uint32_t> blocks(4 * GiB / size);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), std::mt19937_64(count));
  std::vector<Range> ranges;
  for (size_t index = 0; index < count; ++index) ranges.push_back({index * size, size, blocks[index] * size});
  return ranges;
}

void batch_rows(Workbench& bench) {
  std::vector<Library> tunings{peer_on_calling_thread()};
  for (unsigned threads : {2, 4, 8, 16}) tunings.push_back(peer_without_threshold(threads));
  run(bench, batch_row(bench, "65,536 scattered 4 KiB reads", scattered(65536, 4 * KiB), tunings));
  run(bench, batch_row(bench, "16,384 scattered 64 KiB reads", scattered(16384, 64 * KiB), tunings));
  run(bench, batch_row(bench, "The 4 KiB reads, at any offset", anywhere(scattered(65536, 4 * KiB)), tunings));
  run(bench, batch_row(bench, "The 64 KiB reads, at any offset", anywhere(scattered(16384, 64 * KiB)), tunings));
  run_beside_link(bench, batch_row(bench, "200 unaligned tensors", tensors(), grid({12, 16, 24}, {2 * MiB, 4 * MiB, 8 * MiB})));
}

void stream_rows(Workbench& bench) {
  std::vector<double> blocked[2], reading[2], link;
  Library const libraries[] = {ours(), peer_as_shipped()};
  for (size_t round = 0; round < 5; ++round) {
    link.push_back(bench.pinned_copy(4 * GiB));
    for (size_t side : {0, 1}) {
      auto const times = bench.read_behind_kernel(libraries[side], 4 * GiB, std::chrono::milliseconds(100));
      blocked[side].push_back(times.blocked);
      reading[side].push_back(times.after_kernel);
    }
  }
  // The peer's stream calls use neither its threads nor its task size.
  auto show = [](char const* work, std::vector<double> const* samples, size_t bytes) {
    double const our = median(samples[0]), their = median(samples[1]);
    std::printf("| %s | %s | %s | as shipped | %.2f | %.2f |\n", work, format_result(our, bytes).c_str(),
                format_result(their, bytes).c_str(), their / our, their / our);
  };
  show("4 GiB behind a 100 ms kernel: caller blocked", blocked, 0);
  show("The same: after the kernel", reading, 4 * GiB);
  show_beside_limit("The same, beside a pinned copy", "the link", 4 * GiB, median(reading[0]), median(link));
}

void strided_rows(Workbench& bench) {
  Block const block{512, 2};
  std::vector<double> strided[2], contiguous[2];
  for (size_t round = 0; round < 5; ++round) {
    contiguous[0].push_back(bench.cached_reads(ours(), GiB, 1));
    strided[0].push_back(bench.cached_block_read(block));
    strided[1].push_back(bench.synced_block_write(block));
    contiguous[1].push_back(bench.synced_write(ours(), GiB));
  }
  show_beside_limit("512^3 doubles into a halo of 2, cached", "contiguous", GiB, median(strided[0]), median(contiguous[0]));
  show_beside_limit("The same, written and synced", "contiguous", GiB, median(strided[1]), median(contiguous[1]));
}

void scale_rows(Workbench& bench) {
  for (size_t count : {100'000, 1'000'000, 10'000'000}) {
    // The items are equally dense at each count, since otherwise the larger batches would merge more.
    std::vector<Range> ranges;
    for (size_t index = 0; index < count; ++index) ranges.push_back({index * 64, 64, index * 256});
    std::mt19937_64 random(count);
    std::shuffle(ranges.begin(), ranges.end(), random);
    std::vector<double> times, growths;
    for (size_t round = 0; round < 3; ++round) {
      reset_peak_resident();
      size_t const before = peak_resident();
      times.push_back(bench.cached_batch(ours(), ranges));
      growths.push_back(peak_resident() - before);
    }
    std::printf("| A batch of %zu shuffled 64-byte items | %.0f ns and %.0f bytes each | | | | |\n", count,
                median(times) / count * 1e9, median(growths) / count);
  }
}
