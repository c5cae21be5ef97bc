// Monitors, whose callbacks see each transfer of the process.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <type_traits>

#include <kvikio/error.hpp>
#include <kvikio/shim/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = std::chrono::nanoseconds;

// One moment on both the steady clock and the wall clock, for converting between the two.
struct ClockAnchor {
  TimePoint steady{};
  std::chrono::system_clock::time_point wall{};

  [[nodiscard]] static ClockAnchor now() noexcept { return {Clock::now(), std::chrono::system_clock::now()}; }

  [[nodiscard]] std::chrono::system_clock::time_point to_wall_clock(TimePoint time) const noexcept {
    return std::chrono::time_point_cast<std::chrono::system_clock::duration>(wall + (time - steady));
  }
};

// These enums classify an Observation. `to_string` returns an enumerator's name.
enum class IoBackend : std::uint8_t { POSIX, GDS, MMAP, REMOTE_HTTP, REMOTE_HDFS };
constexpr std::size_t num_io_backends = 5;
enum class TransferDirection : std::uint8_t { READ, WRITE };
enum class MemoryKind : std::uint8_t { HOST, DEVICE };
enum class ObservationKind : std::uint8_t { LOGICAL };

[[nodiscard]] inline std::string_view to_string(IoBackend backend) noexcept {
  constexpr std::string_view names[] = {"POSIX", "GDS", "MMAP", "REMOTE_HTTP", "REMOTE_HDFS", "UNKNOWN"};
  return names[std::min(static_cast<std::size_t>(backend), num_io_backends)];
}

[[nodiscard]] inline std::string_view to_string(TransferDirection direction) noexcept {
  return direction == TransferDirection::READ ? "READ" : "WRITE";
}

[[nodiscard]] inline std::string_view to_string(MemoryKind memory_kind) noexcept {
  return memory_kind == MemoryKind::HOST ? "HOST" : "DEVICE";
}

[[nodiscard]] inline std::string_view to_string(ObservationKind) noexcept { return "LOGICAL"; }

namespace detail {

// Returns a rate, or 0 if no time has passed.
inline double per_second(std::uint64_t amount, Duration time) noexcept {
  return time.count() > 0 ? static_cast<double>(amount) * 1e9 / static_cast<double>(time.count()) : 0;
}

}  // namespace detail

// Describes one transfer call, however many system calls it took. `source` is valid only during the callback.
struct Observation {
  TimePoint start{};
  TimePoint end{};
  std::size_t offset{};
  std::size_t size{};
  std::size_t bytes_transferred{};
  std::uint64_t id{};
  char const* http_method{};
  std::string_view source{};
  ObservationKind kind{};
  IoBackend backend{};
  TransferDirection direction{};
  MemoryKind memory_kind{};
  bool ok = true;

  [[nodiscard]] Duration duration() const noexcept { return std::max<Duration>(end - start, {}); }
  [[nodiscard]] double bytes_per_sec() const noexcept { return detail::per_second(bytes_transferred, duration()); }
};

// The base class for observers of transfers. The callbacks run on any thread, and must neither wait for a transfer
// nor call CUDA.
class Monitor {
 public:
  Monitor() = default;
  Monitor(Monitor const&) = delete;
  Monitor& operator=(Monitor const&) = delete;
  virtual ~Monitor() = default;

  virtual void on_start(Observation const& observation) noexcept = 0;
  virtual void on_finish(Observation const& observation) noexcept = 0;
};

namespace detail {

// The C callback, which converts the observation and passes it to one method of a Monitor.
template <void (Monitor::*method)(Observation const&) noexcept>
void call_monitor(void* monitor, kvikio_observation const* seen) noexcept {
  (static_cast<Monitor*>(monitor)->*method)(
      {TimePoint(Duration(seen->start_ns)), TimePoint(Duration(seen->end_ns)), seen->offset, seen->size, seen->done,
       seen->id, seen->backend < KVIKIO_BACKEND_HTTP ? nullptr : seen->is_write ? "PUT" : "GET",
       seen->path, ObservationKind::LOGICAL, static_cast<IoBackend>(seen->backend),
       static_cast<TransferDirection>(seen->is_write), static_cast<MemoryKind>(seen->is_on_device), seen->status == KVIKIO_OK});
}

// The C handle of each registered monitor, by its id.
struct Registrations {
  std::mutex mutex;
  std::uint64_t last_id = 0;
  std::map<std::uint64_t, kvikio_monitor*> handles;

  // This function is exported, so that all libraries in a process agree on the ids.
  KVIKIO_EXPORT static Registrations& all() {
    static auto& singleton = *new Registrations;
    return singleton;
  }
};

}  // namespace detail

// Starts calling the monitor, and returns the id for unregister_monitor. The monitor must outlive its registration.
[[nodiscard]] inline std::uint64_t register_monitor(Monitor* monitor, ObservationKind = ObservationKind::LOGICAL) {
  KVIKIO_EXPECT(monitor, "`monitor` is null", std::invalid_argument);
  auto options = detail::sized<kvikio_monitor_options>();
  options.on_start = detail::call_monitor<&Monitor::on_start>;
  options.on_finish = detail::call_monitor<&Monitor::on_finish>;
  options.user = monitor;
  kvikio_monitor* handle;
  KVIKIO_EXPECT(kvikio_monitor_create(&options, &handle) == KVIKIO_OK, kvikio_last_error(), std::runtime_error);
  auto& all = detail::Registrations::all();
  std::lock_guard const lock(all.mutex);
  all.handles[++all.last_id] = handle;
  return all.last_id;
}

// Stops calling a monitor, and waits for its callbacks that are running. An unknown id is ignored.
inline void unregister_monitor(std::uint64_t id) {
  auto& all = detail::Registrations::all();
  std::unique_lock lock(all.mutex);
  auto entry = all.handles.extract(id);
  lock.unlock();
  if (entry && kvikio_monitor_stop(entry.mapped()) != KVIKIO_OK) {
    lock.lock();
    all.handles.insert(std::move(entry));
    KVIKIO_FAIL(kvikio_last_error(), std::runtime_error);
  }
  if (entry) kvikio_monitor_free(entry.mapped());
}

}  // namespace rs_1
}  // namespace kvikio
