// Builds Zstandard's decoding tables (RFC 8878, section 4) from their descriptions, each with one thread.

constexpr unsigned kMaxHuffmanBits = 11, kMaxFseSymbols = 53;

// Returns up to 16 bits from this one on. Bits outside the span are zeros.
__device__ inline unsigned span_bits(Span span, int first, int count) {
  int const below = max(-first, 0);
  if (below >= count) return 0;
  span.skip(max(first, 0) / 8);
  return low_bits(span.peek(3) >> max(first, 0) % 8 << below, count);
}

// How often each symbol is in an FSE table. A count of -1 stands for less than one.
struct Distribution {
  short counts[kMaxFseSymbols];
  unsigned char symbols, log;

  // Reads a description, and removes it from the span.
  __device__ bool read(Span& span, unsigned max_symbols, unsigned max_log) {
    int bit = 4;
    log = 5 + span_bits(span, 0, 4), symbols = 0;
    if (log > max_log) return false;
    for (int left = 1 << log; left > 0;) {
      if (symbols == max_symbols) return false;
      // The values go up to `left + 1`, and the smallest ones take a bit less.
      int const width = 32 - __clz(left + 1), half = 1 << (width - 1), short_values = 2 * half - 2 - left;
      int value = span_bits(span, bit, width);
      bool const is_short = value % half < short_values;
      value = is_short ? value % half : value < half ? value : value - short_values;
      bit += width - is_short;
      counts[symbols++] = value - 1;
      left -= value == 0 ? 1 : value - 1;
      for (unsigned zeros = value == 1 ? 3 : 0; zeros == 3; bit += 2) {
        zeros = span_bits(span, bit, 2);
        if (symbols + zeros > max_symbols) return false;
        for (unsigned index = 0; index < zeros; ++index) counts[symbols++] = 0;
      }
    }
    return span.skip((bit + 7) / 8);
  }

  // Fills a table, and uses up the counts. An entry has `payload` of its symbol in bits 0 to 7 and 16
  // to 21, and the number of bits to read in bits 8 to 15. Those follow the number in the top ten bits,
  // which gives the next state plus the table's size.
  template <typename Payload>
  __device__ void build(unsigned* table, Payload payload) {
    unsigned const size = 1 << log, stride = size / 2 + size / 8 + 3;
    unsigned end = size, at = 0;
    for (unsigned symbol = 0; symbol < symbols; ++symbol) {
      if (counts[symbol] < 0) table[--end] = payload(symbol) | symbol << 8;
    }
    for (unsigned symbol = 0; symbol < symbols; ++symbol) {
      unsigned const entry = payload(symbol) | symbol << 8;
      for (int left = counts[symbol]; left > 0; --left) {
        table[at] = entry;
        do at = (at + stride) & (size - 1);
        while (at >= end);
      }
      if (counts[symbol] < 0) counts[symbol] = 1;
    }
    for (unsigned state = 0; state < size; ++state) {
      unsigned const entry = table[state], number = counts[entry >> 8 & 255]++;
      table[state] = (entry & ~0xff00u) | (log - (31 - __clz(number))) << 8 | number << 22;
    }
  }
};

// The three tables of sequences, in the order in which they are described.
enum SequenceTable : int { kLiteralLengths, kOffsets, kMatchLengths };

