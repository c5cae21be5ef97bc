// Work that keeps the GPU busy on a stream of its own, as an application's would.
#pragma once

#include <functional>
#include <string>

struct Computation {
  std::string name;
  // Queues one round of the work on the stream.
  std::function<void(void* stream)> launch;
};

// Returns cuBLAS's products of 8192 x 8192 bfloat16 matrices. The loader must find libcublas.
Computation products();
// Returns a five-point stencil over 1 GiB of floats, which memory bandwidth limits.
Computation stencil();

// Returns the rounds a second that a computation makes while `work` runs.
double rate_during(Computation const& computation, std::function<void()> const& work);
