// Runs this library and NVIDIA's libkvikio in turn, and prints medians and ratios.
// docs/performance.md gives the method.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <thread>

#include "report.hpp"

namespace {

int compare(std::vector<std::string> const& arguments) {
  std::vector<std::pair<std::string, void (*)(Workbench&)>> const groups{
      {"cached", cached_rows},         {"single", single_read_rows}, {"first-open", first_open_row},
      {"first-read", first_read_rows}, {"uncached", uncached_rows},  {"write", write_rows},
      {"batch", batch_rows},           {"stream", stream_rows},      {"strided", strided_rows},
      {"scale", scale_rows},           {"drop-in", drop_in_rows},    {"cores", few_cores_rows},
      {"processes", shared_gpu_rows},  {"beside", beside_rows},      {"snapshot", snapshot_rows}};
  auto const chosen = [&](auto const& group) {
    return arguments.size() == 1 || std::count(arguments.begin() + 1, arguments.end(), group.first);
  };
  size_t const count = arguments.empty() ? 0 : std::count_if(groups.begin(), groups.end(), chosen);
  if (count == 0 || count < arguments.size() - 1) {
    std::cerr << "usage: compare FOLDER";
    for (auto const& group : groups) std::cerr << " [" << group.first << ']';
    std::cerr << '\n';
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

// Runs the benchmark, or the role that start_self has given this child process.
int dispatch(std::vector<std::string> const& words) {
  auto const is = [&](char const* role, size_t count) { return words.size() == count && words[0] == role; };
  if (is("--first-use", 4)) return first_use(words[1], words[2], std::stoul(words[3]));
  if (is("--few-cores", 3)) return on_few_cores(words[1], std::stoul(words[2]));
  if (is("--beside-others", 4)) return on_shared_gpu(words[1], std::stoul(words[2]), std::stoi(words[3]));
  return compare(words);
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::vector<std::string> const arguments(argv + 1, argv + argc);
  int status = 1;
  try {
    status = dispatch(arguments);
  } catch (std::exception const& error) {
    std::cerr << "compare: " << error.what() << '\n';
  }
  // The peer can crash in its teardown.
  _exit(status);
}
