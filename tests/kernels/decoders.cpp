// Checks the decoding kernels against the formats' own libraries, with seeded inputs.
// Usage: decoders VALID MUTATED [FATBIN], which gives the streams to try for each codec. With a fatbin
// it runs on a GPU. Without one it runs the source on the CPU, where a sanitizer can watch it.
#include "reference_codecs.hpp"

namespace {

struct Codec {
  char const* name;
  unsigned container, format, share_of_mutations;
};

Codec const kCodecs[] = {
    {"LZ4", kBare, kLz4, 1},
    {"zlib", kBare, kZlib, 2},
    {"gzip", kBare, kGzip, 2},
    {"zstd", kBare, kZstd, 1},
    {"Blosc with LZ4", kBlosc, kLz4, 8},
    {"Blosc with zlib", kBlosc, kZlib, 8},
    {"Blosc with zstd", kBlosc, kZstd, 8},
    {"HDF5's LZ4", kHdf5Lz4, kLz4, 8},
    {"bitshuffle with LZ4", kBitshuffle, kLz4, 8},
};

constexpr unsigned kBitshuffleElement = 3;

void check(bool is_right, Codec const& codec, char const* what, int seed) {
  if (is_right) return;
  std::fprintf(stderr, "%s: %s, with the seed %d\n", codec.name, what, seed);
  std::exit(1);
}

void append_big_endian(Bytes& bytes, unsigned number) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes.push_back(number >> shift);
}

Bytes transpose_bits(Bytes const& bytes, unsigned columns) {
  Bytes result(bytes.size());
  unsigned const rows = 8 * bytes.size() / columns;
  for (unsigned bit = 0; bit < 8 * bytes.size(); ++bit) {
    unsigned const to = bit % columns * rows + bit / columns;
    result[to / 8] |= (bytes[bit / 8] >> bit % 8 & 1) << to % 8;
  }
  return result;
}

// The two containers of HDF5's plugins, which have no library here.
Bytes encode_blocks(Bytes const& bytes, bool shuffles) {
  unsigned const block = 8 * kBitshuffleElement * between(16, 300);
  unsigned const whole = bytes.size() - (shuffles ? bytes.size() % (8 * kBitshuffleElement) : 0);
  Bytes stored(4);
  append_big_endian(stored, bytes.size()), append_big_endian(stored, block);
  for (unsigned at = 0; at < whole; at += block) {
    Bytes const plain(bytes.begin() + at, bytes.begin() + min(whole, at + block));
    Bytes encoded = encode_somehow(shuffles ? transpose_bits(plain, 8 * kBitshuffleElement) : plain, kLz4);
    if (!shuffles && encoded.size() >= plain.size()) encoded = plain;
    append_big_endian(stored, encoded.size());
    stored.insert(stored.end(), encoded.begin(), encoded.end());
  }
  stored.insert(stored.end(), bytes.begin() + whole, bytes.end());
  return stored;
}

std::optional<Bytes> decode_blocks(Bytes const& stored, unsigned size, bool shuffles) {
  if (stored.size() < 12 || big_endian(&stored[0]) || big_endian(&stored[4]) != size) return {};
  Size const block = big_endian(&stored[8]), whole = size - (shuffles ? size % (8 * kBitshuffleElement) : 0);
  if (block == 0 || (shuffles && block % (8 * kBitshuffleElement))) return {};
  Bytes bytes;
  auto at = stored.begin() + 12;
  while (bytes.size() < whole) {
    if (stored.end() - at < 4 || big_endian(&*at) > stored.end() - at - 4) return {};
    Bytes const encoded(at + 4, at + 4 + big_endian(&*at));
    unsigned const length = min(block, whole - bytes.size());
    auto plain = !shuffles && encoded.size() == length ? encoded : reference_decode(encoded, kLz4, length);
    if (!plain) return {};
    if (shuffles) plain = transpose_bits(*plain, length / kBitshuffleElement);
    bytes.insert(bytes.end(), plain->begin(), plain->end());
    at += 4 + encoded.size();
  }
  bytes.insert(bytes.end(), at, stored.end());
  return bytes;
}

