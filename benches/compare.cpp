// Runs this library and NVIDIA's libkvikio in turn, and prints medians and ratios.
// docs/performance.md gives the method.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <thread>

#include "workbench.hpp"

namespace {

using namespace std::chrono_literals;
using Measure = std::function<double(Library const&)>;

struct Row {
  std::string work;
  // 0 to show a time, and not a rate.
  size_t bytes;
  Measure measure;
  std::vector<Library> tunings;
  size_t rounds = 7;
};

std::vector<Library> grid(std::vector<unsigned> const& threads, std::vector<size_t> const& tasks) {
  std::vector<Library> tunings;
  for (unsigned count : threads) {
    for (size_t task : tasks) tunings.push_back(peer_tuned(count, task));
  }
  return tunings;
}

std::string shown(double time, size_t bytes) {
  char text[32];
  if (bytes) {
    std::snprintf(text, sizeof text, "%.2f GB/s", bytes / time / 1e9);
  } else {
    bool const small = time < 2e-3;
    std::snprintf(text, sizeof text, "%.1f %s", time * (small ? 1e6 : 1e3), small ? "us" : "ms");
  }
  return text;
}

// Tries each tuning once, and keeps the fastest few: one sample is too noisy to pick the winner.
std::vector<Library> shortlist(Workbench& bench, Row const& row) {
  constexpr size_t kFinalists = 3;
  bench.checking = false;
  std::multimap<double, Library> ranking;
  for (auto const& tuning : row.tunings) ranking.emplace(row.measure(tuning), tuning);
  bench.checking = true;
  std::vector<Library> best;
  for (auto const& [time, tuning] : ranking) {
    if (best.size() < kFinalists) best.push_back(tuning);
  }
  return best;
}

// Prints the row, and returns this library's time.
double run(Workbench& bench, Row const& row) {
  std::vector<Library> field{ours(), peer_as_shipped()};
  for (auto const& tuning : shortlist(bench, row)) field.push_back(tuning);
  std::vector<std::vector<double>> samples(field.size());
  for (size_t round = 0; round < row.rounds; ++round) {
    for (size_t turn = 0; turn < field.size(); ++turn) {
      size_t const who = (round + turn) % field.size();
      samples[who].push_back(row.measure(field[who]));
    }
  }
  std::vector<double> times;
  for (auto const& one : samples) times.push_back(median(one));
  size_t const best = std::min_element(times.begin() + 1, times.end()) - times.begin();
  std::printf("| %s | %s | %s | %s (%s) | %.2f | %.2f |\n", row.work.c_str(),
              shown(times[0], row.bytes).c_str(), shown(times[1], row.bytes).c_str(),
              shown(times[best], row.bytes).c_str(), field[best].name.c_str(), times[1] / times[0],
              times[best] / times[0]);
  return times[0];
}

void show_beside_limit(char const* way, char const* limit, size_t bytes, double time, double least) {
  std::printf("| The same, beside %s | %s | | %s (%s) | | %.2f |\n", way, shown(time, bytes).c_str(),
              shown(least, bytes).c_str(), limit, least / time);
}

// Not getrusage, whose figure is inherited from the parent.
size_t peak_resident() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {}
  status >> word;
  return std::stoul(word) * KiB;
}

// The body of a fresh process: prints how long its first open and read take, and its memory.
int first_use(std::string const& who, std::string const& path, size_t size) {
  start_cuda();
  char* device = device_buffer(size);
  std::map<std::string, Library> const known{
      {ours().name, ours()},
      {peer_as_shipped().name, peer_as_shipped()},
      {peer_tuned(16, 4 * MiB).name, peer_tuned(16, 4 * MiB)},
      {peer_tuned(4, 4 * MiB).name, peer_tuned(4, 4 * MiB)}};
  size_t const resident = peak_resident();
  std::unique_ptr<File> file;
  double const open = seconds([&] { file = known.at(who).open(path, "r", false); });
  double const read = seconds([&] { file->read(device, size, 0); });
  size_t const growth = peak_resident() - resident;
  expect_data_on_device(device, size);
  std::printf("%g %g %zu %zu\n", open, read, growth, who == ours().name ? our_peak_pinned_bytes() : 0);
  return 0;
}

struct FirstUse {
  double open, read;
  size_t resident_growth, pinned;
};

