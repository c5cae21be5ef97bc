// What the clients share. Each prints what it sees, so that two builds of it can be compared.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

using Bytes = std::vector<unsigned char>;
constexpr std::size_t KiB = 1024, MiB = 1024 * KiB;

#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)
#define CUDA(call) REQUIRE((call) == CUDA_SUCCESS)

// Ends the process on a failure, so that `note_outcome` cannot take a wrong result for the library's exception.
void require(bool holds, char const* file, int line, char const* text);

// Registers a test function, as a global of this type, under a name for the command line.
struct Client {
  Client(char const* name, void (*run)());
};

// Returns bytes that depend only on the seed.
Bytes random_bytes(std::size_t size, unsigned seed);
// Writes a file of random bytes, and returns them.
Bytes make_file(std::string const& path, std::size_t size);
// Reads a whole file without the library.
Bytes contents(std::string const& path);
Bytes slice(Bytes const& bytes, std::size_t offset, std::size_t size);

// Device memory that starts as zeros or as a copy of `bytes`, and is freed when destroyed.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t size) : DeviceBuffer(Bytes(size)) {}
  explicit DeviceBuffer(Bytes const& bytes);
  DeviceBuffer(DeviceBuffer const&) = delete;
  ~DeviceBuffer() { cuMemFree(address_); }

  CUdeviceptr address() const { return address_; }
  unsigned char* data() const { return reinterpret_cast<unsigned char*>(address_); }
  Bytes bytes(CUstream stream = nullptr) const;

 private:
  CUdeviceptr address_ = 0;
  std::size_t size_;
};

// A non-blocking stream, which is destroyed with this object.
struct Stream {
  CUstream handle = nullptr;
  Stream() { CUDA(cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING)); }
  Stream(Stream const&) = delete;
  ~Stream() { cuStreamDestroy(handle); }
  operator CUstream() const { return handle; }
};

// Prints one line of the output that is compared between the two libraries.
template <typename T>
void note(std::string const& key, T const& value) {
  std::cout << key << ": " << std::boolalpha << value << std::endl;
}

// Returns the type of the exception that is being handled, with its errno if it has one.
std::string current_failure();

// Prints the action's result, or the type of its exception.
template <typename Action>
void note_outcome(std::string const& key, Action const& action) {
  try {
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
      note(key, "returns");
    } else {
      note(key, action());
    }
  } catch (std::exception const&) {
    note(key, current_failure());
  }
}

#define NOTE(...) note_outcome(#__VA_ARGS__, [&] { return __VA_ARGS__; })

// Returns whether the action throws this type of exception, with these words in its message.
template <typename Exception, typename Action>
bool throws(std::string const& words, Action const& action) {
  try {
    action();
    return false;
  } catch (Exception const& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
}
