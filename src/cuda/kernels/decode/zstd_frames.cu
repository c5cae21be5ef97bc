// Lists the blocks of each Zstandard frame (RFC 8878), from their headers alone. zstd_entropy.cu can
// then decode all blocks at once, and zstd.cu writes the output.

constexpr unsigned kMaxZstdBlock = 128 << 10, kNoBlock = ~0u;

enum Literals : Byte { kRawLiterals, kRepeatedLiteral, kOneHuffmanStream, kFourHuffmanStreams };
enum TableMode : unsigned { kPredefinedTable, kOneSymbolTable, kDescribedTable, kRepeatedTable };

// Some bytes of a frame.
struct Span {
  Byte const* bytes;
  unsigned size;

  // Removes up to `count` bytes from the start. Returns false if there were fewer.
  __device__ bool skip(unsigned count) {
    unsigned const skipped = min(count, size);
    bytes += skipped, size -= skipped;
    return skipped == count;
  }

  // Returns the little-endian number in the first `count` bytes, with zeros past the end.
  __device__ unsigned peek(unsigned count) const { return little_endian(bytes, min(count, size)); }
};

// A raw block, or one that repeats a byte, is listed as one that has only literals.
struct ZstdBlock {
  // The literals as they are stored, and the tree of this block or an earlier one.
  Span stored_literals, tree;
  // The sequences' section from its byte of modes on, and the sections that define its three tables.
  Span stored_sequences, tables[3];
  Byte* literals;
  // The packed sequences, after one of zeros and before one for the last literals.
  Size* sequences;
  unsigned literal_count, sequence_count, max_size, chunk, next;
  // What the sequences give: the block's size, and the offsets that later ones can repeat.
  unsigned size, offsets[3];
  Literals literal_kind;
  bool has_own_tree;
};

static_assert(sizeof(ZstdBlock) == 152);

struct ZstdFrame {
  Step const& step;
  Span rest;
  Byte* output;
  unsigned content_size, max_block_size = 0;
  bool has_checksum = false;
  // The most output that the blocks so far can have, and the end of what they have borrowed of it.
  unsigned most_written = 0, borrowed_end = 0;

  __device__ bool read_header() {
    constexpr unsigned kOneSegment = 32, kReservedOrDictionary = 11, kChecksum = 4;
    if (rest.peek(4) != 0xfd2fb528 || !rest.skip(4)) return false;
    unsigned const flags = rest.peek(1);
    if (!rest.skip(1) || flags & kReservedOrDictionary) return false;
    has_checksum = flags & kChecksum;
    unsigned window = content_size;
    if (!(flags & kOneSegment)) {
      unsigned const exponent = 10 + rest.peek(1) / 8, eighths = 8 + rest.peek(1) % 8;
      if (!rest.skip(1) || exponent > 30) return false;
      window = eighths << (exponent - 3);
    }
    max_block_size = min(window, kMaxZstdBlock);
    unsigned const width = flags >> 6 ? 1 << (flags >> 6) : flags & kOneSegment ? 1 : 0;
    if (width && rest.peek(min(width, 4u)) + (width == 2 ? 256 : 0) != content_size) return false;
    return rest.skip(min(width, 4u)) && (width < 8 || (rest.peek(4) == 0 && rest.skip(4)));
  }

  // Removes the literals' section from `body`.
  __device__ static bool read_literals(Span& body, ZstdBlock& block) {
    unsigned const header = body.peek(4), type = header & 3, format = header >> 2 & 3;
    unsigned stored;
    if (type < 2) {
      unsigned const width = format == 1 ? 2 : format == 3 ? 3 : 1;
      block.literal_count = width == 1 ? (header & 255) >> 3 : low_bits(header, 8 * width) >> 4;
      block.literal_kind = type == 0 ? kRawLiterals : kRepeatedLiteral;
      stored = type == 0 ? block.literal_count : 1;
      if (!body.skip(width)) return false;
    } else {
      unsigned const width = max(format, 1u) + 2, bits = 4 * width - 2;
      if (!body.skip(width)) return false;
      Size const sizes = (Size{width == 5 ? body.bytes[-1] : 0u} << 32 | header) >> 4;
      block.literal_count = low_bits(unsigned(sizes), bits), stored = low_bits(unsigned(sizes >> bits), bits);
      block.literal_kind = format == 0 ? kOneHuffmanStream : kFourHuffmanStreams;
      block.has_own_tree = type == 2;
      if (block.has_own_tree) block.tree = {body.bytes, stored};
      if (!block.tree.bytes || block.literal_count < (format == 0 ? 1 : 6)) return false;
    }
    block.stored_literals = {body.bytes, stored};
    return body.skip(stored) && block.literal_count <= block.max_size;
  }

