// Exceptions, and the macros that throw them.
#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

#include <kvikio/kvikio.h>
#include <kvikio/shim/cuda.hpp>
#include <kvikio/shim/cufile_h_wrapper.hpp>

namespace kvikio {
inline namespace rs_1 {

// The exception of failed transfers, CUDA calls and cuFile calls, and the default one of the macros below.
struct KVIKIO_EXPORT CUfileException : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The exception of a failed system call. The constructors without a code take errno.
class KVIKIO_EXPORT GenericSystemError : public std::system_error {
 public:
  GenericSystemError(int err_code, std::string const& msg) : GenericSystemError(err_code, msg.c_str()) {}
  GenericSystemError(int err_code, char const* msg) : system_error(err_code, std::generic_category(), msg) {}
  GenericSystemError(std::string const& msg) : GenericSystemError(errno, msg) {}
  GenericSystemError(char const* msg) : GenericSystemError(errno, msg) {}
};

namespace detail {

// Returns the last error's message without the text of its errno, which std::system_error adds itself.
inline std::string last_error_without_errno(int code) {
  std::string message = kvikio_last_error();
  auto const words = ": " + std::generic_category().message(code) + " (os error " + std::to_string(code) + ')';
  if (auto const at = message.rfind(words); at != std::string::npos) message.erase(at, words.size());
  return message;
}

// Throws the exception that fits the failure of a C call. Transfers use check_transfer instead.
inline void check(kvikio_status status) {
  if (status == KVIKIO_OK) return;
  if (kvikio_last_error_source() == KVIKIO_SOURCE_ERRNO) {
    int const code = kvikio_last_error_code();
    throw GenericSystemError(code, last_error_without_errno(code));
  }
  if (status == KVIKIO_ERROR_INVALID_ARGUMENT) throw std::invalid_argument(kvikio_last_error());
  throw CUfileException(kvikio_last_error());
}

// Returns a struct of the C API with its `struct_size` set, and all else zero.
template <typename Struct>
Struct sized() {
  Struct made{};
  made.struct_size = sizeof made;
  return made;
}

inline std::string at_line(char const* file, int line) { return file + (':' + std::to_string(line)) + ": "; }

// The code behind the macros below. Each method throws `Exception`, with the caller's file and line.
template <typename Exception = CUfileException>
struct Thrower {
  char const* file;
  int line;

  [[noreturn]] void fail(std::string const& message) const {
    throw Exception{"KvikIO failure at: " + at_line(file, line) + message};
  }

  void check_cuda(CUresult result) const {
    if (result == CUDA_SUCCESS) return;
    char const* name = nullptr;
    if (is_cuda_available()) static_cast<CUresult (*)(CUresult, char const**)>(driver_symbol("cuGetErrorName"))(result, &name);
    throw Exception{"CUDA error at: " + at_line(file, line) + (name ? name : "code " + std::to_string(result))};
  }

  void check_cufile(CUfileError_t result) const {
    if (result.err == CU_FILE_CUDA_DRIVER_ERROR) check_cuda(result.cu_err);
    if (result.err != CU_FILE_SUCCESS) fail_in_cufile(cufileop_status_error(result.err), result.err);
  }

  // Checks a byte count from cuFile, in which a negative number is cuFile's own code or an errno.
  void check_count(ssize_t count) const {
    if (count >= 0) return;
    int const code = static_cast<int>(-count);
    bool const is_own = code > CUFILEOP_BASE_ERR;
    fail_in_cufile(is_own ? cufileop_status_error(static_cast<CUfileOpError>(code)) : std::strerror(code), code);
  }

  [[noreturn]] void fail_in_cufile(char const* cause, int code) const {
    throw Exception{"cuFile error at: " + at_line(file, line) + cause + " (" + std::to_string(code) + ')'};
  }
};

// The code behind KVIKIO_SYSCALL_CHECK.
struct SystemCall {
  char const* file;
  int line;

  void check(long result, std::string_view message = "", long failure = -1) const {
    check<long>(result, message, failure);
  }

  template <typename T>
  void check(T result, std::string_view message, T failure) const {
    if (result != failure) return;
    int const code = errno;
    throw GenericSystemError(code, at_line(file, line) + std::string(message.empty() ? "a system call failed" : message));
  }
};

}  // namespace detail

}  // namespace rs_1
}  // namespace kvikio

// These three are internal helpers of the macros that follow.
#define KVIKIO_RS_THROWER(Exception, ...) ::kvikio::detail::Thrower<Exception>{__FILE__, __LINE__}
#define KVIKIO_RS_CALL(method, argument, ...) KVIKIO_RS_THROWER(__VA_ARGS__, ~).method(argument)
#define KVIKIO_RS_EXPECT(condition, message, ...)                   \
  do {                                                              \
    if (!(condition)) KVIKIO_RS_CALL(fail, message, __VA_ARGS__);   \
  } while (false)

// Each of the next five macros takes an exception type as an optional last argument. KVIKIO_FAIL(message) always
// throws, and KVIKIO_EXPECT(condition, message) throws unless the condition holds.
#define KVIKIO_FAIL(...) KVIKIO_RS_CALL(fail, __VA_ARGS__, ::kvikio::CUfileException)
#define KVIKIO_EXPECT(...) KVIKIO_RS_EXPECT(__VA_ARGS__, ::kvikio::CUfileException)
// These throw if a CUresult, a CUfileError_t or a byte count from cuFile is a failure.
#define KVIKIO_CUDA_DRIVER_TRY(...) KVIKIO_RS_CALL(check_cuda, __VA_ARGS__, ::kvikio::CUfileException)
#define KVIKIO_CUFILE_TRY(...) KVIKIO_RS_CALL(check_cufile, __VA_ARGS__, ::kvikio::CUfileException)
#define KVIKIO_CUFILE_CHECK_BYTES_DONE(...) KVIKIO_RS_CALL(check_count, __VA_ARGS__, ::kvikio::CUfileException)
// KVIKIO_SYSCALL_CHECK(result, message = "", failure = -1) throws GenericSystemError if the result equals
// `failure`.
#define KVIKIO_SYSCALL_CHECK(...) (::kvikio::detail::SystemCall{__FILE__, __LINE__}.check(__VA_ARGS__))
