#include "report.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>
#include <stdexcept>

namespace {

// Tries each tuning once, and keeps the fastest few: one sample is too noisy to pick the winner.
std::vector<Library> shortlist(Workbench& bench, Row const& row) {
  constexpr size_t kFinalists = 3;
  bench.verifies = false;
  std::multimap<double, Library> ranking;
  for (auto const& tuning : row.tunings) ranking.emplace(row.measure(tuning), tuning);
  bench.verifies = true;
  std::vector<Library> best;
  for (auto const& [time, tuning] : ranking) {
    if (best.size() < kFinalists) best.push_back(tuning);
  }
  return best;
}

}  // namespace

std::vector<Library> grid(std::vector<unsigned> const& threads, std::vector<size_t> const& tasks) {
  std::vector<Library> tunings;
  for (unsigned count : threads) {
    for (size_t task : tasks) tunings.push_back(peer_tuned(count, task));
  }
  return tunings;
}

std::string format_result(double time, size_t bytes) {
  char text[32];
  if (bytes) {
    std::snprintf(text, sizeof text, "%.2f GB/s", bytes / time / 1e9);
  } else {
    bool const small = time < 2e-3;
    std::snprintf(text, sizeof text, "%.1f %s", time * (small ? 1e6 : 1e3), small ? "us" : "ms");
  }
  return text;
}

double run(Workbench& bench, Row const& row) {
  std::vector<Library> libraries{row.own, peer_as_shipped()};
  for (auto const& tuning : shortlist(bench, row)) libraries.push_back(tuning);
  std::vector<std::vector<double>> samples(libraries.size());
  for (size_t round = 0; round < row.rounds; ++round) {
    for (size_t turn = 0; turn < libraries.size(); ++turn) {
      size_t const side = (round + turn) % libraries.size();
      samples[side].push_back(row.measure(libraries[side]));
    }
  }
  std::vector<double> times;
  for (auto const& one : samples) times.push_back(median(one));
  size_t const best = std::min_element(times.begin() + 1, times.end()) - times.begin();
  std::printf("| %s | %s | %s | %s (%s) | %.2f | %.2f |\n", row.work.c_str(),
              format_result(times[0], row.bytes).c_str(), format_result(times[1], row.bytes).c_str(),
              format_result(times[best], row.bytes).c_str(), libraries[best].name.c_str(), times[1] / times[0],
              times[best] / times[0]);
  return times[0];
}

void show_beside_limit(std::string const& work, char const* limit, size_t bytes, double time, double least) {
  std::printf("| %s | %s | | %s (%s) | | %.2f |\n", work.c_str(), format_result(time, bytes).c_str(),
              format_result(least, bytes).c_str(), limit, least / time);
}

void run_beside_link(Workbench& bench, Row row) {
  // The link's rate drifts, so it is sampled beside each of this library's samples.
  std::vector<double> copies;
  row.measure = [&, measure = row.measure](Library const& library) {
    if (library.name == ours().name) copies.push_back(bench.pinned_copy(row.bytes));
    return measure(library);
  };
  double const time = run(bench, row);
  show_beside_limit("The same, beside a pinned copy", "the link", row.bytes, time, median(copies));
}

pid_t start_self(std::vector<std::string> arguments, std::function<void()> const& prepare) {
  arguments.insert(arguments.begin(), "compare");
  std::vector<char*> list;
  for (auto& argument : arguments) list.push_back(argument.data());
  list.push_back(nullptr);
  pid_t const child = fork();
  if (child < 0) throw std::runtime_error("cannot start a process");
  if (child > 0) return child;
  prepare();
  execv("/proc/self/exe", list.data());
  _exit(127);
}

// This avoids getrusage, whose figure is inherited from the parent.
size_t peak_resident() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {}
  status >> word;
  return std::stoul(word) * KiB;
}

void reset_peak_resident() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
}
