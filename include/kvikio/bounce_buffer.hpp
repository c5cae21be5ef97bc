// Pools of host buffers for the application's own use. Transfers do not use these pools.
#pragma once

#include <cstddef>
#include <mutex>
#include <stack>
#include <utility>
#include <vector>

#include <kvikio/defaults.hpp>
#include <kvikio/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Allocates host memory of a KVIKIO_MEMORY_ kind. Sizes are rounded up to pages, which makes the memory
// page-aligned.
template <int32_t kind>
struct HostAllocator {
  void* allocate(std::size_t size) {
    std::size_t const page = get_page_size(), pages = size / page + (size % page != 0 || size == 0);
    void* buffer;
    check(kvikio_memory_alloc(kind, KVIKIO_DEVICE_CURRENT, std::max(size, pages * page), nullptr, &buffer));
    return buffer;
  }

  void deallocate(void* buffer, std::size_t) { check(kvikio_memory_free(buffer, nullptr)); }
};

}  // namespace detail

// The first allocator gives pageable memory, and the other two give pinned memory. All align it to a page.
class PageAlignedAllocator : public detail::HostAllocator<KVIKIO_MEMORY_PAGEABLE> {};
class CudaPinnedAllocator : public detail::HostAllocator<KVIKIO_MEMORY_PINNED> {};
class CudaPageAlignedPinnedAllocator : public detail::HostAllocator<KVIKIO_MEMORY_PINNED> {};

// A thread-safe pool of reusable buffers. Each has the size that defaults::bounce_buffer_size() had when it was
// taken.
template <typename Allocator = CudaPinnedAllocator>
class BounceBufferPool {
 public:
  // A buffer on loan, which its destructor returns to the pool.
  class Buffer {
   public:
    Buffer(BounceBufferPool* pool, void* buffer, std::size_t size) : pool_(pool), start_(buffer), size_(size) {}
    Buffer(Buffer&& o) noexcept { swap(o); }

    Buffer& operator=(Buffer&& o) noexcept {
      Buffer(std::move(o)).swap(*this);
      return *this;
    }

    ~Buffer() noexcept {
      if (start_) pool_->put(start_, size_);
    }

    void* get() const noexcept { return start_; }
    void* get(std::ptrdiff_t offset) const noexcept { return static_cast<char*>(start_) + offset; }
    std::size_t size() const noexcept { return size_; }

   private:
    void swap(Buffer& other) noexcept {
      std::swap(pool_, other.pool_);
      std::swap(start_, other.start_);
      std::swap(size_, other.size_);
    }

    BounceBufferPool* pool_ = nullptr;
    void* start_ = nullptr;
    std::size_t size_ = 0;
  };

  // Returns the process's pool. The pool is never destroyed, since CUDA may have shut down by then.
  static BounceBufferPool& instance() {
    static auto& singleton = *new BounceBufferPool;
    return singleton;
  }

  // Takes an idle buffer, or allocates a new one.
  [[nodiscard]] Buffer get() {
    std::size_t const size = update_buffer_size();
    std::unique_lock lock(mutex_);
    if (idle_.empty() || size != size_) return lock.unlock(), Buffer(this, allocator_.allocate(size), size);
    void* const buffer = idle_.back();
    idle_.pop_back();
    return Buffer(this, buffer, size);
  }

  // Returns a buffer to the pool, or frees it if the size setting has changed.
  void put(void* buffer, std::size_t size) noexcept {
    try {
      update_buffer_size();
      std::unique_lock lock(mutex_);
      if (size == size_) return idle_.push_back(buffer);
      lock.unlock();
      allocator_.deallocate(buffer, size);
    } catch (std::exception const&) {
      // The buffer leaks, since a destructor calls this and cannot throw.
    }
  }

  // Frees the buffers that are not in use, and returns their bytes.
  std::size_t clear() { return free_idle_buffers(buffer_size()); }

  // Returns how many buffers are idle in the pool.
  std::size_t num_free_buffers() const {
    std::lock_guard const lock(mutex_);
    return idle_.size();
  }

  // Returns the size of the idle buffers, in bytes.
  std::size_t buffer_size() const {
    std::lock_guard const lock(mutex_);
    return size_;
  }

 private:
  std::size_t update_buffer_size() {
    std::size_t const size = defaults::bounce_buffer_size();
    if (size != buffer_size()) free_idle_buffers(size);
    return size;
  }

  // Frees the idle buffers, and returns their bytes. Freeing waits for the GPU, and so is done without the lock.
  std::size_t free_idle_buffers(std::size_t new_size) {
    std::unique_lock lock(mutex_);
    auto const buffers = std::exchange(idle_, {});
    std::size_t const size = std::exchange(size_, new_size);
    lock.unlock();
    for (void* buffer : buffers) allocator_.deallocate(buffer, size);
    return buffers.size() * size;
  }

  mutable std::mutex mutex_;
  std::vector<void*> idle_;
  std::size_t size_ = defaults::bounce_buffer_size();
  Allocator allocator_{};
};

using PageAlignedBounceBufferPool = BounceBufferPool<PageAlignedAllocator>;
using CudaPinnedBounceBufferPool = BounceBufferPool<CudaPinnedAllocator>;
using CudaPageAlignedPinnedBounceBufferPool = BounceBufferPool<CudaPageAlignedPinnedAllocator>;

}  // namespace rs_1
}  // namespace kvikio