FirstUse in_fresh_process(Library const& library, std::string const& path, size_t size) {
  std::string const size_text = std::to_string(size);
  int pipe_ends[2];
  if (pipe(pipe_ends) != 0) throw std::runtime_error("cannot make a pipe");
  pid_t const child = fork();
  if (child == 0) {
    dup2(pipe_ends[1], STDOUT_FILENO);
    execl("/proc/self/exe", "compare", "--first-use", library.name.c_str(), path.c_str(),
          size_text.c_str(), nullptr);
    _exit(127);
  }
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

void cached_rows(Workbench& bench) {
  // The link's rate drifts, so it is sampled beside each of this library's samples.
  std::vector<double> copies;
  auto whole = [&](Library const& library) {
    if (library.name == ours().name) copies.push_back(bench.pinned_copy(4 * GiB));
    return bench.cached_reads(library, 4 * GiB, 1);
  };
  auto const tunings = grid({8, 12, 16, 24, 32}, {MiB, 2 * MiB, 4 * MiB, 8 * MiB, 16 * MiB});
  double const time = run(bench, {"4 GiB, cached", 4 * GiB, whole, tunings});
  show_beside_limit("a pinned copy", "the link", 4 * GiB, time, median(copies));
}

void single_read_rows(Workbench& bench) {
  auto row = [&](std::string work, size_t size, size_t count, std::chrono::microseconds pause) {
    auto tunings = size < MiB ? grid({1, 4}, {16 * KiB, 4 * MiB})
                              : grid({4, 8, 12, 16}, {128 * KiB, 256 * KiB, 512 * KiB, MiB, 2 * MiB});
    tunings.push_back(peer_on_calling_thread());
    auto reads = [&](Library const& library) { return bench.cached_reads(library, size, count, pause); };
    run(bench, {work, 0, reads, tunings});
  };
  row("One 16 MiB read", 16 * MiB, 32, 0ms);
  row("One 4 MiB read", 4 * MiB, 64, 0ms);
  row("One 16 MiB read, after 2 ms idle", 16 * MiB, 32, 2ms);
  row("One 4 MiB read, after 2 ms idle", 4 * MiB, 64, 2ms);
  row("One 64 KiB read", 64 * KiB, 2000, 0ms);
  row("One 4 KiB read", 4 * KiB, 2000, 0ms);
}

// A disk's samples scatter by more than the libraries differ.
constexpr size_t kDiskRounds = 15;

std::vector<Library> disk_grid() { return grid({4, 8, 16, 32}, {MiB, 4 * MiB, 16 * MiB}); }

void uncached_rows(Workbench& bench) {
  for (bool direct : {false, true}) {
    auto read = [&](Library const& library) { return bench.uncached_read(library, GiB, direct); };
    run(bench, {direct ? "1 GiB, not cached, direct" : "1 GiB, not cached, buffered", GiB, read,
                disk_grid(), kDiskRounds});
  }
}

void write_rows(Workbench& bench) {
  std::map<std::pair<unsigned, size_t>, std::vector<double>> plain{
      {{4, 16 * MiB}, {}}, {{16, 2 * MiB}, {}}};
  auto write = [&](Library const& library) {
    for (auto& [way, samples] : plain) {
      if (library.name == ours().name) samples.push_back(bench.plain_synced_write(GiB, way.first, way.second));
    }
    return bench.synced_write(library, GiB);
  };
  double const time = run(bench, {"1 GiB, written and synced", GiB, write, disk_grid(), kDiskRounds});
  std::vector<double> limits;
  for (auto const& [way, samples] : plain) limits.push_back(median(samples));
  show_beside_limit("plain direct writes", "the disk", GiB, time, std::ranges::min(limits));
}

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

int compare(std::vector<std::string> const& arguments) {
  std::vector<std::pair<std::string, void (*)(Workbench&)>> const groups{
      {"cached", cached_rows},         {"single", single_read_rows}, {"first-open", first_open_row},
      {"first-read", first_read_rows}, {"uncached", uncached_rows},  {"write", write_rows}};
  auto const chosen = [&](auto const& group) {
    return arguments.size() == 1 || std::count(arguments.begin() + 1, arguments.end(), group.first);
  };
  size_t const count = arguments.empty() ? 0 : std::count_if(groups.begin(), groups.end(), chosen);
  if (count == 0 || count < arguments.size() - 1) {
    std::cerr << "usage: compare FOLDER [cached] [single] [first-open] [first-read] [uncached] [write]\n";
    return 2;
  }
  std::printf("%s, %u cores\n\n", start_cuda().c_str(), std::thread::hardware_concurrency());
  Workbench bench(arguments[0], 4 * GiB);
  std::puts("| Work | This library | Peer as shipped | Peer at its best | Times shipped | Times best |");
  std::puts("|---|---|---|---|---|---|");
  for (auto const& group : groups) {
    if (chosen(group)) group.second(bench);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::vector<std::string> const arguments(argv + 1, argv + argc);
  int status = 1;
  try {
    bool const is_child = arguments.size() == 4 && arguments[0] == "--first-use";
    status = is_child ? first_use(arguments[1], arguments[2], std::stoul(arguments[3])) : compare(arguments);
  } catch (std::exception const& error) {
    std::cerr << "compare: " << error.what() << '\n';
  }
  // The peer can crash in its teardown.
  _exit(status);
}
