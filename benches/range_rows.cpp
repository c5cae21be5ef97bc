// The rows for one range at a time.
#include <algorithm>
#include <map>

#include "report.hpp"

using namespace std::chrono_literals;

void cached_rows(Workbench& bench) {
  auto whole = [&](Library const& library) { return bench.cached_reads(library, 4 * GiB, 1); };
  auto const tunings = grid({8, 12, 16, 24, 32}, {MiB, 2 * MiB, 4 * MiB, 8 * MiB, 16 * MiB});
  run_beside_link(bench, {"4 GiB, cached", 4 * GiB, whole, tunings});
}

void single_read_rows(Workbench& bench) {
  auto row = [&](std::string work, size_t size, size_t count, std::chrono::microseconds pause) {
    auto tunings = size < MiB ? grid({1, 4}, {16 * KiB, 4 * MiB})
                              : grid({4, 8, 12, 16}, {128 * KiB, 256 * KiB, 512 * KiB, MiB, 2 * MiB});
    tunings.push_back(peer_on_calling_thread());
    auto reads = [&](Library const& library) { return bench.cached_reads(library, size, count, pause); };
    run(bench, {work, 0, reads, tunings});
  };
  row("One 16 MiB read", 16 * MiB, 32, 0ms);
  row("One 4 MiB read", 4 * MiB, 64, 0ms);
  row("One 16 MiB read, after 2 ms idle", 16 * MiB, 32, 2ms);
  row("One 4 MiB read, after 2 ms idle", 4 * MiB, 64, 2ms);
  row("One 64 KiB read", 64 * KiB, 2000, 0ms);
  row("One 4 KiB read", 4 * KiB, 2000, 0ms);
}

// A disk's samples scatter by more than the libraries differ.
constexpr size_t kDiskRounds = 15;

static std::vector<Library> disk_grid() { return grid({4, 8, 16, 32}, {MiB, 4 * MiB, 16 * MiB}); }

void uncached_rows(Workbench& bench) {
  for (bool direct : {false, true}) {
    auto read = [&](Library const& library) { return bench.uncached_read(library, GiB, direct); };
    run(bench, {direct ? "1 GiB, not cached, direct" : "1 GiB, not cached, buffered", GiB, read,
                disk_grid(), kDiskRounds});
  }
}

void write_rows(Workbench& bench) {
  std::map<std::pair<unsigned, size_t>, std::vector<double>> plain{
      {{4, 16 * MiB}, {}}, {{16, 2 * MiB}, {}}};
  auto write = [&](Library const& library) {
    for (auto& [way, samples] : plain) {
      if (library.name == ours().name) samples.push_back(bench.plain_synced_write(GiB, way.first, way.second));
    }
    return bench.synced_write(library, GiB);
  };
  double const time = run(bench, {"1 GiB, written and synced", GiB, write, disk_grid(), kDiskRounds});
  std::vector<double> limits;
  for (auto const& [way, samples] : plain) limits.push_back(median(samples));
  show_beside_limit("The same, beside plain direct writes", "the disk", GiB, time, std::ranges::min(limits));
}
