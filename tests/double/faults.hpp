// Makes any system call, driver call or cuFile call of the doubles fail or stall, by its name.
#pragma once

// Counts the call, stalls while it is held, and returns the code to fail it with, or 0.
extern "C" int fault_take(char const* call);

// Returns whether a fault sweep is on, in which the calls in system_calls.cpp can fail too.
extern "C" bool fault_is_sweeping();
// Returns whether this code address is in the test program, and not in a shared library.
extern "C" bool fault_is_in_program(void* code);

// Returns from the calling function with the fault's code, if a fault is set under the function's name.
#define FAULT_POINT() \
  if (int code = fault_take(__func__)) return code
