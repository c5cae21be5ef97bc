// Events.
#include <chrono>
#include <future>

#include "cuda.hpp"

namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  Context* context;
  bool is_timed;
  // This future is not valid until the event has been recorded.
  std::shared_future<Clock::time_point> time = {};

  bool is_pending() const {
    return time.valid() && time.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }
};

}  // namespace

extern "C" {

int cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  NEEDS_CONTEXT();
  return set_output(event, new Event{current_context(), !(flags & kDisableTiming)});
}

int cuEventDestroy_v2(Event* event) {
  NEEDS_INIT();
  delete event;
  return kSuccess;
}

int cuEventRecord(Event* event, Stream* stream) {
  NEEDS_CONTEXT();
  if (event->context != current_context()) return kInvalidHandle;
  auto promise = std::make_shared<std::promise<Clock::time_point>>();
  event->time = promise->get_future();
  return enqueue(stream, [promise] { promise->set_value(Clock::now()); });
}

int cuCtxRecordEvent(Context*, Event* event) {
  NEEDS_CONTEXT();
  if (int code = refuse_captures()) return code;
  std::shared_ptr<std::promise<Clock::time_point>> promise(new std::promise<Clock::time_point>, [](auto* last) {
    last->set_value(Clock::now());
    delete last;
  });
  event->time = promise->get_future();
  for (Queue* queue : all_queues()) {
    if (!queue->idle()) queue->push([promise] {});
  }
  return kSuccess;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  NEEDS_CONTEXT();
  return event->time.valid() ? enqueue(stream, [time = event->time] { time.wait(); }) : kSuccess;
}

int cuEventQuery(Event* event) {
  NEEDS_INIT();
  return event->is_pending() ? kNotReady : kSuccess;
}

int cuEventSynchronize(Event* event) {
  NEEDS_INIT();
  if (event->time.valid()) event->time.wait();
  return kSuccess;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  NEEDS_INIT();
  for (Event* event : {start, end}) {
    if (!event->is_timed || !event->time.valid()) return kInvalidHandle;
  }
  if (start->is_pending() || end->is_pending()) return kNotReady;
  return set_output(milliseconds, std::chrono::duration<float, std::milli>(end->time.get() - start->time.get()).count());
}
}
