// Cases that only this library runs, since NVIDIA's crashes, hangs or refuses.
#include <sys/wait.h>

#include <kvikio/batch.hpp>
#include <kvikio/cufile/driver.hpp>
#include <kvikio/file_handle.hpp>
#include <kvikio/mmap.hpp>
#include <numeric>

#include "clients/client.hpp"

namespace {

using kvikio::FileHandle;

Client const handles_in_flight("handles_in_flight", [] {
  constexpr std::size_t parts = 300, size = 20 * KiB;
  Bytes const bytes = random_bytes(parts * size, 1);
  DeviceBuffer const source(bytes), target(bytes.size());
  std::vector<std::future<std::size_t>> transfers;
  {
    FileHandle file("first", "w");
    transfers.push_back(file.pwrite(source.data(), bytes.size()));
    FileHandle const moved(std::move(file));
  }
  FileHandle file("second", "w");
  file = FileHandle("first");
  for (std::size_t at = 0; at < bytes.size(); at += size) transfers.push_back(file.pread(target.data() + at, size, at));
  file = FileHandle();
  for (auto& transfer : transfers) REQUIRE(kvikio::is_future_done(transfer) && transfer.get() > 0);
  REQUIRE(target.bytes() == bytes && contents("second").empty());
  REQUIRE(throws<kvikio::CUfileException>("closed", [&] { file.pread(target.data(), 1).get(); }));
  REQUIRE(!throws<kvikio::GenericSystemError>("(os error", [] { FileHandle("missing"); }));
  REQUIRE(throws<kvikio::GenericSystemError>("missing\": No such file", [] { FileHandle("missing"); }));

  Stream const stream;
  kvikio::StreamFuture orphan = FileHandle("third", "w").write_async(source.data(), bytes.size(), 0, 0, stream);
  REQUIRE(orphan.check_bytes_done() == bytes.size() && contents("third") == bytes);
});

Client const batches("batches", [] {
  Bytes const bytes = make_file("data", MiB);
  FileHandle input("data"), output("copy", "w");
  DeviceBuffer const source(bytes), target(MiB);
  std::vector<kvikio::BatchOp> operations;
  for (off_t at = 0; at < off_t{MiB}; at += 128 * KiB) {
    operations.push_back({input, target.data(), at, at, 128 * KiB, CUFILE_READ});
    operations.push_back({output, source.data(), at, at, 128 * KiB, CUFILE_WRITE});
  }
  REQUIRE(throws<kvikio::CUfileException>("max_num_events", [&] { kvikio::BatchHandle(3).submit(operations); }));
  kvikio::BatchHandle first(16);
  first.submit(operations);
  kvikio::BatchHandle batch(std::move(first));
  REQUIRE(first.closed() && batch.status(5, 5).size() == 5);
  auto const rest = batch.status(16, 16);
  REQUIRE(rest.size() == 11 && batch.status(1, 1).empty());
  for (auto const& event : rest) REQUIRE(event.status == CUFILE_COMPLETE && event.ret == 128 * KiB);
  REQUIRE(target.bytes() == bytes && contents("copy") == bytes);

  FileHandle full("/dev/full", "r+");
  batch.submit({{full, source.data(), 0, 0, KiB, CUFILE_WRITE}});
  auto const failure = batch.status(1, 1).at(0);
  REQUIRE(failure.status == CUFILE_FAILED && static_cast<ssize_t>(failure.ret) == -ENOSPC);

  batch.submit(operations);
  batch.cancel();
  REQUIRE(batch.status(1, 16).empty());
  batch.submit({{input, target.data(), 0, 0, KiB, CUFILE_READ}, {full, source.data(), 0, 0, KiB, CUFILE_WRITE}});
  REQUIRE(kvikio_file_sync(full.native_handle()) != KVIKIO_OK);
  REQUIRE(throws<kvikio::CUfileException>("No space", [&] { batch.cancel(); }) && batch.status(1, 16).empty());
});

Client const shrinking_mapping("shrinking_mapping", [] {
  Bytes host = make_file("data", MiB);
  kvikio::MmapHandle mapping("data");
  REQUIRE(::truncate("data", KiB) == 0);
  REQUIRE(throws<kvikio::CUfileException>("EOF", [&] { mapping.read(host.data()); }));
});

Client const waiting_in_the_pool("waiting_in_the_pool", [] {
  kvikio::defaults::set_num_threads(1);
  Bytes const bytes = make_file("data", MiB);
  Bytes host(MiB);
  FileHandle file("data");
  auto& pool = kvikio::defaults::thread_pool();
  pool.submit_task([&] { file.pread(host.data(), MiB).get(); }).get();
  REQUIRE(host == bytes);
  auto const sums = pool.submit_blocks(0, 10, [](int from, int to) { return to * (to - 1) / 2 - from * (from - 1) / 2; }, 3).get();
  REQUIRE(sums.size() == 3 && std::accumulate(sums.begin(), sums.end(), 0) == 45);
});

Client const resizing_the_pool("resizing_the_pool", [] {
  auto& pool = kvikio::defaults::thread_pool();
  auto const resize = [&] {
    for (unsigned round = 0; round < 100; ++round) {
      kvikio::defaults::set_num_threads(1 + round % 3);
      REQUIRE(!pool.submit_blocks(0, 9, [](int, int) { return 0; }).get().empty());
    }
  };
  auto other = std::async(std::launch::async, resize);
  resize();
  other.get();
  auto inside = pool.submit_task([] { kvikio::defaults::set_num_threads(2); });
  REQUIRE(throws<std::logic_error>("cannot resize", [&] { inside.get(); }));
});

Client const dropping_a_future("dropping_a_future", [] {
  make_file("data", KiB);
  DeviceBuffer const device(2 * KiB);
  FileHandle file("data");
  Stream const stream;
  std::atomic<bool> has_run{false};
  {
    auto const future = file.read_async(device.data(), KiB, 0, 0, stream);
    auto const later = [](void* flag) { ::usleep(50000), *static_cast<std::atomic<bool>*>(flag) = true; };
    CUDA(cuLaunchHostFunc(stream, later, &has_run));
  }
  REQUIRE(has_run);

  std::size_t size = 2 * KiB;
  off_t zero = 0;
  ssize_t done = -1;
  REQUIRE(throws<kvikio::CUfileException>("EOF", [&] { file.read_async(device.data(), &size, &zero, &zero, &done, nullptr); }));
  file.read_async(nullptr, &(size = 0), &zero, &zero, &done, stream);
  REQUIRE(done == 0);
});

Client const forking("forking", [] {
  Bytes const bytes = make_file("data", 5 * MiB);
  Bytes host(bytes.size());
  FileHandle file("data");
  file.pread(host.data(), MiB).get();
  if (::fork() == 0) _exit(file.pread(host.data(), host.size()).get() != host.size() || host != bytes);
  int status;
  REQUIRE(::wait(&status) > 0 && status == 0);
});

Client const insisting_on_cufile("insisting_on_cufile", [] {
  Bytes const bytes = make_file("data", MiB);
  DeviceBuffer const device(MiB);
  auto const open = [] { return FileHandle("data", "r", FileHandle::m644, kvikio::CompatMode::OFF); };
  if (!kvikio::is_cufile_library_available()) {
    REQUIRE(throws<kvikio::CUfileException>("libcufile.so.0", open));
    return note("cuFile", "missing");
  }
  FileHandle file = open();
  REQUIRE(file.handle() && !file.get_compat_mode_manager().is_compat_mode_preferred());
  REQUIRE(file.pread(device.data(), MiB).get() == MiB && device.bytes() == bytes);
  kvikio::DriverInitializer const driver;
  REQUIRE(kvikio::DriverProperties().get_max_device_cache_size() > 0);
  kvikio::CUFileHandleWrapper wrapper;
  kvikio::FileWrapper const other("data", "r", true, 0);
  REQUIRE(wrapper.register_handle(other.fd())->err == CU_FILE_SUCCESS && !wrapper.register_handle(other.fd()));
  REQUIRE(kvikio::cuFileAPI::instance().Read(wrapper.handle(), device.data(), 4 * KiB, 4 * KiB, 0) == 4 * KiB);
  REQUIRE(slice(device.bytes(), 0, 4 * KiB) == slice(bytes, 4 * KiB, 4 * KiB));
  note("cuFile", "used");
});

}  // namespace
