// A stand-in for version 4 of BS::thread_pool, for builds that lack it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// The futures of a loop's tasks. `wait` and `get` apply to all of them.
template <typename T>
struct Futures : std::vector<std::future<T>> {
  void wait() const {
    for (auto const& future : *this) future.wait();
  }

  auto get() {
    if constexpr (std::is_void_v<T>) {
      for (auto& future : *this) future.get();
    } else {
      std::vector<T> results;
      for (auto& future : *this) results.push_back(future.get());
      return results;
    }
  }
};

// A fixed number of threads that run tasks from one queue. The methods have the names of BS::thread_pool's.
class TaskPool {
 public:
  using Task = std::function<void()>;

  // Starts the threads, each of which first runs `prepare`. A count of 0 means one thread for each core.
  explicit TaskPool(unsigned threads = 0, Task prepare = [] {}) { start(threads, prepare); }
  explicit TaskPool(Task prepare) { start(0, prepare); }
  ~TaskPool() { stop(); }

  // Waits for the tasks, and replaces the threads.
  void reset(unsigned threads = 0, Task prepare = [] {}) {
    std::lock_guard const lock(resetting_);
    stop();
    start(threads, prepare);
  }

  // Queues a task that has no future. The task must not throw.
  template <typename F>
  void detach_task(F&& task) {
    change([&] { queue_.emplace_back(std::forward<F>(task)); });
  }

  // Queues a task, and returns the future of its result.
  template <typename F, typename R = std::invoke_result_t<std::decay_t<F>>>
  [[nodiscard]] std::future<R> submit_task(F&& task) {
    auto const packaged = std::make_shared<std::packaged_task<R()>>(std::forward<F>(task));
    auto future = packaged->get_future();
    detach_task([packaged] { (*packaged)(); });
    return future;
  }

  // Splits the range into `count` parts, by default one for each thread, and queues `block(start, end)` for each.
  template <typename T, typename F, typename R = std::invoke_result_t<std::decay_t<F>, T, T>>
  Futures<R> submit_blocks(T first, T end, F&& block, std::size_t count = 0) {
    std::size_t const size = end > first ? static_cast<std::size_t>(end - first) : 0;
    count = std::min<std::size_t>(size, count ? count : get_thread_count());
    auto const bound = [&](std::size_t part) {
      return static_cast<T>(first + static_cast<T>(part * (size / count) + std::min(part, size % count)));
    };
    Futures<R> futures;
    for (std::size_t part = 0; part < count; ++part) {
      futures.push_back(submit_task([block, from = bound(part), to = bound(part + 1)] { return block(from, to); }));
    }
    return futures;
  }

  // Calls `body(index)` for each index of the range, in `count` tasks.
  template <typename T, typename F>
  Futures<void> submit_loop(T first, T end, F&& body, std::size_t count = 0) {
    return submit_blocks(first, end, [body](T index, T to) { while (index < to) body(index++); }, count);
  }

  // Queues `body(index)` as a task of its own for each index of the range.
  template <typename T, typename F>
  auto submit_sequence(T first, T end, F&& body) {
    return submit_blocks(first, end, [body](T index, T) { return body(index); }, std::size_t(-1));
  }

  // These three do the same as the submit_ methods, and return no futures.
  template <typename... Arguments>
  void detach_blocks(Arguments&&... arguments) { submit_blocks(std::forward<Arguments>(arguments)...); }
  template <typename... Arguments>
  void detach_loop(Arguments&&... arguments) { submit_loop(std::forward<Arguments>(arguments)...); }
  template <typename... Arguments>
  void detach_sequence(Arguments&&... arguments) { submit_sequence(std::forward<Arguments>(arguments)...); }

  // Waits until no task is running, and the queue is empty or paused.
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_idle(); });
  }

  // Waits as `wait` does, and returns false if the time runs out first.
  template <typename Rep, typename Period>
  bool wait_for(std::chrono::duration<Rep, Period> const& time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [this] { return is_idle(); });
  }

  // A paused pool starts no task. `purge` drops the tasks that have not started.
  void pause() { change([this] { is_paused_ = true; }); }
  void unpause() { change([this] { is_paused_ = false; }); }
  void purge() { change([this] { queue_.clear(); }); }

  bool is_paused() const {
    std::lock_guard const lock(mutex_);
    return is_paused_;
  }

  unsigned get_thread_count() const { return thread_count_; }
  std::size_t get_tasks_queued() const {
    std::lock_guard const lock(mutex_);
    return queue_.size();
  }

  std::size_t get_tasks_running() const {
    std::lock_guard const lock(mutex_);
    return running_;
  }

  std::size_t get_tasks_total() const {
    std::lock_guard const lock(mutex_);
    return queue_.size() + running_;
  }

 private:
  template <typename Edit>
  void change(Edit const& edit) {
    std::lock_guard const lock(mutex_);
    edit();
    changed_.notify_all();
  }

  bool has_work() const { return !is_paused_ && !queue_.empty(); }
  bool is_idle() const { return running_ == 0 && !has_work(); }

  void start(unsigned count, Task const& prepare) {
    is_stopping_ = false;
    thread_count_ = count ? count : std::max(1u, std::thread::hardware_concurrency());
    while (threads_.size() < thread_count_) threads_.emplace_back([this, prepare] { prepare(), run_tasks(); });
  }

  void stop() {
    wait();
    change([this] { is_stopping_ = true; });
    for (auto& thread : std::exchange(threads_, {})) thread.join();
  }

  void run_tasks() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return is_stopping_ || has_work(); });
      if (is_stopping_) return;
      Task task = std::move(queue_.front());
      queue_.pop_front();
      ++running_;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      if (--running_ == 0) changed_.notify_all();
    }
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> queue_;
  std::size_t running_ = 0;
  bool is_paused_ = false;
  bool is_stopping_ = false;
  std::mutex resetting_;
  std::vector<std::thread> threads_;
  std::atomic<unsigned> thread_count_{0};
};

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio
