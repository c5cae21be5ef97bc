// The rows for which each sample is a new process.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <stdexcept>

#include "report.hpp"

int first_use(std::string const& library_name, std::string const& path, size_t size) {
  start_cuda();
  char* device = device_buffer(size);
  std::map<std::string, Library> const known{
      {ours().name, ours()},
      {peer_as_shipped().name, peer_as_shipped()},
      {peer_tuned(16, 4 * MiB).name, peer_tuned(16, 4 * MiB)},
      {peer_tuned(4, 4 * MiB).name, peer_tuned(4, 4 * MiB)}};
  size_t const resident = peak_resident();
  std::unique_ptr<File> file;
  double const open = seconds([&] { file = known.at(library_name).open(path, "r", false); });
  double const read = seconds([&] { file->read(device, size, 0); });
  size_t const growth = peak_resident() - resident;
  expect_data_on_device(device, size);
  std::printf("%g %g %zu %zu\n", open, read, growth, library_name == ours().name ? our_peak_pinned_bytes() : 0);
  return 0;
}

namespace {

struct FirstUse {
  double open, read;
  size_t resident_growth, pinned;
};

FirstUse in_fresh_process(Library const& library, std::string const& path, size_t size) {
  int pipe_ends[2];
  if (pipe(pipe_ends) != 0) throw std::runtime_error("cannot make a pipe");
  pid_t const child = start_self({"--first-use", library.name, path, std::to_string(size)},
                                 [&] { dup2(pipe_ends[1], STDOUT_FILENO); });
  close(pipe_ends[1]);
  FILE* output = fdopen(pipe_ends[0], "r");
  FirstUse result;
  int const fields = std::fscanf(output, "%lf %lf %zu %zu", &result.open, &result.read,
                                 &result.resident_growth, &result.pinned);
  std::fclose(output);
  waitpid(child, nullptr, 0);
  if (fields != 4) throw std::runtime_error("a fresh process failed with " + library.name);
  return result;
}

}  // namespace

void first_open_row(Workbench& bench) {
  auto open = [&](Library const& library) { return in_fresh_process(library, bench.path(), MiB).open; };
  run(bench, {"First open", 0, open, {}});
}

void first_read_rows(Workbench& bench) {
  auto read = [&](Library const& library) { return in_fresh_process(library, bench.path(), 64 * MiB).read; };
  run(bench, {"First 64 MiB read", 0, read, grid({4, 16}, {4 * MiB})});
  for (size_t size : {256 * MiB, 4 * GiB}) {
    auto const our = in_fresh_process(ours(), bench.path(), size);
    auto const shipped = in_fresh_process(peer_as_shipped(), bench.path(), size);
    auto const tuned = in_fresh_process(peer_tuned(16, 4 * MiB), bench.path(), size);
    std::printf("| Memory to read %zu MiB | %zu MiB (%zu pinned) | %zu MiB | %zu MiB (%s) | | |\n",
                size / MiB, our.resident_growth / MiB, our.pinned / MiB, shipped.resident_growth / MiB,
                tuned.resident_growth / MiB, peer_tuned(16, 4 * MiB).name.c_str());
  }
}