Bytes encode(Codec const& codec, Bytes const& bytes) {
  if (codec.container == kBare) return encode_somehow(bytes, codec.format);
  return codec.container == kBlosc ? blosc_encode_somehow(bytes, codec.format) : encode_blocks(bytes, codec.container == kBitshuffle);
}

std::optional<Bytes> decode(Codec const& codec, Bytes const& stored, unsigned size) {
  if (codec.container == kBare) return reference_decode(stored, codec.format, size);
  return codec.container == kBlosc ? blosc_decode(stored, size) : decode_blocks(stored, size, codec.container == kBitshuffle);
}

// Returns each chunk's bytes, or nothing if the kernels have declined it.
std::vector<std::optional<Bytes>> run_kernels(Processor& processor, Codec const& codec, std::vector<Bytes> const& stored, unsigned size) {
  Step step{};
  step.size = size, step.container = codec.container, step.format = codec.format;
  if (codec.container == kBlosc || codec.container == kBitshuffle) step.shuffle = {kBits, kBitshuffleElement, 0};
  std::vector<Bytes const*> pointers;
  for (Bytes const& bytes : stored) pointers.push_back(&bytes);
  Batch batch(processor, step, pointers, between(0, 15), codec.container == kBare ? 1 : size / 64 + 4);
  batch.is_wide = codec.format == kZstd && between(0, 3) == 0;
  Bytes output(stored.size() * batch.step.pitch, 0x5a);
  processor.copy(batch.output(), output.data(), output.size());
  batch.decode();
  processor.copy(output.data(), batch.output(), output.size());
  std::vector<std::optional<Bytes>> results;
  for (auto at = output.begin(); Chunk const& chunk : batch.outcomes()) {
    check(std::count(at + size, at + batch.step.pitch, 0x5a) == batch.step.pitch - size, codec, "bytes after a chunk have changed", -1);
    results.push_back(chunk.is_declined ? std::nullopt : std::optional(Bytes(at, at + size)));
    at += batch.step.pitch;
  }
  return results;
}

void mutate(Bytes& bytes) {
  for (int left = between(0, 1) * between(0, 3); left >= 0 && !bytes.empty(); --left) {
    // Headers and tables lie at the start, and zstd's first bits at the end.
    int const last = bytes.size() - 1, near = between(0, min(last, 1 << between(2, 8))), choice = between(0, 3);
    auto const at = bytes.begin() + (choice == 0 ? near : choice == 1 ? last - near : between(0, last));
    switch (between(0, 11)) {
      case 0: bytes.erase(at, bytes.end()); break;
      case 1: bytes.erase(at); break;
      case 2: bytes.insert(at, between(0, 255)); break;
      case 3: std::fill_n(at, min<Size>(bytes.end() - at, 1 << between(0, 6)), between(0, 1) * 255); break;
      case 4: case 5: *at = between(0, 255); break;
      case 6: *at += between(0, 1) * 2 - 1; break;
      default: *at ^= 1 << between(0, 7);
    }
  }
}

void decodes_valid_streams(Processor& processor, Codec const& codec, int count, int largest) {
  for (int seed = 0; seed < count; seed += 3) {
    random_bits.seed(seed);
    unsigned const size = between(1, 1 << (seed % 4 ? between(3, 15) : largest));
    std::vector<Bytes> plain{sample(size), sample(size), sample(size)}, stored;
    for (Bytes const& bytes : plain) stored.push_back(encode(codec, bytes));
    auto const results = run_kernels(processor, codec, stored, size);
    for (int index = 0; index < 3; ++index) {
      // Blosc itself cannot read all that it writes with odd sizes of blocks.
      if (decode(codec, stored[index], size) != plain[index]) continue;
      check(results[index].has_value(), codec, "a valid stream was declined", seed);
      check(results[index] == plain[index], codec, "a valid stream gave wrong bytes", seed);
    }
  }
}