  __device__ static bool read_sequences(Span body, ZstdBlock& block) {
    unsigned const header = body.peek(3), first = header & 255;
    block.sequence_count = first < 128 ? first : first < 255 ? (first - 128) << 8 | (header >> 8 & 255) : (header >> 8) + 0x7f00;
    if (!body.skip(first < 128 ? 1 : first < 255 ? 2 : 3)) return false;
    if (block.sequence_count == 0) return first == 0 && body.size == 0;
    unsigned const modes = body.peek(1);
    if (body.size < 2 || modes & 3 || block.sequence_count > block.max_size / 3) return false;
    block.stored_sequences = body;
#pragma unroll
    for (int table = 0; table < 3; ++table) {
      if ((modes >> (6 - 2 * table) & 3) != kRepeatedTable) block.tables[table] = body;
      if (!block.tables[table].bytes) return false;
    }
    return true;
  }

  // Finds room for what the block's entropy coding gives. That is used up once the block is written,
  // so it can lie in the part of the output that only later blocks reach.
  __device__ bool allocate(ZstdBlock& block) {
    unsigned const sequence_bytes = block.sequence_count ? 8 * (block.sequence_count + 2) : 0;
    bool const is_in_place =
        block.literal_kind == kRawLiterals || (block.literal_kind == kRepeatedLiteral && block.sequence_count == 0);
    unsigned const size = (sequence_bytes + (is_in_place ? 0 : block.literal_count) + 15) / 16 * 16;
    most_written = min(most_written + max_block_size, content_size);
    unsigned start = max(most_written, borrowed_end);
    start += (16 - misalignment(output + start)) % 16;
    Byte* room = output + start;
    if (start + size <= content_size) {
      borrowed_end = start + size;
    } else {
      Size const offset = atomicAdd(&step.counters->scratch, Size{size});
      if (offset + size > step.scratch_size) return false;
      room = step.scratch + offset;
    }
    block.sequences = reinterpret_cast<Size*>(room);
    block.literals = is_in_place ? nullptr : room + sequence_bytes;
    return true;
  }

  // The first block goes to `index`. A chunk that is declined may leave that one unwritten.
  __device__ bool list_blocks(unsigned index, unsigned chunk) {
    ZstdBlock block{};
    block.max_size = max_block_size, block.chunk = chunk, block.next = kNoBlock;
    bool has_room = true;
    for (unsigned previous = kNoBlock;; previous = index) {
      unsigned const header = rest.peek(3), type = header >> 1 & 3, size = header >> 3;
      if (!rest.skip(3) || type == 3 || size > max_block_size) return false;
      Span body{rest.bytes, type == 1 ? 1 : size};
      if (!rest.skip(body.size)) return false;
      if (type == 2) {
        if (size < 3 || !read_literals(body, block) || !read_sequences(body, block)) return false;
      } else {
        block.stored_literals = body, block.literal_count = size, block.sequence_count = 0;
        block.literal_kind = type == 0 ? kRawLiterals : kRepeatedLiteral;
      }
      block.size = block.literal_count;
      // Without room, the rest is still counted, so that the host learns how much is needed.
      has_room &= allocate(block);
      if (has_room && previous != kNoBlock) {
        index = step.stream_count() + atomicAdd(&step.counters->zstd_blocks, 1u);
        if (index >= step.max_zstd_blocks) return false;
        step.zstd_blocks[previous].next = index;
      }
      if (has_room) step.zstd_blocks[index] = block;
      if (header & 1) return has_room && rest.size == (has_checksum ? 4 : 0);
    }
  }
};

// A thread takes a stream. There is room for at least one block of each.
extern "C" __global__ void __launch_bounds__(kLanes) kvikio_list_zstd_blocks(Step step) {
  for (unsigned index = blockIdx.x * kLanes + lane(); index < step.stream_count(); index += gridDim.x * kLanes) {
    CompressedStream const stream = step.streams[index];
    step.zstd_blocks[index] = {};
    if (stream.format == kStored) continue;
    ZstdFrame frame{step, {stream.from, stream.from_size}, stream.to, stream.to_size};
    if (!frame.read_header() || !frame.list_blocks(index, stream.chunk)) step.decline(stream.chunk);
  }
}
