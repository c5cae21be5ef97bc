// Streams. All blocking ones share their context's default stream, which orders them enough.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "cuda.hpp"

struct Stream {
  Context* context;
  uint64_t context_id;
  Queue* queue;
};

struct WordOperation {
  unsigned operation;
  uintptr_t address;
  uint32_t value, rest[7];
};

void Queue::push(std::function<void()> work) {
  std::lock_guard lock(mutex_);
  pending_.push_back(std::move(work));
  if (pushed_++ == 0) std::thread([this] { serve(); }).detach();
  changed_.notify_all();
}

bool Queue::idle() {
  std::lock_guard lock(mutex_);
  return finished_ == pushed_;
}

void Queue::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, target = pushed_] { return finished_ >= target; });
}

void Queue::serve() {
  // Without a name of its own, the thread would inherit that of the worker that started it.
  pthread_setname_np(pthread_self(), "stream");
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return !pending_.empty(); });
    auto work = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    usleep(100);
    std::exchange(work, nullptr)();
    lock.lock();
    ++finished_;
    changed_.notify_all();
  }
}

namespace {

constexpr unsigned kNonBlocking = 1;
constexpr unsigned kRelaxedCapture = 2;

std::atomic<Stream*> capturing{nullptr};
Graph* captured;
std::atomic<bool> capture_invalidated{false};
thread_local unsigned capture_mode = 0;

std::mutex queues_mutex;
auto& non_blocking = *new std::vector<Stream>;

bool is_default(Stream* stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }

bool blocking_stream_is_captured() {
  Stream* stream = capturing;
  return stream && stream->queue == &current_context()->default_stream;
}

int invalidate_capture(int code) {
  capture_invalidated = true;
  return code;
}

int find_queue(Stream* stream, Queue*& queue) {
  if (is_default(stream)) {
    queue = &current_context()->default_stream;
    return blocking_stream_is_captured() ? invalidate_capture(kCaptureImplicit) : kSuccess;
  }
  queue = stream->queue;
  return stream->context_id == stream->context->id ? kSuccess : kInvalidHandle;
}

int find_queue_to_wait_for(Stream* stream, Queue*& queue) {
  if (capturing && capture_mode != kRelaxedCapture) return invalidate_capture(kCaptureUnsupported);
  return find_queue(stream, queue);
}

}  // namespace

bool is_captured(Stream* stream) { return stream && stream == capturing; }

std::vector<Queue*> all_queues() {
  std::lock_guard lock(queues_mutex);
  std::vector<Queue*> queues{&current_context()->default_stream};
  for (Stream const& stream : non_blocking) {
    if (stream.context_id == current_context()->id) queues.push_back(stream.queue);
  }
  return queues;
}

int refuse_captures() { return capturing ? invalidate_capture(kCaptureUnsupported) : kSuccess; }

int enqueue(Stream* stream, std::function<void()> work) {
  if (!is_default(stream) && stream->context != current_context()) return kInvalidHandle;
  if (is_captured(stream)) {
    captured->nodes.push_back(std::move(work));
    return kSuccess;
  }
  Queue* queue;
  if (int code = find_queue(stream, queue)) return code;
  queue->push(std::move(work));
  return kSuccess;
}

extern "C" {

int cuStreamCreate(Stream** stream, unsigned flags) {
  NEEDS_CONTEXT();
  Context* context = current_context();
  Queue* queue = flags & kNonBlocking ? new Queue : &context->default_stream;
  *stream = new Stream{context, context->id, queue};
  std::lock_guard lock(queues_mutex);
  if (flags & kNonBlocking) non_blocking.push_back(**stream);
  return kSuccess;
}

int cuStreamDestroy_v2(Stream* stream) {
  NEEDS_INIT();
  if (stream->context_id != stream->context->id) std::abort();
  return set_output(&stream->context_id, ~uint64_t{0});
}

int cuCtxSynchronize() {
  NEEDS_CONTEXT();
  if (int code = refuse_captures()) return code;
  for (Queue* queue : all_queues()) queue->drain();
  return kSuccess;
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

int cuStreamQuery(Stream* stream) {
  NEEDS_CONTEXT();
  Queue* queue;
  if (int code = find_queue_to_wait_for(stream, queue)) return code;
  return queue->idle() ? kSuccess : kNotReady;
}

int cuStreamSynchronize(Stream* stream) {
  if (!initialised()) return kNotInitialized;
  if (!current_context() && is_default(stream)) return kInvalidContext;
  Queue* queue;
  if (int code = find_queue_to_wait_for(stream, queue)) return code;
  // The real driver, too, fails only once the stream has stopped.
  queue->drain();
  return fault_take(__func__);
}

int cuStreamAddCallback(Stream* stream, void (*callback)(Stream*, int, void*), void* user,
                        unsigned) {
  NEEDS_CONTEXT();
  if (stream == capturing) return invalidate_capture(kCaptureUnsupported);
  return enqueue(stream, [=] { callback(stream, fault_take("earlier work"), user); });
}

int cuStreamBatchMemOp_v2(Stream* stream, unsigned count, WordOperation const* operations, unsigned) {
  constexpr unsigned kWait = 1, kWrite = 2;
  NEEDS_CONTEXT();
  std::vector<WordOperation> const copies(operations, operations + count);
  return enqueue(stream, [copies] {
    for (auto [operation, address, value, rest] : copies) {
      auto& word = *reinterpret_cast<std::atomic<uint32_t>*>(backing(address, 4));
      // Holding this fault stops the stream, as a crash of a kernel or a blocked queue would.
      if (operation == kWrite) fault_take("stream signal"), word = value;
      while (operation == kWait && int32_t(word - value) < 0) usleep(50);
    }
  });
}

int cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* user) {
  NEEDS_CONTEXT();
  return enqueue(stream, [=] { function(user); });
}

int cuThreadExchangeStreamCaptureMode(unsigned* mode) {
  NEEDS_INIT();
  std::swap(*mode, capture_mode);
  return kSuccess;
}

int cuStreamBeginCapture_v2(Stream* stream, unsigned) {
  NEEDS_CONTEXT();
  capture_invalidated = false;
  captured = new Graph;
  capturing = stream;
  return kSuccess;
}

int cuStreamGetId(Stream* stream, uintptr_t* id) { return set_output(id, reinterpret_cast<uintptr_t>(stream)); }

int cuStreamEndCapture(Stream*, Graph** graph) {
  NEEDS_INIT();
  capturing = nullptr;
  *graph = captured;
  return capture_invalidated ? kCaptureInvalidated : kSuccess;
}

int cuStreamGetCaptureInfo_v2(Stream*, unsigned*, uint64_t*, Graph** graph, void*, void*) {
  NEEDS_CONTEXT();
  *graph = captured;
  return kSuccess;
}

int cuStreamGetCtx(Stream* stream, Context** context) {
  NEEDS_INIT();
  if (is_captured(stream) && capture_invalidated) return kCaptureInvalidated;
  *context = stream->context;
  return kSuccess;
}

int cuStreamIsCapturing(Stream* stream, unsigned* status) {
  NEEDS_CONTEXT();
  if (is_default(stream) && blocking_stream_is_captured()) return kCaptureImplicit;
  *status = !is_default(stream) && stream == capturing;
  return kSuccess;
}
}
