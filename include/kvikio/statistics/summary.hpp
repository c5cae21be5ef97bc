// Totals of the process's transfers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <kvikio/observation.hpp>
#include <kvikio/statistics/counters.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace statistics {

// The totals that a SummaryMonitor has counted between `start` and `end`.
struct Summary {
  // The share of one IoBackend in the totals.
  struct BackendTotals {
    std::uint64_t num_ops{};
    std::uint64_t bytes_transferred{};
    Duration total_duration{};
    std::uint64_t num_errors{};
  };

  TimePoint start{};
  TimePoint end{};
  ClockAnchor anchor{};
  std::uint64_t num_ops{};
  std::uint64_t num_reads{};
  std::uint64_t num_writes{};
  std::uint64_t bytes_requested{};
  std::uint64_t bytes_transferred{};
  std::uint64_t bytes_read{};
  std::uint64_t bytes_written{};
  std::uint64_t num_errors{};
  std::array<BackendTotals, num_io_backends> by_backend{};
  Counters counters{};
  // The sum of the transfers' durations, in which overlapping transfers each count.
  Duration total_duration{};
  // The time in which any transfer was in flight.
  Duration busy{};

  // These derive the elapsed time, the rate while busy, the busy share of the time, and a transfer's mean duration.
  [[nodiscard]] Duration wall() const noexcept { return std::max<Duration>(end - start, {}); }
  [[nodiscard]] double busy_bytes_per_sec() const noexcept { return detail::per_second(bytes_transferred, busy); }
  [[nodiscard]] double busy_fraction() const noexcept { return detail::per_second(detail::to_c(busy), wall()) / 1e9; }
  [[nodiscard]] Duration mean_duration() const noexcept { return Duration(num_ops ? detail::to_c(total_duration) / num_ops : 0); }

  // Returns the totals after `previous`, an earlier reading of the same monitor with no reset in between.
  [[nodiscard]] Summary since(Summary const& previous) const;
  // These two format the totals, as a JSON object and as a table for people.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] std::string report(ReportRows rows = ReportRows::USED) const;

  // These two carry a summary to another process on the same kind of machine.
  [[nodiscard]] std::vector<std::byte> serialize() const;
  [[nodiscard]] static Summary deserialize(std::vector<std::byte> const& bytes);
};

}  // namespace statistics

namespace detail {

template <typename Time>
int64_t nanoseconds_of(Time time) {
  return Duration(time.time_since_epoch()).count();
}

inline kvikio_summary to_c(statistics::Summary const& s) {
  kvikio_summary c = to_c(s.counters);
  c.start_ns = nanoseconds_of(s.start);
  c.end_ns = nanoseconds_of(s.end);
  c.anchor_ns = nanoseconds_of(s.anchor.steady);
  c.anchor_unix_ns = nanoseconds_of(s.anchor.wall);
  c.all = {s.num_ops, s.num_reads, s.num_writes, s.bytes_requested, s.bytes_transferred,
           s.bytes_read, s.bytes_written, s.num_errors, to_c(s.total_duration), to_c(s.busy)};
  for (std::size_t at = 0; at < num_io_backends; ++at) {
    auto const& one = s.by_backend[at];
    c.backends[at] = {one.num_ops, one.bytes_transferred, to_c(one.total_duration), one.num_errors};
  }
  return c;
}

inline statistics::Summary from_c(kvikio_summary const& c) {
  using Wall = std::chrono::system_clock;
  auto const steady = [](int64_t time) { return TimePoint(Duration(time)); };
  Wall::time_point const wall(std::chrono::duration_cast<Wall::duration>(Duration(c.anchor_unix_ns)));
  statistics::Summary s{steady(c.start_ns), steady(c.end_ns), {steady(c.anchor_ns), wall}, c.all.requests, c.all.reads,
                        c.all.writes, c.all.bytes_requested, c.all.bytes, c.all.bytes_read, c.all.bytes_written,
                        c.all.failures, {}, from_c(c.remote), Duration(c.all.duration_ns), Duration(c.all.busy_ns)};
  for (std::size_t at = 0; at < num_io_backends; ++at) {
    auto const& one = c.backends[at];
    s.by_backend[at] = {one.requests, one.bytes, Duration(one.duration_ns), one.failures};
  }
  return s;
}

}  // namespace detail

namespace statistics {

inline Summary Summary::since(Summary const& previous) const {
  auto later = detail::to_c(*this);
  auto const earlier = detail::to_c(previous);
  detail::check(kvikio_summary_since(&later, &earlier, &later));
  return detail::from_c(later);
}

inline std::string Summary::to_json() const { return detail::formatted(detail::to_c(*this), KVIKIO_REPORT_JSON); }
inline std::string Summary::report(ReportRows rows) const { return detail::formatted(detail::to_c(*this), 0, rows); }

// The bytes are those of the C struct, whose size also shows its version and its byte order.
inline std::vector<std::byte> Summary::serialize() const {
  auto const summary = detail::to_c(*this);
  auto const* const bytes = reinterpret_cast<std::byte const*>(&summary);
  return {bytes, bytes + sizeof summary};
}

inline Summary Summary::deserialize(std::vector<std::byte> const& bytes) {
  kvikio_summary summary{};
  if (bytes.size() == sizeof summary) std::memcpy(&summary, bytes.data(), sizeof summary);
  KVIKIO_EXPECT(summary.struct_size == sizeof summary, "the bytes are not a summary of this version", std::invalid_argument);
  return detail::from_c(summary);
}

// Counts the transfers of all threads that start while the monitor exists.
class SummaryMonitor final {
 public:
  using Callback = std::function<void(Summary const&)>;

  SummaryMonitor() : SummaryMonitor(nullptr) {}

  // The destructor passes the final totals to `on_destruction`.
  explicit SummaryMonitor(Callback on_destruction) : on_destruction_(std::move(on_destruction)) {
    KVIKIO_EXPECT(kvikio_monitor_create(nullptr, &monitor_) == KVIKIO_OK, kvikio_last_error(), std::runtime_error);
  }

  SummaryMonitor(SummaryMonitor const&) = delete;
  SummaryMonitor& operator=(SummaryMonitor const&) = delete;

  ~SummaryMonitor() {
    try {
      stop();
      if (on_destruction_) on_destruction_(get());
    } catch (...) {
      // A destructor cannot throw.
    }
    kvikio_monitor_free(monitor_);
  }

  // Returns the totals so far.
  [[nodiscard]] Summary get() const {
    auto summary = detail::sized<kvikio_summary>();
    detail::check(kvikio_monitor_get_summary(monitor_, &summary));
    return detail::from_c(summary);
  }

  // Returns the totals after `previous`, an earlier result of `get`.
  [[nodiscard]] Summary since(Summary const& previous) const { return get().since(previous); }
  // Sets the totals to zero.
  void reset() { detail::check(kvikio_monitor_reset(monitor_)); }
  // Stops counting. The totals can still be read.
  void stop() { detail::check(kvikio_monitor_stop(monitor_)); }

 private:
  Callback on_destruction_;
  kvikio_monitor* monitor_ = nullptr;
};

}  // namespace statistics

}  // namespace rs_1
}  // namespace kvikio
