// The result of a transfer on a stream.
#pragma once

#include <sys/types.h>

#include <cstdlib>
#include <memory>
#include <tuple>
#include <utility>

#include <kvikio/detail/transfer.hpp>
#include <kvikio/shim/cuda.hpp>

namespace kvikio {
inline namespace rs_1 {

// The future of FileHandle::read_async or write_async. If nothing has waited, the destructor waits for the stream.
class StreamFuture {
 public:
  StreamFuture() noexcept = default;

  // Holds the arguments for a call that takes them by pointer, and starts nothing.
  StreamFuture(void* devPtr_base, std::size_t size, off_t file_offset, off_t devPtr_offset, CUstream stream)
      : state_(new State{devPtr_base, size, file_offset, devPtr_offset, 0, stream, nullptr, false}) {}

  // Returns the arguments for the pointer forms of read_async and write_async. The pointers point into this future.
  std::tuple<void*, std::size_t*, off_t*, off_t*, ssize_t*, CUstream> get_args() const {
    State& state = checked_state();
    return {state.base, &state.size, &state.file_offset, &state.buffer_offset, &state.done, state.stream};
  }

  // Waits for the stream, and returns the number of bytes or throws the failure.
  std::size_t check_bytes_done() { return checked_state().finish(); }

 private:
  friend class FileHandle;

  struct State {
    void* base;
    std::size_t size;
    off_t file_offset, buffer_offset;
    ssize_t done;
    CUstream stream;
    detail::Request request;
    bool has_waited;

    std::size_t finish() {
      if (!std::exchange(has_waited, true)) detail::check_transfer(kvikio_stream_synchronize(stream));
      if (request) done = static_cast<ssize_t>(detail::wait_for_full_count(request, size));
      KVIKIO_CUFILE_CHECK_BYTES_DONE(done);
      return static_cast<std::size_t>(done);
    }

    // This waits, since programs drop a future unread and then use the stream's results.
    ~State() {
      try {
        if (!has_waited) finish();
      } catch (std::exception const& failure) {
        detail::print_error(failure.what());
      }
      kvikio_future_free(request.release());
    }
  };

  State& checked_state() const {
    KVIKIO_EXPECT(state_, "the StreamFuture is empty");
    return *state_;
  }

  std::unique_ptr<State> state_;
};

// Loads the kernels that the stream's first transfer would wait for. KvikIO needs this call for cuFile.
inline void stream_register(CUstream stream, unsigned /* flags */) {
  detail::check_transfer(kvikio_context_prepare_stream(nullptr, stream));
}

// Does nothing, since the library keeps no state for a single stream.
inline void stream_deregister(CUstream) {}

}  // namespace rs_1
}  // namespace kvikio
