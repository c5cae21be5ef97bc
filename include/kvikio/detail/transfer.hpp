// Wraps the C API's transfers so that, as in KvikIO, each moves its whole size or throws.
#pragma once

#include <atomic>
#include <cstdio>
#include <functional>
#include <future>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <kvikio/error.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Throws CUfileException for any failure, as KvikIO's transfers do.
inline void check_transfer(kvikio_status status) {
  if (status != KVIKIO_OK) throw CUfileException(kvikio_last_error());
}

// An expected size that accepts any count, for a transfer that cannot be short.
constexpr std::size_t any_size = ~std::size_t{0};

// Returns `done`, or throws if a read met the end of the file before `size` bytes.
inline std::size_t check_full_count(std::size_t done, std::size_t size) {
  if (done == size || size == any_size) return done;
  throw CUfileException("EOF: the file ends after " + std::to_string(done) + " of the " + std::to_string(size) +
                        " bytes that were to be read");
}

// Prints a failure that cannot be thrown, as in a destructor.
inline void print_error(char const* message) noexcept { std::fprintf(stderr, "kvikio: %s\n", message); }

struct CloseFile {
  void operator()(kvikio_file* file) const {
    if (kvikio_file_close(file) != KVIKIO_OK) print_error(kvikio_last_error());
  }
};
// A C file handle that closes itself.
using OwnedFile = std::unique_ptr<kvikio_file, CloseFile>;

struct DetachFuture {
  void operator()(kvikio_future* future) const { kvikio_future_detach(future); }
};
// A C future that detaches itself, so that dropping it does not wait.
using Request = std::unique_ptr<kvikio_future, DetachFuture>;

// Calls `start(&future)`, which makes a call of the C API, and returns the future or throws.
template <typename Start>
Request start_request(Start const& start) {
  kvikio_future* future;
  check_transfer(start(&future));
  return Request(future);
}

// Waits for the request, and returns its bytes. Throws if it failed or was short.
inline std::size_t wait_for_full_count(Request const& request, std::size_t size) {
  std::size_t done;
  check_transfer(kvikio_future_wait(request.get(), &done));
  return check_full_count(done, size);
}

// Connects a C future to a std::promise, whose allocations it holds inline. Its memory is then freed with the
// std::future, and so usually on the thread that made it, which keeps the workers off that thread's lock in malloc.
class PendingTransfer {
 public:
  // Starts a transfer through `begin`. The future becomes ready by itself, so it can be polled. Every failure goes
  // to the future, also a failure to start.
  template <typename Start>
  static std::future<std::size_t> start(std::size_t size, Start const& begin) {
    auto* const self = new PendingTransfer(size);
    auto future = self->promise_->get_future();
    try {
      self->request_ = start_request(begin);
      check_transfer(kvikio_future_notify(self->request_.get(), complete, self));
    } catch (...) {
      self->promise_->set_exception(std::current_exception());
      self->release_request();
    }
    return future;
  }

 private:
  // The promise's allocator, which takes memory from `storage_` while there is room.
  template <typename T>
  struct InlineAllocator {
    using value_type = T;
    PendingTransfer* owner;

    explicit InlineAllocator(PendingTransfer* pending) : owner(pending) {}
    template <typename U>
    InlineAllocator(InlineAllocator<U> const& other) : owner(other.owner) {}

    T* allocate(std::size_t count) { return static_cast<T*>(owner->allocate(count * sizeof(T))); }
    void deallocate(T* place, std::size_t) { owner->deallocate(place); }
    template <typename U>
    bool operator==(InlineAllocator<U> const& other) const { return owner == other.owner; }
    template <typename U>
    bool operator!=(InlineAllocator<U> const& other) const { return owner != other.owner; }
  };

  explicit PendingTransfer(std::size_t size) : size_(size) { promise_.emplace(std::allocator_arg, InlineAllocator<char>(this)); }

  static void complete(void* user) noexcept {
    auto* const self = static_cast<PendingTransfer*>(user);
    try {
      self->promise_->set_value(wait_for_full_count(self->request_, self->size_));
    } catch (...) {
      self->promise_->set_exception(std::current_exception());
    }
    self->release_request();
  }

  void release_request() {
    request_.reset();
    promise_.reset();
    deallocate(storage_);
  }

  void* allocate(std::size_t size) {
    std::size_t const cells = (size + sizeof storage_[0] - 1) / sizeof storage_[0];
    void* const place = used_ + cells <= std::size(storage_) ? storage_ + std::exchange(used_, used_ + cells) : ::operator new(size);
    references_.fetch_add(1, std::memory_order_relaxed);
    return place;
  }

  // Frees an allocation and drops its reference. The last reference deletes this object.
  void deallocate(void* place) {
    std::less<void*> const before;
    if (before(place, storage_) || !before(place, std::end(storage_))) ::operator delete(place);
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  struct alignas(16) Cell {
    char bytes[16];
  } storage_[8];
  std::size_t used_ = 0;
  std::atomic<int> references_{1};
  std::size_t size_;
  Request request_;
  std::optional<std::promise<std::size_t>> promise_;
};

// A default argument that means the current setting. Reading the setting would cost each transfer a call.
constexpr std::size_t use_setting = ~std::size_t{0} - 1;

// Returns the C options for the arguments of `pread` and `pwrite`. An ordered transfer follows the default stream.
inline kvikio_io_options parallel_options(std::size_t task_size, std::size_t gds_threshold, bool is_ordered) {
  KVIKIO_EXPECT(task_size > 0, "`task_size` is 0", std::invalid_argument);
  auto options = sized<kvikio_io_options>();
  options.flags = is_ordered ? 0 : KVIKIO_IO_UNORDERED;
  if (task_size != use_setting) options.task_size = task_size;
  if (gds_threshold != use_setting) options.gds_threshold = gds_threshold ? gds_threshold : 1;
  return options;
}

// Returns the C options for a transfer on this stream.
inline kvikio_io_options stream_options(CUstream stream) {
  auto options = sized<kvikio_io_options>();
  options.flags = KVIKIO_IO_ON_STREAM;
  options.stream = stream;
  return options;
}

// Returns the C options for a transfer that is on a stream if there is one.
inline kvikio_io_options options_for(std::optional<CUstream> stream, std::uint64_t flags = 0) {
  auto options = stream ? stream_options(*stream) : sized<kvikio_io_options>();
  options.flags |= flags;
  return options;
}

// Calls `submit` with the options of a snapshot and the place for a future. Without the future, a failure stays for
// the next sync or the close.
template <typename Submit>
void start_snapshot(std::optional<CUstream> stream, Submit const& submit) {
  auto const options = options_for(stream, KVIKIO_IO_SNAPSHOT);
  start_request([&](kvikio_future** out) { return submit(&options, out); });
}

// Adds a byte offset to a pointer as integers, since the sum may lie outside any object that the compiler knows.
template <typename Offset>
void* add_offset(void const* base, Offset offset) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset));
}

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
