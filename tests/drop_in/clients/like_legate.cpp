// Tasks that each move one tile on their stream, as a distributed runtime has them.
#ifndef IS_NVIDIA
// The runtime builds the library in another namespace. NVIDIA's prebuilt wheel has only `kvikio`.
#define kvikio kvikio_of_the_runtime
#endif

#include <kvikio/file_handle.hpp>
#include <string_view>
#include <thread>

#include "client.hpp"

namespace {

static_assert(!std::is_constructible_v<kvikio::FileHandle, std::string_view, std::string>);
static_assert(!std::is_constructible_v<kvikio::FileHandle, std::string_view>);

constexpr std::size_t tiles = 3, tile_size = MiB + 8;

template <typename Task>
void on_each_tile(Task const& task) {
  CUcontext context;
  CUDA(cuCtxGetCurrent(&context));
  std::vector<std::thread> threads;
  for (std::size_t tile = 0; tile < tiles; ++tile) {
    threads.emplace_back([&, tile] {
      CUDA(cuCtxSetCurrent(context));
      task(tile * tile_size, Stream());
    });
  }
  for (auto& thread : threads) thread.join();
}

Client const client("like_legate", [] {
  Bytes const array = random_bytes(tiles * tile_size, 4);
  make_file("array", 0);
  on_each_tile([&](std::size_t offset, CUstream stream) {
    DeviceBuffer const tile(slice(array, offset, tile_size));
    kvikio::FileHandle file{"array", "r+"};
    static_cast<void>(file.write_async(tile.data(), tile_size, static_cast<off_t>(offset), 0, stream));
  });
  REQUIRE(contents("array") == array);

  on_each_tile([&](std::size_t offset, CUstream stream) {
    DeviceBuffer const tile(tile_size);
    kvikio::FileHandle file{"array", "r"};
    static_cast<void>(file.read_async(tile.data(), tile_size, static_cast<off_t>(offset), 0, stream));
    REQUIRE(tile.bytes() == slice(array, offset, tile_size));
  });

  Bytes on_host(tile_size);
  NOTE(kvikio::FileHandle{"array", "r"}.pread(on_host.data(), tile_size, tile_size).get());
  REQUIRE(on_host == slice(array, tile_size, tile_size));
});

}  // namespace
