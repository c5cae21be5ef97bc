// The table of faults, and the system calls that obey it. Tests preload this library.
#include "faults.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace {

// A fault with this code makes a call move fewer bytes than asked.
constexpr int kShort = -1;
// A fault with this code kills the process instead of making the call.
constexpr int kKill = -2;

// The count of one call, and which of its numbers fail or stall.
struct Fault {
  long calls = 0;
  long from = 0;
  long until = 0;
  long period = 1;
  int code = 0;
  long held_from = std::numeric_limits<long>::max();
};

std::mutex mutex;
std::atomic<off_t> disk_end{std::numeric_limits<off_t>::max()};

std::atomic<bool> is_sweeping;

std::map<std::string, Fault>& faults() {
  // The table is never destroyed, because workers go on during exit.
  static auto* faults = new std::map<std::string, Fault>;
  return *faults;
}

Fault& entry(char const* call) { return faults()[call]; }

[[maybe_unused]] int const fork_safe =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

int fail(int code) {
  errno = code;
  return -1;
}

// Returns the errno to fail with, or 0 after shortening `size` if that is the fault.
int take_transfer(std::string const& call, int fd, size_t& size) {
  int code = fault_take(call.c_str());
  if (code == 0 && (fcntl(fd, F_GETFL) & O_DIRECT)) code = fault_take((call + ".direct").c_str());
  if (code != kShort) return code;
  size_t const half = (size + 1) / 2;
  size = (fcntl(fd, F_GETFL) & O_DIRECT) ? std::max(half / 512 * 512, size_t{512}) : half;
  return 0;
}

// With FAULTS_ROOT set, the files that tell of GDS, and the one that drops all caches, are
// looked up under that folder.
std::string redirected(std::string const& path) {
  char const* root = std::getenv("FAULTS_ROOT");
  for (char const* prefix : {"/proc/driver/", "/dev/nvidia-fs", "/run/udev", "/etc/cufile.json", "/proc/sys/vm/"}) {
    if (root && path.rfind(prefix, 0) == 0) return root + path;
  }
  return path;
}

}  // namespace

