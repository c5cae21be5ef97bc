// Modules. PTX gives the names and parameters of kernels, which run without doing anything.
#include <cstdio>
#include <map>
#include <regex>
#include <string>

#include "cuda.hpp"

namespace {

struct Function {
  struct Module* module;
  int built_in = -1;
  std::vector<size_t> parameters = {};
  int most_shared_bytes = 48 << 10;
  std::string decoder = {};
};

// The start of a CUDA_KERNEL_NODE_PARAMS.
struct KernelNode {
  Function* function;
  unsigned grid[3], block[3], shared_bytes;
  uintptr_t** arguments;
};

struct Module {
  // The id is 0 once the module has been unloaded.
  uint64_t context_id;
  std::map<std::string, Function> functions = {};
  std::map<std::string, std::pair<uintptr_t, size_t>> variables = {};
};

// Calls `found` with the name and the size of each declaration, such as ".param .b8 x[24]".
template <typename F>
void declarations(std::string const& text, std::string const& space, F found) {
  std::regex const pattern("\\." + space + R"( (?:\.align \d+ )?\.[bfsu](\d+) (?:\.ptr [^_]*)?(\w+)(?:\[(\d+)\])?)");
  for (std::sregex_iterator at(text.begin(), text.end(), pattern), end; at != end; ++at) {
    found(at->str(2), std::stoul(at->str(1)) / 8 * ((*at)[3].matched ? std::stoul(at->str(3)) : 1));
  }
}

void read_ptx(std::string const& ptx, Module* module) {
  std::string const entry = ".entry ";
  for (size_t at = 0; (at = ptx.find(entry, at)) != ptx.npos;) {
    at += entry.size();
    size_t const open = ptx.find('(', at), close = ptx.find(')', open);
    Function& function = module->functions[ptx.substr(at, open - at)] = {module};
    declarations(ptx.substr(open, close - open), "param",
                 [&](auto, size_t size) { function.parameters.push_back(size); });
  }
  declarations(ptx.substr(0, ptx.find(entry)), "global", [&](std::string name, size_t size) {
    module->variables[name] = {allocate_variable(size), size};
  });
}

}  // namespace

extern "C" {

// Only the library's own kernels are loaded this way. As in the real driver, that waits for all streams.
int cuModuleLoadData(Module** module, uint32_t const* image) {
  constexpr uint32_t kFatbinMagic = 0xBA55ED50;
  NEEDS_CONTEXT();
  for (Queue* queue : all_queues()) queue->drain();
  return *image == kFatbinMagic ? set_output(module, new Module{current_context()->id}) : kInvalidValue;
}

int cuModuleLoadDataEx(Module** module, char const* image, unsigned, void*, char** log) {
  NEEDS_CONTEXT();
  std::string const text = image;
  if (text.find("nonsense") != text.npos) {
    std::sprintf(*log, "ptxas application ptx input, line 4; fatal: Parsing error near 'nonsense'");
    return kInvalidPtx;
  }
  read_ptx(text, *module = new Module{current_context()->id});
  return kSuccess;
}

int cuModuleUnload(Module* module) {
  NEEDS_CONTEXT();
  return module->context_id == current_context()->id ? set_output(&module->context_id, 0) : kInvalidHandle;
}

int cuModuleGetFunction(Function** function, Module* module, char const* name) {
  NEEDS_CONTEXT();
  if (int kernel = find_built_in(name); kernel >= 0) return set_output(function, new Function{module, kernel});
  if (is_decoder(name)) return set_output(function, new Function{module, -1, {}, 0, name});
  return module->functions.count(name) ? set_output(function, &module->functions.at(name)) : kNotFound;
}

int cuModuleGetGlobal_v2(uintptr_t* address, size_t* size, Module* module, char const* name) {
  NEEDS_CONTEXT();
  if (!module->variables.count(name)) return kNotFound;
  std::tie(*address, *size) = module->variables.at(name);
  return kSuccess;
}

int cuFuncGetAttribute(int* value, int attribute, Function* function) {
  NEEDS_CONTEXT();
  std::map<int, int> const known{{0, 1024}, {1, 0}, {4, 8}, {8, function->most_shared_bytes}};
  return known.count(attribute) ? set_output(value, known.at(attribute)) : kInvalidValue;
}

int cuFuncSetAttribute(Function* function, int, int bytes) {
  NEEDS_CONTEXT();
  return set_output(&function->most_shared_bytes, bytes);
}

int cuFuncGetParamInfo(Function* function, size_t index, size_t*, size_t* size) {
  NEEDS_CONTEXT();
  return index < function->parameters.size() ? set_output(size, function->parameters[index]) : kInvalidValue;
}

int cuGraphAddKernelNode_v2(void**, Graph* graph, void*, size_t, KernelNode const* node) {
  NEEDS_INIT();
  std::string const& decoder = node->function->decoder;
  if (node->grid[0] == 0) return kInvalidValue;
  graph->nodes.push_back(decoder.empty() ? [] { fault_take("running kernel"); }
                                         : decoder_work(decoder, node->grid[0], node->block[0], node->arguments));
  return kSuccess;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned, unsigned,
                   unsigned, int shared_bytes, Stream* stream, uintptr_t** arguments, void**) {
  NEEDS_CONTEXT();
  if (function->module->context_id != current_context()->id) return kInvalidHandle;
  if (blocks == 0 || shared_bytes > function->most_shared_bytes) return kInvalidValue;
  if (function->built_in >= 0) return launch_built_in(function->built_in, blocks, stream, arguments);
  return enqueue(stream, [function, replays = is_captured(stream)] {
    if (replays && !function->module->context_id) std::abort();
    fault_take("running kernel");
  });
}
}
