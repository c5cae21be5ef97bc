// Batches of transfers. Unlike KvikIO's, they work without GDS, and on host memory.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <exception>
#include <list>
#include <utility>
#include <vector>

#include <kvikio/error.hpp>
#include <kvikio/file_handle.hpp>
#include <kvikio/shim/cufile.hpp>

namespace kvikio {
inline namespace rs_1 {

// One read or write of `size` bytes, between the file and `devPtr_base + devPtr_offset`.
struct BatchOp {
  FileHandle& file_handle;
  void* devPtr_base;
  off_t file_offset;
  off_t devPtr_offset;
  size_t size;
  CUfileOpcode_t opcode;
};

// Submits many operations in one call, and reports them as they finish.
class BatchHandle {
 public:
  BatchHandle() noexcept = default;

  // `max_num_events` is the most operations that one `submit` may have.
  BatchHandle(int max_num_events) : capacity_(max_num_events) {
    KVIKIO_EXPECT(max_num_events > 0, "`max_num_events` is not positive");
  }

  BatchHandle(BatchHandle&& o) noexcept : capacity_(std::exchange(o.capacity_, 0)) { submissions_.swap(o.submissions_); }
  ~BatchHandle() noexcept { close(); }

  [[nodiscard]] bool closed() const noexcept { return capacity_ == 0; }

  // Waits for the operations in flight.
  void close() noexcept {
    for (auto& submission : submissions_) kvikio_future_free(submission.request.release());
    submissions_.clear();
    capacity_ = 0;
  }

  // Starts the operations without blocking: the reads as one request, and the writes as another.
  void submit(std::vector<BatchOp> const& operations) {
    KVIKIO_EXPECT(!closed(), "the batch is closed");
    KVIKIO_EXPECT(operations.size() <= static_cast<std::size_t>(capacity_),
                  "there are more operations than `max_num_events`, " + std::to_string(capacity_));
    std::vector<kvikio_range> reads, writes;
    for (auto const& op : operations) {
      KVIKIO_EXPECT(!op.file_handle.closed(), "an operation's file is closed");
      (op.opcode == CUFILE_READ ? reads : writes)
          .push_back({op.file_handle.native_handle(), detail::add_offset(op.devPtr_base, op.devPtr_offset), op.size,
                      static_cast<uint64_t>(op.file_offset)});
    }
    start(kvikio_read_batch, reads);
    start(kvikio_write_batch, writes);
  }

  // Waits until `min_nr` operations or all that are left have finished, or until the timeout. Returns at most
  // `max_nr` events, and each operation only once.
  std::vector<CUfileIOEvents_t> status(unsigned min_nr, unsigned max_nr, struct timespec* timeout = nullptr) {
    using namespace std::chrono;
    constexpr nanoseconds poll_interval = microseconds(200), longest = hours(24 * 365);
    auto const deadline = steady_clock::now() + (timeout && timeout->tv_sec < longest / seconds(1)
                                                     ? seconds(timeout->tv_sec) + nanoseconds(timeout->tv_nsec)
                                                     : longest);
    std::vector<CUfileIOEvents_t> events;
    for (nanoseconds wait_time{0};;) {
      for (auto& submission : submissions_) collect(submission, std::exchange(wait_time, {}), max_nr, events);
      submissions_.remove_if([](Submission const& submission) { return submission.left == 0; });
      wait_time = deadline - steady_clock::now();
      if (events.size() >= std::min(min_nr, max_nr) || submissions_.empty() || wait_time.count() <= 0) return events;
      if (submissions_.size() > 1) wait_time = std::min(wait_time, poll_interval);
    }
  }

  // Drops the work that has not started, and waits for the rest, so that all buffers are free. `status` then reports
  // none of these operations, so this throws if a write has failed.
  void cancel() {
    for (auto const& submission : submissions_) kvikio_future_cancel(submission.request.get());
    std::exception_ptr failure;
    for (auto const& submission : std::exchange(submissions_, {})) try {
      kvikio_status const found = kvikio_future_wait(submission.request.get(), nullptr);
      if (submission.may_lose_data && found != KVIKIO_ERROR_CANCELLED) detail::check_transfer(found);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  // One request of the C API, and how many of its items `status` has yet to return.
  struct Submission {
    detail::Request request;
    std::size_t left;
    // Whether these are writes, and `status` has reported no failure of theirs.
    bool may_lose_data;
  };

  template <typename Start>
  void start(Start begin, std::vector<kvikio_range> const& ranges) {
    if (ranges.empty()) return;
    auto const call = [&](kvikio_future** out) { return begin(ranges.data(), ranges.size(), nullptr, out); };
    submissions_.push_back({detail::start_request(call), ranges.size(), begin == kvikio_write_batch});
  }

  static void collect(Submission& submission, std::chrono::nanoseconds wait_time, std::size_t max_events, std::vector<CUfileIOEvents_t>& events) {
    std::vector<std::size_t> items(std::min(submission.left, max_events - events.size()));
    if (items.empty()) return;
    std::size_t count;
    kvikio_status const found = kvikio_future_collect_items(submission.request.get(), wait_time.count(), items.data(), items.size(), &count);
    if (found == KVIKIO_NOT_READY) return;
    detail::check_transfer(found);
    submission.left -= count;
    items.resize(count);
    for (std::size_t const item : items) {
      if (events.emplace_back(event_of(submission, item)).status == CUFILE_FAILED) submission.may_lose_data = false;
    }
    // The caller has seen each failure, and this wait keeps the file from reporting one again.
    if (submission.left == 0) kvikio_future_wait(submission.request.get(), nullptr);
  }

  static CUfileIOEvents_t event_of(Submission const& submission, std::size_t item) {
    std::size_t done;
    switch (kvikio_future_item(submission.request.get(), item, &done)) {
      case KVIKIO_OK: return {nullptr, CUFILE_COMPLETE, done};
      case KVIKIO_ERROR_CANCELLED: return {nullptr, CUFILE_CANCELED, done};
      default:
        int const code = kvikio_last_error_source() == KVIKIO_SOURCE_ERRNO ? kvikio_last_error_code() : EIO;
        return {nullptr, CUFILE_FAILED, static_cast<std::size_t>(-code)};
    }
  }

  int capacity_ = 0;
  std::list<Submission> submissions_;
};

}  // namespace rs_1
}  // namespace kvikio