extern "C" {

int fault_take(char const* call) {
  std::unique_lock lock(mutex);
  Fault& fault = entry(call);
  long const number = fault.calls++;
  while (number >= fault.held_from) {
    lock.unlock();
    usleep(200);
    lock.lock();
  }
  bool const hit = number >= fault.from && number < fault.until;
  int const code = hit && (number - fault.from) % fault.period == 0 ? fault.code : 0;
  if (code == kKill) raise(SIGKILL);
  return code;
}

// After `skip` more calls, every `period`th of the next `span` gets `code`.
void fault_set(char const* call, long skip, long span, long period, int code) {
  std::lock_guard lock(mutex);
  Fault& fault = entry(call);
  fault.from = fault.calls + skip;
  fault.until = fault.from + span;
  fault.period = period;
  fault.code = code;
}

// After `skip` more calls, callers stall. A negative `skip` lets them go.
void fault_hold(char const* call, long skip) {
  std::lock_guard lock(mutex);
  entry(call).held_from = skip < 0 ? std::numeric_limits<long>::max() : entry(call).calls + skip;
}

// Returns how often the call has been made.
long fault_calls(char const* call) {
  std::lock_guard lock(mutex);
  return entry(call).calls;
}

bool fault_is_sweeping() { return is_sweeping; }
bool fault_is_in_program(void* code) {
  Dl_info caller, program;
  return dladdr(code, &caller) && dladdr(reinterpret_cast<void*>(getauxval(AT_ENTRY)), &program) &&
         caller.dli_fbase == program.dli_fbase;
}

// Turns the fault points of system_calls.cpp on or off.
void fault_sweep(bool is_on) { is_sweeping = is_on; }

// Returns the name of one entry of the table, or null past the last.
char const* fault_name(size_t index) {
  std::lock_guard lock(mutex);
  return index < faults().size() ? std::next(faults().begin(), index)->first.c_str() : nullptr;
}

// Simulates a full disk, on which no file can grow past `end`.
void fault_fill_disk(long end) { disk_end = end; }

ssize_t pread64(int fd, void* buffer, size_t size, off_t offset) {
  static auto real = REAL(pread64);
  if (int code = take_transfer("pread", fd, size)) return fail(code);
  return real(fd, buffer, size, offset);
}

ssize_t preadv2(int fd, iovec const* vectors, int count, off_t offset, int flags) {
  if (int code = fault_take("preadv2")) return fail(code);
  return REAL(preadv2)(fd, vectors, count, offset, flags);
}

ssize_t pwrite64(int fd, void const* buffer, size_t size, off_t offset) {
  static auto real = REAL(pwrite64);
  if (int code = take_transfer("pwrite", fd, size)) return fail(code);
  if (offset >= disk_end) return fail(ENOSPC);
  return real(fd, buffer, std::min<size_t>(size, disk_end - offset), offset);
}

ssize_t pwritev64(int fd, iovec const* parts, int count, off_t offset) {
  size_t size = 0;
  for (int part = 0; part < count; ++part) size += parts[part].iov_len;
  if (int code = take_transfer("pwrite", fd, size)) return fail(code);
  if (offset >= disk_end) return fail(ENOSPC);
  size = std::min<size_t>(size, disk_end - offset);
  std::vector<iovec> shortened(parts, parts + count);
  for (iovec& part : shortened) size -= part.iov_len = std::min(part.iov_len, size);
  return REAL(pwritev64)(fd, shortened.data(), count, offset);
}

int fallocate64(int fd, int mode, off_t offset, off_t size) {
  if (int code = fault_take("fallocate")) return fail(code);
  return offset + size > disk_end ? fail(ENOSPC) : REAL(fallocate64)(fd, mode, offset, size);
}

// A fault's code is the magic number of the file system that it is to report.
int statfs(char const* path, struct statfs* info) noexcept {
  int const result = reinterpret_cast<int (*)(char const*, struct statfs*)>(dlsym(RTLD_NEXT, "statfs"))(path, info);
  if (int code = is_sweeping ? 0 : fault_take("statfs")) info->f_type = code;
  return result;
}

int fsync(int fd) {
  if (int code = fault_take("fsync")) return fail(code);
  return REAL(fsync)(fd);
}

int rename(char const* from, char const* to) noexcept {
  if (int code = fault_take("rename")) return fail(code);
  return REAL(rename)(from, to);
}

int posix_fadvise64(int fd, off_t offset, off_t size, int advice) noexcept {
  if (int code = fault_take("fadvise")) return code;
  return REAL(posix_fadvise64)(fd, offset, size, advice);
}

int open64(char const* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t const mode = (flags & (O_CREAT | O_TMPFILE)) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (int code = fault_take((flags & O_DIRECT) ? "open.direct" : "open")) return fail(code);
  if (int code = (flags & O_TMPFILE) == O_TMPFILE ? fault_take("open.nameless") : 0) return fail(code);
  return REAL(open64)(redirected(path).c_str(), flags, mode);
}

// NVRTC opens the files that a source includes with fopen.
FILE* fopen(char const* path, char const* mode) {
  if (std::filesystem::path(path).extension() == ".h") fault_take("fopen.header");
  return REAL(fopen)(path, mode);
}

ssize_t process_vm_readv(pid_t process, iovec const* local, unsigned long local_count,
                         iovec const* remote, unsigned long remote_count,
                         unsigned long flags) noexcept {
  if (int code = fault_take("process_vm_readv")) return fail(code);
  return REAL(process_vm_readv)(process, local, local_count, remote, remote_count, flags);
}

int pthread_create(pthread_t* thread, pthread_attr_t const* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  bool const is_spared = is_sweeping && !fault_is_in_program(__builtin_return_address(0));
  if (int code = is_spared ? 0 : fault_take("pthread_create")) return code;
  return REAL(pthread_create)(thread, attributes, start, argument);
}
}
