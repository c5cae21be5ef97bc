// The rows for one program that uses KvikIO's C++ API, built against each library.
#include <sched.h>

#include <filesystem>

#include "report.hpp"

namespace {

void beside_the_c_api(Workbench& bench) {
  Library const libraries[] = {rebuilt::peer_as_shipped(), ours()};
  std::vector<double> times[2];
  for (size_t turn = 0; turn < 2 * 11; ++turn) {
    size_t const side = (turn + turn / 2) % 2;
    times[side].push_back(bench.cached_reads(libraries[side], 4 * GiB, 1));
  }
  show_beside_limit("4 GiB, cached, rebuilt", "the C API", 4 * GiB, median(times[0]), median(times[1]));
}

void loop_of_preads(Workbench& bench) {
  std::vector<Library> tunings{peer_on_calling_thread()};
  for (unsigned threads : {2, 4, 8, 12, 16}) tunings.push_back(peer_without_threshold(threads));
  auto const ranges = scattered(16384, 64 * KiB);
  auto const loop = [&](Library const& library) { return bench.cached_batch(library, ranges); };
  run(bench, {"A loop of 16,384 preads of 64 KiB, rebuilt", GiB, loop, tunings, 7, rebuilt::peer_as_shipped()});
}

void pin_all_threads(cpu_set_t const& cores) {
  for (auto const& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof cores, &cores);
  }
}

void mapping_on_one_core(Workbench& bench) {
  cpu_set_t all, one{};
  sched_getaffinity(0, sizeof all, &all);
  CPU_SET(sched_getcpu(), &one);
  pin_all_threads(one);
  register_our_mappings(true);
  std::vector<double> own, peer, link;
  for (size_t round = 0; round < 5; ++round) {
    link.push_back(bench.pinned_copy(512 * MiB));
    // The untimed first read registers the mapping.
    own.push_back(bench.cached_reads(rebuilt::peer_mapped(), 512 * MiB, 8));
    peer.push_back(bench.cached_reads(peer_mapped(), 512 * MiB, 8));
  }
  register_our_mappings(false);
  pin_all_threads(all);
  show_beside_limit("512 MiB from a registered mapping, on one core", "the link", 512 * MiB, median(own), median(link));
  show_beside_limit("The same", "the peer's mapping", 512 * MiB, median(own), median(peer));
}

}  // namespace

void drop_in_rows(Workbench& bench) {
  beside_the_c_api(bench);
  loop_of_preads(bench);
  mapping_on_one_core(bench);
}
