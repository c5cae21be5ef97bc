#include "client.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <system_error>

namespace {

auto& clients() {
  static std::map<std::string, void (*)()> all;
  return all;
}

}  // namespace

Client::Client(char const* name, void (*run)()) { clients()[name] = run; }

void require(bool holds, char const* file, int line, char const* text) {
  if (holds) return;
  std::cerr << file << ':' << line << ": not so: " << text << std::endl;
  _exit(1);
}

Bytes random_bytes(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  Bytes bytes(size);
  for (auto& byte : bytes) byte = static_cast<unsigned char>(random() >> 8);
  return bytes;
}

Bytes make_file(std::string const& path, std::size_t size) {
  Bytes const bytes = random_bytes(size, static_cast<unsigned>(size));
  std::ofstream(path).write(reinterpret_cast<char const*>(bytes.data()), static_cast<std::streamsize>(size));
  return bytes;
}

Bytes contents(std::string const& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

Bytes slice(Bytes const& bytes, std::size_t offset, std::size_t size) {
  REQUIRE(offset + size <= bytes.size());
  return {bytes.data() + offset, bytes.data() + offset + size};
}

DeviceBuffer::DeviceBuffer(Bytes const& bytes) : size_(bytes.size()) {
  CUDA(cuMemAlloc(&address_, size_));
  CUDA(cuMemcpyHtoDAsync(address_, bytes.data(), size_, nullptr));
  CUDA(cuStreamSynchronize(nullptr));
}

Bytes DeviceBuffer::bytes(CUstream stream) const {
  Bytes bytes(size_);
  CUDA(cuMemcpyDtoHAsync(bytes.data(), address_, size_, stream));
  CUDA(cuStreamSynchronize(stream));
  return bytes;
}

std::string current_failure() {
  char* const demangled = abi::__cxa_demangle(abi::__cxa_current_exception_type()->name(), nullptr, nullptr, nullptr);
  std::string const name = demangled;
  std::free(demangled);
  std::string const text = "throws " + name.substr(name.rfind(':') + 1);
  try {
    throw;
  } catch (std::system_error const& error) {
    return text + ' ' + std::to_string(error.code().value());
  } catch (std::exception const&) {
    return text;
  }
}

int main(int argc, char** argv) {
  if (argc == 1) {
    for (auto const& client : clients()) std::cout << client.first << '\n';
    return 0;
  }
  CUcontext context;
  CUDA(cuInit(0));
  CUDA(cuDevicePrimaryCtxRetain(&context, 0));
  CUDA(cuCtxSetCurrent(context));
  clients().at(argv[1])();
#ifdef IS_NVIDIA
  // NVIDIA's library can crash in its teardown.
  _exit(0);
#endif
}
