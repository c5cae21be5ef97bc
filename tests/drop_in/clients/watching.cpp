// Monitors and summaries.
#include <kvikio/file_handle.hpp>
#include <kvikio/mmap.hpp>
#include <kvikio/observation.hpp>
#include <kvikio/statistics/summary.hpp>
#include <mutex>
#include <set>
#include <sstream>

#include "client.hpp"

namespace {

using kvikio::statistics::Summary;

class RecordingMonitor : public kvikio::Monitor {
 public:
  std::multiset<std::string> lines;

  void on_start(kvikio::Observation const& seen) noexcept override { add("start", seen); }
  void on_finish(kvikio::Observation const& seen) noexcept override { add("finish", seen); }

 private:
  void add(char const* moment, kvikio::Observation const& seen) {
    std::ostringstream line;
    line << moment << ' ' << to_string(seen.backend) << ' ' << to_string(seen.direction) << ' ' << seen.source << ' '
         << to_string(seen.memory_kind) << ' ' << seen.offset << ' ' << seen.size << ' ' << seen.bytes_transferred << ' ' << seen.ok;
    std::lock_guard const lock(mutex_);
    lines.insert(line.str());
  }

  std::mutex mutex_;
};

void work() {
  Bytes host(MiB);
  DeviceBuffer const device(MiB);
  kvikio::FileHandle file("data", "w+");
  file.pwrite(host.data(), MiB).get();
  file.pread(device.data(), 300 * KiB, 7, 64 * KiB).get();
  file.write(device.data(), 10, 20, 0);
  kvikio::MmapHandle("data").read(host.data(), 50, 1);
}

void note_totals(Summary const& summary) {
  for (auto const total : {summary.num_ops, summary.num_reads, summary.num_writes, summary.bytes_requested,
                           summary.bytes_transferred, summary.bytes_read, summary.bytes_written, summary.num_errors}) {
    note("total", total);
  }
  for (auto const& backend : summary.by_backend) note("of a backend", backend.bytes_transferred);
  REQUIRE(summary.busy <= summary.wall() && summary.busy_fraction() <= 1);
}

Client const monitors("monitors", [] {
  RecordingMonitor recorder;
  std::uint64_t const id = kvikio::register_monitor(&recorder);
  work();
  kvikio::unregister_monitor(id);
  work();
  for (auto const& line : recorder.lines) note("seen", line);
  NOTE(kvikio::register_monitor(nullptr));
  NOTE(kvikio::unregister_monitor(id));
});

Client const summaries("summaries", [] {
  kvikio::statistics::SummaryMonitor monitor([](Summary const& last) { note("at the end", last.num_ops); });
  work();
  Summary const first = monitor.get();
  REQUIRE(first.busy_bytes_per_sec() > 0 && first.mean_duration().count() > 0);
  note_totals(first);
  work();
  note_totals(monitor.since(first));
  note_totals(Summary::deserialize(first.serialize()));
  NOTE(Summary::deserialize({std::byte{1}}).num_ops);
  NOTE(first.since(monitor.get()).num_ops);
  NOTE(first.counters.empty());

  std::set<std::string> keys;
  std::istringstream json(first.to_json());
  for (std::string text; std::getline(json, text, '"') && std::getline(json, text, '"');) keys.insert(text);
  for (auto const& key : keys) note("in JSON", key);

  monitor.reset();
  work();
  monitor.stop();
  work();
});

}  // namespace
