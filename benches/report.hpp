// Running the libraries in turn on one kind of work, and printing a row of the table.
#pragma once

#include <sys/types.h>

#include "workbench.hpp"

// One row of the table. `measure` runs the work once with a library, and returns the seconds.
struct Row {
  std::string work;
  // The bytes that the work moves, or 0 to show a time and not a rate.
  size_t bytes;
  std::function<double(Library const&)> measure;
  // The peer's settings, among which the best is searched.
  std::vector<Library> tunings;
  size_t rounds = 7;
  // The library whose result goes in the column "This library".
  Library own = ours();
};

// Returns the peer with each combination of a thread count and a task size.
std::vector<Library> grid(std::vector<unsigned> const& threads, std::vector<size_t> const& tasks);
// Returns distinct blocks from all over the file, which lie side by side on the device.
std::vector<Range> scattered(size_t count, size_t size);
// Formats a rate, or a time if `bytes` is 0.
std::string format_result(double time, size_t bytes);

// Prints the row, and returns this library's time.
double run(Workbench& bench, Row const& row);
// Prints this library's time beside the least that the `limit` allows.
void show_beside_limit(std::string const& work, char const* limit, size_t bytes, double time, double least);
// Prints the row, and then a second that compares this library with a plain copy from pinned memory.
void run_beside_link(Workbench& bench, Row row);

// Returns the process's peak resident memory in bytes, since the last reset.
size_t peak_resident();
void reset_peak_resident();

// Each of these runs and prints one group of rows, which the command line can name.
void cached_rows(Workbench& bench);
void single_read_rows(Workbench& bench);
void uncached_rows(Workbench& bench);
void write_rows(Workbench& bench);
void first_open_row(Workbench& bench);
void first_read_rows(Workbench& bench);
void batch_rows(Workbench& bench);
void stream_rows(Workbench& bench);
void beside_rows(Workbench& bench);
void snapshot_rows(Workbench& bench);
void strided_rows(Workbench& bench);
void scale_rows(Workbench& bench);
void drop_in_rows(Workbench& bench);
void few_cores_rows(Workbench& bench);
void shared_gpu_rows(Workbench& bench);

// Starts this program again, after `prepare` has run in the child.
pid_t start_self(std::vector<std::string> arguments, std::function<void()> const& prepare);

// The main functions of those child processes follow. This one prints the times of its first open and read, and its
// memory.
int first_use(std::string const& library_name, std::string const& path, size_t size);
// Runs the rows for a process that is pinned to this many cores.
int on_few_cores(std::string const& path, unsigned cores);
// Runs one of several processes that share a GPU. `shared_fd` is the descriptor of their shared memory.
int on_shared_gpu(std::string const& path, size_t rank, int shared_fd);