// Every other chunk of a large batch is whole, so that a write into a neighbour shows without a sanitizer.
void accepts_only_what_the_reference_does(Processor& processor, Codec const& codec, int count, int batch) {
  int accepted = 0;
  for (int seed = 0; seed < count; seed += batch) {
    random_bits.seed(seed);
    unsigned const size = between(1, 1 << between(6, batch > 1 ? 16 : 12));
    std::vector<Bytes> originals, stored;
    for (int index = 0; index < min(batch, 4); ++index) originals.push_back(encode(codec, sample(size)));
    for (int index = 0; index < batch; ++index) {
      mutate(stored.emplace_back(originals[index % originals.size()]));
      if (batch > 1) stored.push_back(originals[0]);
    }
    auto const results = run_kernels(processor, codec, stored, size);
    auto const whole = decode(codec, originals[0], size);
    for (Size index = 0; index < stored.size(); ++index) {
      if (index % 2) {
        check(results[index] == whole, codec, "a damaged stream has changed its neighbour", seed);
      } else if (results[index]) {
        check(results[index] == decode(codec, stored[index], size), codec, "the reference disagrees on a mutated stream", seed);
        ++accepted;
      }
    }
  }
  std::printf("%s: %d mutated streams, of which %d were accepted\n", codec.name, count, accepted);
}

unsigned fletcher32(Bytes const& bytes) {
  auto const fold = [](unsigned sum) { return (sum & 0xffff) + (sum >> 16); };
  unsigned plain = 0, running = 0;
  for (Size at = 0; at < bytes.size(); at += 2) {
    plain = fold(plain + (bytes[at] << 8 | (at + 1 < bytes.size() ? bytes[at + 1] : 0))), running = fold(running + plain);
  }
  return running << 16 | plain;
}

unsigned crc32c(Bytes const& bytes) {
  unsigned state = ~0u;
  for (Size bit = 0; bit < 8 * bytes.size(); ++bit) state = state >> 1 ^ ((state ^ bytes[bit / 8] >> bit % 8) & 1) * 0x82f63b78;
  return ~state;
}

void checks_sums(Processor& processor, int count) {
  for (int seed = 0; seed < count; ++seed) {
    random_bits.seed(seed);
    Step step{};
    step.size = 1, step.checksum = seed % 4, step.checksum_is_first = between(0, 1);
    unsigned const size = between(1, 1 << between(0, 17));
    Bytes right = between(0, 3) ? sample(size) : Bytes(size, between(0, 1) * 255);
    unsigned const sums[] = {unsigned(crc32(0, right.data(), size)), crc32c(right), unsigned(adler32(1, right.data(), size)), fletcher32(right)};
    auto const* const sum = reinterpret_cast<Byte const*>(&sums[step.checksum]);
    right.insert(step.checksum_is_first ? right.begin() : right.end(), sum, sum + 4);
    Bytes wrong = right;
    wrong[between(0, size + 3)] ^= 1 << between(0, 7);
    Batch batch(processor, step, {&right, &wrong}, between(0, 15), 1);
    batch.load_tables();
    processor.launch("kvikio_check_sums", 2, kThreads, batch.step);
    auto const outcomes = batch.outcomes();
    check(!outcomes[0].is_declined && outcomes[1].is_declined, {"checksums", 0, 0, 0}, "the verdict is wrong", seed);
  }
}

}  // namespace

int main(int count, char** arguments) {
  bool const is_on_gpu = count > 3;
  Processor& processor = is_on_gpu ? static_cast<Processor&>(*new Gpu(arguments[3])) : *new Cpu;
  int const valid = std::atoi(arguments[1]), mutated = std::atoi(arguments[2]);
  checks_sums(processor, valid);
  for (Codec const& codec : kCodecs) {
    decodes_valid_streams(processor, codec, codec.container == kBare ? valid : valid / 4, is_on_gpu ? 20 : 18);
    // A few streams go one by one, each with its own memory, so that a sanitizer sees any stray access.
    accepts_only_what_the_reference_does(processor, codec, mutated / codec.share_of_mutations, mutated > 20000 ? 250 : 1);
  }
  delete &processor;
}