__constant__ constexpr signed char kPredefined[3][kMaxFseSymbols] = {
    {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1},
    {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
    {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
     1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1}};

// The codes of lengths between those that have no extra bits and those that are powers of two: the
// least value, which for a match leaves out 3, and the extra bits.
__constant__ constexpr Byte kMiddleLengths[2][11][2] = {
    {{16, 1}, {18, 1}, {20, 1}, {22, 1}, {24, 2}, {28, 2}, {32, 3}, {40, 3}, {48, 4}, {64, 6}, {128, 7}},
    {{32, 1}, {34, 1}, {36, 1}, {38, 1}, {40, 2}, {44, 2}, {48, 3}, {56, 3}, {64, 4}, {80, 4}, {96, 5}}};

// A code's value is a prefix, which goes in bits 16 to 21, followed by extra bits, whose count goes in the low byte.
__device__ inline unsigned sequence_payload(int table, unsigned code) {
  // No chunk is so large that it has a longer offset. This one is out of range too.
  if (table == kOffsets) return 1 << 16 | min(code, 27u);
  bool const is_match = table == kMatchLengths;
  unsigned const plain = is_match ? 32 : 16;
  if (code < plain) return code << 16;
  if (code >= plain + 11) return 1 << 16 | (code - (is_match ? 36 : 19));
  Byte const* const middle = kMiddleLengths[is_match][code - plain];
  return middle[0] >> middle[1] << 16 | middle[1];
}

// Reads one table's description, and removes it from the span.
__device__ inline bool read_distribution(Span& span, unsigned modes, int table, Distribution& distribution) {
  unsigned const mode = modes >> (6 - 2 * table) & 3;
  unsigned const symbols = table == kLiteralLengths ? 36 : table == kOffsets ? 32 : 53;
  if (mode == kDescribedTable) return distribution.read(span, symbols, table == kOffsets ? 8 : 9);
  unsigned const only = span.peek(1);
  for (unsigned symbol = 0; symbol < symbols; ++symbol) {
    distribution.counts[symbol] = mode == kOneSymbolTable ? symbol == only : kPredefined[table][symbol];
  }
  distribution.symbols = symbols, distribution.log = mode == kOneSymbolTable ? 0 : table == kOffsets ? 5 : 6;
  return mode != kOneSymbolTable || (only < symbols && span.skip(1));
}

// Reads the descriptions of a section's tables, up to this one, and removes them from the span.
__device__ __noinline__ bool read_distributions(Span& section, int last, Distribution& distribution) {
  unsigned const modes = section.peek(1);
  bool is_valid = section.skip(1);
  for (int table = 0; table <= last && is_valid; ++table) is_valid = read_distribution(section, modes, table, distribution);
  return is_valid;
}

// Returns the size of a Huffman tree's description.
__device__ inline unsigned tree_size(Span tree) {
  unsigned const header = tree.peek(1);
  return 1 + (header < 128 ? header : (header - 126) / 2);
}

// What a thread needs while it builds the table of a Huffman code.
struct HuffmanBuilder {
  Byte weights[256];
  unsigned weight_table[64];
  Distribution distribution;
  unsigned short starts[kMaxHuffmanBits + 1];

  // Returns the number of weights that two FSE states give in turn, or 0.
  __device__ unsigned decode_weights(Span span) {
    if (!distribution.read(span, kMaxHuffmanBits + 1, 6) || span.size == 0 || span.bytes[span.size - 1] == 0) return 0;
    distribution.build(weight_table, [](unsigned weight) { return weight; });
    int const log = distribution.log;
    int bit = 8 * (span.size - 1) + 31 - __clz(span.bytes[span.size - 1]) - 2 * log;
    if (bit < 0) return 0;
    unsigned state = span_bits(span, bit + log, log), other = span_bits(span, bit, log), count = 0;
    for (; bit >= 0; ++count) {
      if (count == 254) return 0;
      unsigned const entry = weight_table[state], width = entry >> 8 & 255;
      weights[count] = entry;
      bit -= width;
      state = other, other = (entry >> 22 << width | span_bits(span, bit, width)) - (1 << log);
    }
    weights[count] = weight_table[state];
    return count + 1;
  }

  // Fills a table for the next 11 bits, whose entries have a symbol above its length.
  __device__ bool build(Span tree, unsigned short* table) {
    unsigned const header = tree.peek(1), size = tree_size(tree);
    if (size >= tree.size) return false;
    unsigned const count = header < 128 ? decode_weights({tree.bytes + 1, size - 1}) : header - 127;
    for (unsigned short& start : starts) start = 0;
    unsigned total = 0;
    for (unsigned symbol = 0; symbol < count; ++symbol) {
      if (header >= 128) weights[symbol] = tree.bytes[1 + symbol / 2] >> (symbol % 2 ? 0 : 4) & 15;
      if (weights[symbol] > kMaxHuffmanBits) return false;
      ++starts[weights[symbol]], total += 1 << weights[symbol] >> 1;
    }
    // The last weight is the one that completes the code.
    unsigned const longest = 32 - __clz(total), rest = (1 << longest) - total;
    if (total == 0 || longest > kMaxHuffmanBits || __popc(rest) != 1) return false;
    ++starts[weights[count] = __ffs(rest)];
    if (starts[1] < 2) return false;

    unsigned const spare = kMaxHuffmanBits - longest;
    for (unsigned weight = 1, start = 0; weight <= longest; ++weight) {
      unsigned const next = start + (starts[weight] << (weight - 1 + spare));
      starts[weight] = start, start = next;
    }
    for (unsigned symbol = 0; symbol <= count; ++symbol) {
      unsigned const weight = weights[symbol];
      if (weight == 0) continue;
      unsigned const start = starts[weight], end = starts[weight] += 1 << (weight - 1 + spare);
      for (unsigned at = start; at < end; ++at) table[at] = symbol << 8 | (longest + 1 - weight);
    }
    return true;
  }
};
