// Counters of the overhead of remote files.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include <kvikio/error.hpp>
#include <kvikio/observation.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace statistics {

// Chooses whether a report leaves out the rows that are unused.
enum class ReportRows : std::uint8_t { USED, ALL };

// The counts and times of size probes, connections and retries.
struct Counters {
  std::uint64_t remote_size_probes{};
  Duration remote_size_probing{};
  std::uint64_t http_connections{};
  Duration http_dns{};
  Duration http_tcp{};
  Duration http_tls{};
  std::uint64_t http_retries{};
  Duration http_retry_backoff{};

  // Returns these counters minus an earlier reading.
  [[nodiscard]] Counters since(Counters const& previous) const noexcept;
  // Returns whether every counter is zero.
  [[nodiscard]] bool empty() const noexcept;
  // These two format the counters, as a JSON object and as a table for people.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] std::string report(ReportRows rows = ReportRows::USED) const;
};

}  // namespace statistics

namespace detail {

// The overloads of to_c and from_c convert to and from the C API's structs.
inline std::uint64_t to_c(Duration time) { return static_cast<std::uint64_t>(time.count()); }

inline kvikio_summary to_c(statistics::Counters const& c) {
  auto summary = sized<kvikio_summary>();
  summary.remote = {c.remote_size_probes, to_c(c.remote_size_probing), c.http_connections, to_c(c.http_dns),
                    to_c(c.http_tcp), to_c(c.http_tls), c.http_retries, to_c(c.http_retry_backoff)};
  return summary;
}

inline statistics::Counters from_c(kvikio_remote_totals const& c) {
  return {c.size_probes, Duration(c.size_probe_ns), c.connections, Duration(c.dns_ns),
          Duration(c.tcp_ns), Duration(c.tls_ns), c.retries, Duration(c.backoff_ns)};
}

// Returns a summary as text. `flags` are KVIKIO_REPORT_ constants.
inline std::string formatted(kvikio_summary const& summary, uint64_t flags, statistics::ReportRows rows = {}) {
  char text[4096];
  if (rows == statistics::ReportRows::ALL) flags |= KVIKIO_REPORT_ALL_ROWS;
  check(kvikio_summary_format(&summary, flags, text, sizeof text, nullptr));
  return text;
}

}  // namespace detail

namespace statistics {

// Returns the counters of the whole process so far.
[[nodiscard]] inline Counters counters() noexcept {
  auto summary = detail::sized<kvikio_summary>();
  kvikio_process_get_summary(&summary);
  return detail::from_c(summary.remote);
}

inline Counters Counters::since(Counters const& previous) const noexcept {
  auto later = detail::to_c(*this);
  auto const earlier = detail::to_c(previous);
  kvikio_summary_since(&later, &earlier, &later);
  return detail::from_c(later.remote);
}

inline bool Counters::empty() const noexcept {
  kvikio_remote_totals const totals = detail::to_c(*this).remote, zero{};
  return std::memcmp(&totals, &zero, sizeof zero) == 0;
}

inline std::string Counters::to_json() const {
  return detail::formatted(detail::to_c(*this), KVIKIO_REPORT_REMOTE_ONLY | KVIKIO_REPORT_JSON);
}

inline std::string Counters::report(ReportRows rows) const {
  return detail::formatted(detail::to_c(*this), KVIKIO_REPORT_REMOTE_ONLY, rows);
}

}  // namespace statistics

}  // namespace rs_1
}  // namespace kvikio
