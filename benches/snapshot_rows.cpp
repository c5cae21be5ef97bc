// The rows for snapshots: how long they hold their stream, and how soon their bytes are durable.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <kvikio/series.hpp>

#include "driver.hpp"
#include "report.hpp"

namespace {

constexpr size_t kSize = 4 * GiB;

void set_budget(char const* name, size_t size) { kvikio::detail::check(kvikio_context_set_number(nullptr, name, size)); }

// The seconds until the stream went on, and until the bytes were durable.
struct Times {
  double held, durable;
};

// `queue` starts the write, and returns what waits until that is durable.
Times timed(Workbench& bench, CUstream stream, std::function<std::function<void()>()> const& queue) {
  Times times;
  times.durable = seconds([&] {
    std::function<void()> wait;
    times.held = seconds([&] {
      wait = queue();
      check(cuStreamSynchronize(stream));
    });
    // The check of the bytes then shows that the write had a copy.
    check(cuMemsetD8Async(address(bench.device()), 0, kSize, stream));
    wait();
  });
  check(cuStreamSynchronize(stream));
  return times;
}

Times to_file(Workbench& bench, CUstream stream) {
  Times times;
  bench.checked_write(ours(), kSize, [&](File& file) {
    times = timed(bench, stream, [&] { return file.snapshot_on(stream, bench.device(), kSize); });
  });
  return times;
}

Times to_series(Workbench& bench, CUstream stream) {
  std::string const path = bench.path() + ".zarr";
  auto* const field = reinterpret_cast<float*>(bench.device());
  ours().open(bench.path(), "r", false)->read(field, kSize, 0);
  kvikio::Series series(path, "w");
  series.add_field<float>("u", {{1024, 1024, 1024}});
  sync();
  Times const times = timed(bench, stream, [&] {
    series.put("u", field, kSize / 4, stream);
    series.end_step(0);
    return [&] { series.sync(); };
  });
  series.get("u", field, kSize / 4);
  expect_data_on_device(bench.device(), kSize);
  series.close();
  std::filesystem::remove_all(path);
  return times;
}

}  // namespace

void snapshot_rows(Workbench& bench) {
  CUstream const stream = new_stream();
  void* pinned;
  check(cuMemAllocHost(&pinned, kSize));
  set_budget("SNAPSHOT_BUDGET", kSize);
  for (size_t device_budget : {size_t{0}, kSize}) {
    set_budget("SNAPSHOT_DEVICE_BUDGET", device_budget);
    kvikio::detail::check(kvikio_context_reserve_snapshots(nullptr, kSize));
    std::vector<double> copy, disk[2], held[2], durable[2];
    for (size_t round = 0; round < 3; ++round) {
      copy.push_back(seconds([&] {
        check(cuMemcpyDtoHAsync(pinned, address(bench.device()), kSize, stream));
        check(cuStreamSynchronize(stream));
      }));
      for (size_t way : {0, 1}) {
        disk[way].push_back(bench.plain_synced_write(kSize, way ? 16 : 4, way ? 2 * MiB : 16 * MiB));
        Times const times = way ? to_series(bench, stream) : to_file(bench, stream);
        held[way].push_back(times.held), durable[way].push_back(times.durable);
      }
    }
    for (size_t way : {0, 1}) {
      std::string const work = std::string(way ? "A 4 GiB step of a series" : "A 4 GiB snapshot") + (device_budget ? " on the device" : "");
      show_beside_limit(work + " holds its stream", "a pinned copy", 0, median(held[way]), median(copy));
      show_beside_limit("The same, until durable", "the disk", kSize, median(durable[way]), std::min(median(disk[0]), median(disk[1])));
    }
  }
  set_budget("SNAPSHOT_DEVICE_BUDGET", 0);
  check(cuMemFreeHost(pinned));
  kvikio::detail::check(kvikio_context_trim(nullptr));
}
