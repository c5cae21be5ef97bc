// A stand-in for libcuda.so.1 with two devices. It is harsher than the real driver: the CPU cannot
// touch device memory, streams always run late, and each call checks its context.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "faults.hpp"

// The CUresult codes that the double returns.
enum : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidPtx = 218,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kContextIsDestroyed = 709,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureImplicit = 906,
};

// Runs a stream's work in order, on a thread of its own.
class Queue {
 public:
  void push(std::function<void()> work);
  bool idle();
  void drain();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> pending_;
  uint64_t pushed_ = 0;
  uint64_t finished_ = 0;
};

// What a CUcontext points to.
struct Context {
  int device = 0;
  // The id is 0 after a reset.
  uint64_t id = 0;
  Queue default_stream;
};

unsigned next_graph_number();

// What a CUgraph or a CUgraphExec points to: work to run in order, and the user objects that it keeps alive.
struct Graph {
  std::vector<std::function<void()>> nodes;
  std::vector<std::shared_ptr<void>> objects;
  // Graphs are numbered in the order in which they are created or begin to be captured. Instantiating skips two.
  unsigned number = next_graph_number();
};

// Stores a call's output, and returns success.
template <typename T, typename U>
int set_output(T* out, U value) {
  *out = value;
  return kSuccess;
}

// Returns whether this process has called cuInit. In a forked child, the parent's call does not count.
bool initialised();
// Returns the thread's context, or null if it has none or that has been reset.
Context* current_context();
// Frees the context's allocations, except those from pools.
void free_memory_of(Context* context);
// Returns where the CPU can access a range of CUDA memory, or null unless the range is in one allocation.
char* backing(uintptr_t address, size_t size);

// Allocates device memory in the current context, for a module's variable.
uintptr_t allocate_variable(size_t size);
// Returns the index of one of the library's own kernels, or -1.
int find_built_in(char const* name);
// Queues the CPU version of the kernel with that index.
int launch_built_in(int kernel, unsigned blocks, struct Stream* stream, uintptr_t** arguments);
// Returns whether this is the name of one of the library's decoding kernels.
bool is_decoder(std::string const& name);
// Returns a function that runs that kernel's source.
std::function<void()> decoder_work(std::string const& name, unsigned blocks, unsigned threads, uintptr_t** arguments);

struct Stream;
// Returns whether the stream is being captured into a graph.
bool is_captured(Stream* stream);
// Queues `work`, after checking that the stream belongs to the current context.
int enqueue(Stream* stream, std::function<void()> work);
// Returns the queues of the current context's streams.
std::vector<Queue*> all_queues();
// Returns an error if a stream is being captured, and invalidates that capture.
int refuse_captures();
extern "C" int cuStreamSynchronize(Stream* stream);

// Each driver call starts with one of these macros. Holding the fault "driver" stalls every call, as a
// cuMemFreeHost that waits for a kernel can.
#define NEEDS_INIT()    \
  fault_take("driver"); \
  FAULT_POINT();        \
  if (!initialised()) return kNotInitialized

#define NEEDS_CONTEXT() \
  NEEDS_INIT();         \
  if (!current_context()) return kInvalidContext
