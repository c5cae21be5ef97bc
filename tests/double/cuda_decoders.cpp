// The library's decoding kernels, run from their source. The CPU cannot touch the double's device
// memory, so each address in their arguments and tables is first turned into that of its backing.
#include <cstring>

#include "cuda.hpp"
#include "decoders.hpp"

namespace {

using namespace emulated;

template <typename T>
void translate(T*& address, size_t count) {
  if (!address || count == 0) return;
  address = reinterpret_cast<T*>(backing(reinterpret_cast<uintptr_t>(address), count * sizeof(T)));
  if (!address) std::abort();
}

void translate(Step& step) {
  translate(step.chunks, step.count), translate(step.counters, 1), translate(step.streams, step.max_streams);
  translate(step.zstd_blocks, step.max_zstd_blocks), translate(step.scratch, step.scratch_size);
  translate(step.from, Size{step.count} * step.pitch);
}

// Ends the test unless the piece lies in one allocation.
void translate(Piece& piece, unsigned size) {
  long long lowest = 0, highest = size;
  for (unsigned at = 0; at < kPieceRank; ++at) {
    (piece.to_strides[at] < 0 ? lowest : highest) += (piece.counts[at] - 1) * piece.to_strides[at];
  }
  auto* start = reinterpret_cast<Byte*>(piece.address + lowest);
  translate(start, highest - lowest);
  piece.address = Size(start) - lowest;
  if (piece.address % size) std::abort();
}

void run(std::string const& name, unsigned blocks, unsigned threads, Step step, Placing placing) {
  static auto& mutex = *new std::mutex;
  std::lock_guard lock(mutex);
  translate(step);
  if (name == "kvikio_place") {
    translate(placing.pieces, placing.piece_count), translate(placing.conversion, 1), translate(placing.report, 1);
    auto* gate = const_cast<Gate*>(placing.ticket.gate);
    translate(gate, 1), placing.ticket.gate = gate;
    std::vector<Piece> pieces(placing.pieces, placing.pieces + placing.piece_count);
    // After a cancellation, the application may have freed its memory.
    for (Piece& piece : pieces) {
      if (gate->cancelled < placing.ticket.number) translate(piece, placing.conversion ? placing.conversion->to_size : piece.unit);
    }
    placing.pieces = pieces.data();
    return thread_block.launch(blocks, threads, [&] { kvikio_place(step, placing); });
  }
  // A batch may have no second buffer.
  if (name != "kvikio_check_sums") translate(step.to, Size{step.count} * step.pitch);
  std::vector<Chunk> const original(step.chunks, step.chunks + step.count);
  for (unsigned index = 0; index < step.count; ++index) translate(step.chunks[index].stored, original[index].size);
  thread_block.launch(blocks, threads, [&, kernel = kStepKernels.at(name)] { kernel(step); });
  for (unsigned index = 0; index < step.count; ++index) step.chunks[index].stored = original[index].stored;
}

}  // namespace

bool is_decoder(std::string const& name) {
  return kStepKernels.count(name) || name == "kvikio_place" || name == "kvikio_load_tables";
}

std::function<void()> decoder_work(std::string const& name, unsigned blocks, unsigned threads, uintptr_t** arguments) {
  if (name == "kvikio_load_tables") {
    size_t const size = 16 * *arguments[2];
    char *const to = backing(*arguments[0], size), *const from = backing(*arguments[1], size);
    if (!to || !from) std::abort();
    return [=] { std::memcpy(to, from, size); };
  }
  Step const step = *reinterpret_cast<Step*>(arguments[0]);
  Placing const placing = name == "kvikio_place" ? *reinterpret_cast<Placing*>(arguments[1]) : Placing{};
  return [=] {
    // Holding these faults keeps the kernels from starting, as on a GPU that is full.
    fault_take("running kernel"), fault_take("decoding kernel");
    run(name, blocks, threads, step, placing);
  };
}
