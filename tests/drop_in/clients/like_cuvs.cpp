// Saves and loads an index, as a vector search library does: with GDS if it can, and durably.
#include <sys/stat.h>
#include <unistd.h>

#include <kvikio/compat_mode.hpp>
#include <kvikio/file_handle.hpp>

#include "client.hpp"

namespace {

kvikio::FileHandle open_index(char const* flags) {
  try {
    // NVIDIA's library would abort without cuFile.
    if (!kvikio::is_cufile_available()) throw std::runtime_error("no cuFile");
    return kvikio::FileHandle("index", flags, kvikio::FileHandle::m644, kvikio::CompatMode::OFF);
  } catch (std::exception const&) {
    return kvikio::FileHandle("index", flags, kvikio::FileHandle::m644, kvikio::CompatMode::ON);
  }
}

Client const client("like_cuvs", [] {
  Bytes const header = random_bytes(4 * KiB, 2), vectors = random_bytes(6 * MiB + 12, 3);
  DeviceBuffer const saved(vectors), loaded(vectors.size());
  NOTE(kvikio::is_host_memory(header.data()));
  NOTE(kvikio::is_host_memory(saved.data()));

  kvikio::FileHandle file = open_index("w");
  NOTE(file.pwrite(header.data(), header.size()).get());
  NOTE(file.pwrite(saved.data(), vectors.size(), header.size(), MiB).get());
  struct stat status {};
  REQUIRE(::fdatasync(file.fd()) == 0 && ::fstat(file.fd(false), &status) == 0);
  note("size", status.st_size);
  note("permissions", status.st_mode & 0777);
  REQUIRE(file.fd(true) == -1 || ::fdatasync(file.fd(true)) == 0);
  file.close();
  NOTE(file.closed());
  NOTE(file.fd());

  file = open_index("r");
  NOTE(file.nbytes());
  NOTE(kvikio::get_file_size("index"));
  NOTE(file.pread(loaded.data(), vectors.size(), header.size()).get());
  REQUIRE(loaded.bytes() == vectors);
});

}  // namespace
