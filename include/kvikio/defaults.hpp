// The settings of the default context. docs/settings.md describes them.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <kvikio/compat_mode.hpp>
#include <kvikio/detail/getenv.hpp>
#include <kvikio/error.hpp>
#include <kvikio/http_status_codes.hpp>
#include <kvikio/shim/cufile.hpp>
#include <kvikio/threadpool_wrapper.hpp>

namespace kvikio {
inline namespace rs_1 {

// Gets and sets the process's settings. A setter throws if the value is not valid.
class defaults {
 public:
  defaults() = delete;

// Each use of this macro defines a getter `name()` and a setter `set_name(value)`.
#define KVIKIO_RS_SETTING(Type, name, variable)                                \
  [[nodiscard]] static Type name() { return static_cast<Type>(number(variable)); } \
  static void set_##name(Type value) { set(variable, std::to_string(value)); }
  KVIKIO_RS_SETTING(std::size_t, task_size, "TASK_SIZE")
  KVIKIO_RS_SETTING(std::size_t, gds_threshold, "GDS_THRESHOLD")
  KVIKIO_RS_SETTING(std::size_t, bounce_buffer_size, "BOUNCE_BUFFER_SIZE")
  KVIKIO_RS_SETTING(bool, auto_direct_io_read, "AUTO_DIRECT_IO_READ")
  KVIKIO_RS_SETTING(bool, auto_direct_io_read_overread, "AUTO_DIRECT_IO_READ_OVERREAD")
  KVIKIO_RS_SETTING(bool, auto_direct_io_write, "AUTO_DIRECT_IO_WRITE")
  KVIKIO_RS_SETTING(bool, thread_pool_per_block_device, "THREAD_POOL_PER_BLOCK_DEVICE")
  KVIKIO_RS_SETTING(std::size_t, http_max_attempts, "HTTP_MAX_ATTEMPTS")
  KVIKIO_RS_SETTING(long, http_timeout, "HTTP_TIMEOUT")
  KVIKIO_RS_SETTING(unsigned, remote_io_num_reactors, "REMOTE_IO_NUM_REACTORS")
  KVIKIO_RS_SETTING(std::size_t, remote_io_max_concurrent_requests, "REMOTE_IO_MAX_CONCURRENT_REQUESTS")
#undef KVIKIO_RS_SETTING

  // Returns the mode that new files have by default.
  [[nodiscard]] static CompatMode compat_mode() {
    return static_cast<CompatMode>(number("COMPAT_MODE") - KVIKIO_COMPAT_OFF);
  }

  static void set_compat_mode(CompatMode compat_mode) {
    detail::check(kvikio_context_set_number(nullptr, "COMPAT_MODE", static_cast<uint64_t>(detail::to_c(compat_mode))));
  }

  // Turns AUTO into OFF where there is GDS, and into ON elsewhere.
  static CompatMode infer_compat_mode_if_auto(CompatMode compat_mode) noexcept {
    if (compat_mode != CompatMode::AUTO) return compat_mode;
    return kvikio_cufile_check_gds() == KVIKIO_OK ? CompatMode::OFF : CompatMode::ON;
  }

  // Returns whether this mode, or without one the default mode, uses bounce buffers and not cuFile.
  static bool is_compat_mode_preferred(CompatMode compat_mode) noexcept {
    return infer_compat_mode_if_auto(compat_mode) == CompatMode::ON;
  }

  static bool is_compat_mode_preferred() { return is_compat_mode_preferred(compat_mode()); }

  // Returns the setting NTHREADS. The `thread_pool_nthreads` names are synonyms.
  [[nodiscard]] static unsigned num_threads() { return static_cast<unsigned>(number("NTHREADS")); }
  [[nodiscard]] static unsigned thread_pool_nthreads() { return num_threads(); }
  static void set_thread_pool_nthreads(unsigned nthreads) { set_num_threads(nthreads); }

  // Sets NTHREADS, and resizes thread_pool() if that exists. Throws if a task of that pool is the caller.
  static void set_num_threads(unsigned nthreads) {
    KVIKIO_EXPECT(!is_in_the_pool_, "a task of the pool cannot resize it", std::logic_error);
    static auto& mutex = *new std::mutex;
    std::lock_guard const lock(mutex);
    set("NTHREADS", std::to_string(nthreads));
    if (auto const resize = resize_pool_.load()) resize(nthreads);
  }

  // Returns a pool for the application's own tasks, which starts on first use. The pool is never destroyed, but an
  // exit waits for its tasks. This is a template so that sources that differ in their ThreadPool can be linked.
  template <typename Pool = ThreadPool>
  [[nodiscard]] static Pool& thread_pool() {
    static Pool* const pool = new Pool(num_threads(), pool_init_task());
    static pid_t const owner = ::getpid();
    [[maybe_unused]] static int const registered = std::atexit([] {
      if (::getpid() == owner && !is_in_the_pool_) pool->wait();
    });
    resize_pool_ = [](unsigned nthreads) { pool->reset(nthreads, pool_init_task()); };
    return *pool;
  }

  // Returns the HTTP status codes that cause a retry. The reference stays valid, and later changes do not alter it.
  [[nodiscard]] static std::vector<int> const& http_status_codes() {
    static auto& mutex = *new std::mutex;
    static auto& lists = *new std::map<std::string, std::vector<int>>;
    std::string const codes = text("HTTP_STATUS_CODES");
    auto const parsed = codes == "NONE" ? std::vector<int>() : detail::parse_http_status_codes("", codes);
    std::lock_guard const lock(mutex);
    return lists.try_emplace(codes, parsed).first->second;
  }

  static void set_http_status_codes(std::vector<int> status_codes) {
    std::string codes = status_codes.empty() ? "NONE" : "";
    for (int const code : status_codes) codes += std::to_string(code) + ',';
    set("HTTP_STATUS_CODES", codes);
  }

  // These four get and set KvikIO's choices of a remote backend.
  [[nodiscard]] static RemoteIOBackend remote_io_backend() {
    return detail::parse("", text("REMOTE_IO_BACKEND"), RemoteIOBackend{});
  }

  static void set_remote_io_backend(RemoteIOBackend backend) { set("REMOTE_IO_BACKEND", detail::name_of(backend)); }

  [[nodiscard]] static RemoteReactorDispatch remote_io_reactor_dispatch() {
    return detail::parse("", text("REMOTE_IO_REACTOR_DISPATCH"), RemoteReactorDispatch{});
  }

  static void set_remote_io_reactor_dispatch(RemoteReactorDispatch dispatch) {
    set("REMOTE_IO_REACTOR_DISPATCH", detail::name_of(dispatch));
  }

 private:
  static uint64_t number(char const* name) {
    uint64_t value;
    detail::check(kvikio_context_get_number(nullptr, name, &value));
    return value;
  }

  static std::string text(char const* name) {
    char value[4096];
    detail::check(kvikio_context_get_text(nullptr, name, value, sizeof value, nullptr));
    return value;
  }

  static void set(char const* name, std::string const& value) {
    detail::check(kvikio_context_set_text(nullptr, name, value.c_str()));
  }

  static std::function<void()> pool_init_task() {
    return [name = make_thread_pool_init_task("kvikio")] { name(), is_in_the_pool_ = true; };
  }

  static inline thread_local bool is_in_the_pool_ = false;
  static inline std::atomic<void (*)(unsigned)> resize_pool_{nullptr};
};

}  // namespace rs_1
}  // namespace kvikio
