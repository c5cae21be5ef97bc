// Graphs, as lists of work, and the objects that they keep alive.
#include <atomic>
#include <fstream>

#include "cuda.hpp"

namespace {

struct UserObject {
  void* user;
  void (*destroy)(void*);
  ~UserObject() { destroy(user); }
};

}  // namespace

unsigned next_graph_number() {
  static std::atomic<unsigned> last;
  return ++last;
}

extern "C" {

int cuUserObjectCreate(UserObject** object, void* user, void (*destroy)(void*), unsigned, unsigned) {
  NEEDS_INIT();
  *object = new UserObject{user, destroy};
  return kSuccess;
}

int cuUserObjectRelease(UserObject* object, unsigned) {
  delete object;
  return kSuccess;
}

int cuGraphRetainUserObject(Graph* graph, UserObject* object, unsigned, unsigned) {
  NEEDS_INIT();
  graph->objects.emplace_back(object);
  return kSuccess;
}

int cuGraphCreate(Graph** graph, unsigned) {
  NEEDS_INIT();
  return set_output(graph, new Graph);
}

int cuGraphDebugDotPrint(Graph* graph, char const* path, unsigned) {
  NEEDS_INIT();
  std::ofstream(path) << "digraph dot {\nlabel=\"graph_" << graph->number << "\"\n}\n";
  return kSuccess;
}

int cuGraphExecUpdate_v2(Graph* executable, Graph* graph, void*) {
  constexpr int kUpdateFailure = 910;
  NEEDS_INIT();
  return executable->nodes.size() == graph->nodes.size() ? set_output(executable, *graph) : kUpdateFailure;
}

int cuGraphExecKernelNodeSetParams_v2(Graph*, void*, void*) { return fault_take(__func__); }

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t) {
  NEEDS_CONTEXT();
  next_graph_number(), next_graph_number();
  *executable = new Graph(*graph);
  return kSuccess;
}

int cuGraphLaunch(Graph* executable, Stream* stream) {
  NEEDS_CONTEXT();
  return enqueue(stream, [graph = *executable] {
    for (auto const& node : graph.nodes) node();
  });
}

int cuGraphDestroy(Graph* graph) {
  fault_take(__func__);
  delete graph;
  return kSuccess;
}

int cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }
}
