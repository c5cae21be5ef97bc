// The rows for transfers beside an application's kernels: what those keep of their speed, and the transfer's own.
#include <cstdio>
#include <thread>

#include "computation.hpp"
#include "driver.hpp"
#include "report.hpp"

namespace {

struct Transfer {
  std::string name;
  size_t bytes;
  std::function<void(File&)> run;
  // Where a read's bytes belong. A write has none.
  std::vector<Range> ranges = {};
  bool has_peer = true;
};

// The share of its speed that the computation keeps, and the transfer's bytes a second.
struct Rates {
  double kept, moved;
};

std::vector<Range> consecutive(size_t count, size_t size) {
  std::vector<Range> ranges;
  for (size_t at = 0; at < count * size; at += size) ranges.push_back({at, size, at});
  return ranges;
}

std::vector<Transfer> transfers(char* device) {
  CUstream const stream = new_stream();
  auto const finish = [=](std::function<void()> const& wait) {
    check(cuStreamSynchronize(stream));
    wait();
  };
  auto const blocks = consecutive(64, 4 * MiB), large = scattered(16384, 64 * KiB), small = scattered(65536, 4 * KiB);
  auto const loop = [=](File& file) {
    for (Range block : blocks) file.read(device + block.start, block.size, block.offset);
  };
  return {{"4 GiB reads on a stream", 4 * GiB, [=](File& file) { finish(file.read_on(stream, device, 4 * GiB)); },
           consecutive(4096, MiB)},
          {"1 GiB writes on a stream", GiB, [=](File& file) { finish(file.write_on(stream, device, GiB)); }},
          {"1 GiB blocking reads", GiB, [=](File& file) { file.read(device, GiB, 0); }, consecutive(1024, MiB)},
          {"blocking 4 MiB reads", 256 * MiB, loop, blocks},
          {"scattered 64 KiB batches", GiB, [=](File& file) { file.read_all(device, large); }, large},
          {"scattered 4 KiB batches", 256 * MiB, [=](File& file) { file.read_all(device, small); }, small},
          {"scattered 64 KiB batches on a stream", GiB, [=](File& file) { file.read_all(device, large, stream); }, large, false},
          {"scattered 4 KiB batches on a stream", 256 * MiB, [=](File& file) { file.read_all(device, small, stream); }, small, false},
          {"1 GiB indirect writes", GiB, [=](File& file) { file.write_indirect(stream, device, GiB); }, {}, false}};
}

// Repeats the transfer for at least this long.
constexpr std::chrono::duration<double> kSample{0.3};

Rates measure(Workbench& bench, Computation const& computation, Library const& library, Transfer const& transfer) {
  Rates rates{};
  auto const run = [&](File& file) {
    // Under load the GPU soon lowers its clock, so both samples follow the same pause, and are equally long.
    auto const after_pause = [&](std::function<void()> const& work) {
      std::this_thread::sleep_for(kSample / 3);
      return rate_during(computation, work);
    };
    double time = 0, count = 0;
    double const beside = after_pause([&] {
      for (; time < kSample.count(); ++count) time += seconds([&] { transfer.run(file); });
    });
    double const alone = after_pause([&] { std::this_thread::sleep_for(std::chrono::duration<double>(time)); });
    rates = {beside / alone, count * transfer.bytes / time};
  };
  transfer.ranges.empty() ? bench.checked_write(library, transfer.bytes, run) : bench.checked_read(library, transfer.ranges, run);
  return rates;
}

}  // namespace

void beside_rows(Workbench& bench) {
  Library const libraries[] = {ours(), peer_as_shipped()};
  auto const all = transfers(bench.device());
  // The first request of each kind pins memory.
  for (size_t index : {0, 2, 6}) bench.checked_read(ours(), all[index].ranges, all[index].run);
  for (Computation const& computation : {products(), stencil()}) {
    for (Transfer const& transfer : all) {
      std::vector<double> kept[2], share[2];
      for (size_t round = 0; round < 3; ++round) {
        double const link = GiB / bench.pinned_copy(GiB);
        // The peer's transfers take seconds, and its figures hardly vary.
        for (size_t side = 0; side <= (transfer.has_peer && round == 0); ++side) {
          auto const rates = measure(bench, computation, libraries[side], transfer);
          kept[side].push_back(rates.kept), share[side].push_back(rates.moved / link);
        }
      }
      std::printf("| The %s beside %s |", computation.name.c_str(), transfer.name.c_str());
      for (size_t side : {0, 1}) {
        kept[side].empty() ? std::printf(" |")
                           : std::printf(" keep %.2f, at %.2f of the link |", median(kept[side]), median(share[side]));
      }
      std::puts(" | | |");
    }
  }
}
