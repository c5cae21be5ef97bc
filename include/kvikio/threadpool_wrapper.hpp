// A pool for the application's own tasks. Transfers run on the library's workers instead.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>

#include <kvikio/detail/task_pool.hpp>

#if __has_include(<BS_thread_pool.hpp>)
#include <BS_thread_pool.hpp>
#elif !defined(BS_THREAD_POOL_HPP)
// KvikIO's headers provide this name, so programs use it without a dependency of their own.
namespace BS {
using thread_pool = ::kvikio::detail::TaskPool;
}
#endif

namespace kvikio {
inline namespace rs_1 {

// ThreadPool is BS::thread_pool if version 4 of its header is there, and otherwise a stand-in.
#if defined(BS_THREAD_POOL_VERSION_MAJOR) && BS_THREAD_POOL_VERSION_MAJOR == 4
using ThreadPool = BS::thread_pool;
#else
using ThreadPool = detail::TaskPool;
#endif

// Returns a task that names each thread that runs it with the prefix, a dash and a number.
[[nodiscard]] inline std::function<void()> make_thread_pool_init_task(std::string prefix) {
  return [prefix, next = std::make_shared<std::atomic<unsigned>>(0u)] {
    constexpr std::size_t longest_name = 15;
    ::pthread_setname_np(::pthread_self(), (prefix + '-' + std::to_string((*next)++)).substr(0, longest_name).c_str());
  };
}

}  // namespace rs_1
}  // namespace kvikio
