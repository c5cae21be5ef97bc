// The macros, functions and pools that programs use beside the transfers.
#include <fcntl.h>

#include <kvikio/bounce_buffer.hpp>
#include <kvikio/buffer.hpp>
#include <kvikio/error.hpp>
#include <kvikio/file_utils.hpp>
#include <kvikio/shim/cuda.hpp>
#include <kvikio/utils.hpp>

#include "client.hpp"

namespace {

#define NOTE_STATEMENT(...) note_outcome(#__VA_ARGS__, [&] { __VA_ARGS__; })

#define AS_STATEMENT(statement) statement
#define FORWARD(statement) AS_STATEMENT(statement)

Client const macros("macros", [] {
  NOTE_STATEMENT(KVIKIO_EXPECT(true, "fine"));
  NOTE_STATEMENT(KVIKIO_EXPECT(false, std::string("wrong")));
  NOTE_STATEMENT(KVIKIO_EXPECT(false, "wrong", std::out_of_range));
  NOTE_STATEMENT(KVIKIO_FAIL("wrong"));
  NOTE_STATEMENT(KVIKIO_FAIL("wrong", std::logic_error));
  NOTE_STATEMENT(errno = EIO; KVIKIO_FAIL("wrong", kvikio::GenericSystemError));
  NOTE_STATEMENT(KVIKIO_CUDA_DRIVER_TRY(CUDA_SUCCESS));
  NOTE_STATEMENT(KVIKIO_CUDA_DRIVER_TRY(CUDA_ERROR_INVALID_VALUE));
  NOTE_STATEMENT(KVIKIO_CUDA_DRIVER_TRY(CUDA_ERROR_INVALID_VALUE, std::runtime_error));
  CUfileError_t const refusal{CU_FILE_INTERNAL_ERROR, CUDA_SUCCESS};
  NOTE_STATEMENT(KVIKIO_CUFILE_TRY(refusal));
  NOTE_STATEMENT(KVIKIO_CUFILE_CHECK_BYTES_DONE(0));
  NOTE_STATEMENT(KVIKIO_CUFILE_CHECK_BYTES_DONE(-EIO));
  NOTE_STATEMENT(FORWARD(KVIKIO_SYSCALL_CHECK(::fcntl(1, F_GETFL))));
  NOTE_STATEMENT(KVIKIO_SYSCALL_CHECK(::fcntl(-1, F_GETFL), "flags"));
  NOTE_STATEMENT(errno = ENOMEM; KVIKIO_SYSCALL_CHECK(static_cast<void*>(nullptr), "map", static_cast<void*>(nullptr)));
});

Client const pointers("pointers", [] {
  DeviceBuffer const device(MiB);
  CUcontext current;
  CUDA(cuCtxGetCurrent(&current));
  NOTE(kvikio::is_cuda_available());
  NOTE(kvikio::get_device_ordinal_from_pointer(device.address()));
  NOTE(kvikio::get_primary_cuda_context(0) == current);
  NOTE(kvikio::get_context_from_pointer(device.data() + 5) == current);
  NOTE(kvikio::get_context_associated_pointer(device.address()) == current);
  NOTE(kvikio::current_context_can_access_pointer(device.address()));
  auto const allocation = kvikio::get_alloc_info(device.data() + 5);
  REQUIRE(allocation == std::make_tuple(device.data(), MiB, 5u));
  NOTE(kvikio::memory_register(device.data() + 5));
  NOTE(kvikio::memory_deregister(device.data() + 5));

  CUDA(cuCtxSetCurrent(nullptr));
  CUcontext inside, after;
  {
    kvikio::PushAndPopContext const pushed(current);
    KVIKIO_CUDA_DRIVER_TRY(kvikio::cudaAPI::instance().CtxGetCurrent(&inside));
  }
  CUDA(cuCtxGetCurrent(&after));
  REQUIRE(inside == current && after == nullptr);
  CUDA(cuCtxSetCurrent(current));

  NOTE(kvikio::get_page_size());
  NOTE(kvikio::convert_size2off(std::size_t(-1)));
  NOTE(kvikio::convert_size2ssize(12));
  NOTE(kvikio::convert_to_64bit(-3));
  NOTE(kvikio::is_future_done(kvikio::make_ready_future(1)));
  NOTE(kvikio::is_future_done(std::future<int>()));
});

Client const descriptors("descriptors", [] {
  make_file("data", 10 * KiB);
  kvikio::FileWrapper file("data", "r+", false, 0644);
  NOTE(kvikio::open_flags(file.fd()) & O_ACCMODE);
  NOTE(kvikio::get_file_size(file.fd()));
  NOTE(kvikio::get_page_cache_info(file.fd()).second);
  kvikio::FileWrapper const moved(std::move(file));
  NOTE(file.opened());
  NOTE(moved.opened());
  NOTE(kvikio::open_fd_parse_flags("w+", false) & (O_ACCMODE | O_CREAT | O_TRUNC));
  NOTE(kvikio::open_fd("missing", "r", false, 0));
  NOTE(kvikio::open_flags(-1));
  NOTE(kvikio::get_file_size("missing"));
  NOTE(kvikio::get_block_device_info("missing").name);
});

template <typename Pool>
void use_pool() {
  kvikio::defaults::set_bounce_buffer_size(MiB);
  Pool& pool = Pool::instance();
  {
    auto const one = pool.get(), other = pool.get();
    REQUIRE(one.get() != other.get() && one.get(5) == static_cast<char*>(one.get()) + 5);
    std::memset(one.get(), 1, one.size());
    NOTE(one.size());
    NOTE(reinterpret_cast<std::uintptr_t>(one.get()) % kvikio::get_page_size());
  }
  NOTE(pool.num_free_buffers());
  kvikio::defaults::set_bounce_buffer_size(2 * MiB);
  NOTE(pool.get().size());
  NOTE(pool.clear());
}

Client const pools("pools", [] {
  use_pool<kvikio::PageAlignedBounceBufferPool>();
  use_pool<kvikio::CudaPageAlignedPinnedBounceBufferPool>();
});

}  // namespace
