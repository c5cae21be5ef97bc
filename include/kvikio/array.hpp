// Stored arrays, in C order. KvikIO has no such API. docs/arrays.md describes it.
#pragma once

#include <complex>
#include <cstdint>
#include <cstring>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <kvikio/detail/transfer.hpp>

namespace kvikio {
inline namespace rs_1 {

// A length or an index for each dimension, the slowest first.
using Shape = std::vector<std::uint64_t>;

// The KVIKIO_TYPE_ constant of T. A struct is opaque, unless you specialize this for it, as for __half.
template <typename T>
inline constexpr std::int32_t element_type_of = [] {
  static_assert(std::is_class_v<T> ? std::is_trivially_copyable_v<T> : std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "no array has such elements");
  if (std::is_class_v<T>) return KVIKIO_TYPE_OPAQUE;
  constexpr int width = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
  if (std::is_same_v<T, bool>) return KVIKIO_TYPE_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? KVIKIO_TYPE_FLOAT32 : KVIKIO_TYPE_FLOAT64;
  return (std::is_signed_v<T> ? KVIKIO_TYPE_INT8 : KVIKIO_TYPE_UINT8) + width;
}();
template <>
inline constexpr std::int32_t element_type_of<std::complex<float>> = KVIKIO_TYPE_COMPLEX64;
template <>
inline constexpr std::int32_t element_type_of<std::complex<double>> = KVIKIO_TYPE_COMPLEX128;

// The part of an array that a transfer moves, as in kvikio_selection. An empty list means its default.
struct Selection {
  Shape start{}, count{};
  std::vector<std::int64_t> step{}, memory_stride{};
  std::uint64_t flags = 0;
  // For each dimension, a list of indices or none. `count` is then needed only with `start` or `step`.
  std::vector<std::optional<Shape>> indices{};
};

// Describes a new array with elements of type T, as kvikio_array_spec does.
template <typename T>
struct ArraySpec {
  Shape shape{}, chunk_shape{}, shard_shape{};
  std::int32_t compression = 0, level = 0, format = 0;
  std::uint64_t flags = 0;
  T fill_value{};
  std::vector<std::string> dimension_names{};
  std::string attributes{}, type_description{};
  std::uint64_t unlimited_dimensions = 0;
};

// One part of a virtual dataset: a file, a dataset in it, and the index of its first element in the whole.
struct Tile {
  std::string path, name;
  Shape start;
};

namespace detail {

// Returns the list for the C API, or null if it is empty. Throws unless it has `rank` entries.
template <typename T>
T const* list_of(std::vector<T> const& list, std::size_t rank, char const* name) {
  KVIKIO_EXPECT(list.empty() || list.size() == rank,
                std::string("`") + name + "` needs " + std::to_string(rank) + " entries", std::invalid_argument);
  return list.empty() ? nullptr : list.data();
}

// Calls `use` with the C form of the spec, and throws if the status that it returns is a failure.
template <typename T, typename Use>
void with_raw(ArraySpec<T> const& spec, Use const& use) {
  std::vector<char const*> names;
  for (auto const& name : spec.dimension_names) names.push_back(name.c_str());
  std::size_t const rank = spec.shape.size();
  check(use(kvikio_array_spec{sizeof(kvikio_array_spec), spec.flags, spec.format, element_type_of<T>, rank,
                              spec.shape.data(), list_of(spec.chunk_shape, rank, "chunk_shape"),
                              list_of(spec.shard_shape, rank, "shard_shape"), spec.compression, spec.level,
                              &spec.fill_value, list_of(names, rank, "dimension_names"), spec.attributes.c_str(),
                              spec.type_description.c_str(), spec.unlimited_dimensions}));
}

// The C form of a selection of elements of type T, with the lists that it points to.
class RawSelection {
 public:
  template <typename T>
  RawSelection(T const*, Selection selection, kvikio_array_info const& info) : given_(std::move(selection)) {
    std::size_t const rank = info.rank;
    KVIKIO_EXPECT(element_type_of<T> != KVIKIO_TYPE_OPAQUE || sizeof(T) == info.element_size,
                  "an element of the array has " + std::to_string(info.element_size) + " bytes", std::invalid_argument);
    if (list_of(given_.indices, rank, "indices") != nullptr) {
      if (given_.count.empty() && given_.start.empty() && given_.step.empty()) given_.count.assign(info.shape, info.shape + rank);
      KVIKIO_EXPECT(given_.count.size() == rank, "`indices` needs a `count` for each dimension", std::invalid_argument);
      for (auto const& list : given_.indices) {
        if (list) given_.count[lists_.size()] = list->size();
        lists_.push_back(list && !list->empty() ? list->data() : nullptr);
      }
    }
    raw_ = {sizeof raw_, given_.flags, rank, list_of(given_.start, rank, "start"), list_of(given_.count, rank, "count"),
            list_of(given_.step, rank, "step"), list_of(given_.memory_stride, rank, "memory_stride"), element_type_of<T>, 0,
            list_of(lists_, rank, "indices")};
  }
  RawSelection(RawSelection const&) = delete;
  RawSelection& operator=(RawSelection const&) = delete;

  [[nodiscard]] kvikio_selection const* get() const noexcept { return &raw_; }

 private:
  Selection given_;
  std::vector<std::uint64_t const*> lists_;
  kvikio_selection raw_;
};

// Calls `submit` with the options for this stream and the place for a future, and returns that future.
template <typename Submit>
std::future<std::size_t> start_on(std::optional<CUstream> stream, Submit const& submit) {
  auto const options = options_for(stream);
  return PendingTransfer::start(any_size, [&](kvikio_future** out) { return submit(&options, out); });
}

struct CloseArray {
  void operator()(kvikio_array* array) const {
    if (kvikio_array_close(array) != KVIKIO_OK) print_error(kvikio_last_error());
  }
};

}  // namespace detail

// An open stored array. Closing, moving or destroying it with transfers in flight is safe.
class Array {
 public:
  // Opens the array `name` in a store or a file of any of the formats. `mode` is "r" or "r+".
  explicit Array(std::string const& path, std::string const& name = "", std::string const& mode = "r",
                 kvikio_file_options const* options = nullptr) {
    kvikio_array* array;
    detail::check(kvikio_array_open(path.c_str(), name.c_str(), mode.c_str(), options, &array));
    adopt(array);
  }

  // Creates an array, and opens it for reading and writing.
  template <typename T>
  static Array create(std::string const& path, std::string const& name, ArraySpec<T> const& spec,
                      kvikio_file_options const* options = nullptr) {
    kvikio_array* array;
    detail::with_raw(spec, [&](auto const& raw) { return kvikio_array_create(path.c_str(), name.c_str(), &raw, options, &array); });
    return Array(array);
  }

  // Creates a virtual HDF5 dataset from tiles in other files.
  template <typename T>
  static void join(std::string const& path, std::string const& name, ArraySpec<T> const& spec, std::vector<Tile> const& tiles) {
    std::vector<kvikio_tile> listed;
    for (auto const& tile : tiles) {
      listed.push_back({tile.path.c_str(), tile.name.c_str(), detail::list_of(tile.start, spec.shape.size(), "start")});
    }
    detail::with_raw(spec, [&](auto const& raw) {
      return kvikio_array_join(path.c_str(), name.c_str(), &raw, listed.data(), listed.size(), nullptr);
    });
  }

  // Both wait for the writes, and throw the failure of any that no future has reported. `sync` makes them durable.
  void close() { detail::check(kvikio_array_close(array_.release())); }
  void sync() { detail::check(kvikio_array_sync(array_.get())); }
  [[nodiscard]] std::future<std::size_t> start_sync() {
    return detail::PendingTransfer::start(0, [&](kvikio_future** out) { return kvikio_array_start_sync(array_.get(), out); });
  }

  // Returns the handle for calls of the C API. This object still owns it.
  [[nodiscard]] kvikio_array* native_handle() const noexcept { return array_.get(); }
  // These four describe the array as it was when opened, resized or refreshed.
  [[nodiscard]] kvikio_array_info const& info() const noexcept { return info_; }
  [[nodiscard]] Shape shape() const { return {info_.shape, info_.shape + info_.rank}; }
  [[nodiscard]] Shape chunk_shape() const { return {info_.chunk_shape, info_.chunk_shape + info_.rank}; }
  [[nodiscard]] Shape shard_shape() const { return {info_.shard_shape, info_.shard_shape + info_.rank}; }

  // Returns the value of elements that were never written. Throws unless T is the array's type.
  template <typename T>
  [[nodiscard]] T fill_value() const {
    KVIKIO_EXPECT(element_type_of<T> == info_.element_type && sizeof(T) == info_.element_size, "the array has another type",
                  std::invalid_argument);
    T value;
    void const* stored = info_.fill_value;
    if (sizeof value > sizeof info_.fill_value) detail::check(kvikio_array_fill_value(array_.get(), &stored));
    std::memcpy(static_cast<void*>(&value), stored, sizeof value);
    return value;
  }

  // Returns the type of the elements as JSON, in NumPy's terms.
  [[nodiscard]] std::string type_description() const {
    char const* text;
    detail::check(kvikio_array_type_description(array_.get(), &text));
    return text;
  }

  // Returns each dimension's name, which is empty for an unnamed one.
  [[nodiscard]] std::vector<std::string> dimension_names() const {
    std::vector<std::string> names;
    for (char const* name; names.size() < info_.rank; names.push_back(name)) {
      detail::check(kvikio_array_dimension_name(array_.get(), names.size(), &name));
    }
    return names;
  }

  // Returns the attributes as a JSON object.
  [[nodiscard]] std::string attributes() const {
    char const* text;
    detail::check(kvikio_array_attributes(array_.get(), &text));
    return text;
  }

  // Returns how many blocks of this shape cover the array. The default shape is that of its shards.
  [[nodiscard]] std::uint64_t block_count(Shape const& shape = {}) const {
    std::uint64_t count;
    detail::check(kvikio_array_block_count(array_.get(), detail::list_of(shape, info_.rank, "shape"), &count));
    return count;
  }

  // Returns the selection of one such block, clipped at the array's edges.
  [[nodiscard]] Selection block(std::uint64_t index, Shape const& shape = {}) const {
    Selection block{Shape(info_.rank), Shape(info_.rank)};
    detail::check(kvikio_array_block(array_.get(), detail::list_of(shape, info_.rank, "shape"), index, block.start.data(), block.count.data()));
    return block;
  }

  // Reads a selection, converted to T, into a host or device buffer that has room for `size` elements.
  template <typename T>
  void read(T* buffer, std::size_t size, Selection const& selection = {}) {
    detail::RawSelection const raw(buffer, selection, info_);
    detail::check_transfer(kvikio_array_read(array_.get(), buffer, size * sizeof(T), raw.get()));
  }

  // Writes a selection from a host or device buffer of `size` elements. T must be the array's type.
  template <typename T>
  void write(T const* buffer, std::size_t size, Selection const& selection = {}) {
    detail::RawSelection const raw(buffer, selection, info_);
    detail::check_transfer(kvikio_array_write(array_.get(), buffer, size * sizeof(T), raw.get()));
  }

  // `pread` and `pwrite` start those transfers without blocking. The future gives the bytes, or throws any failure.
  template <typename T>
  std::future<std::size_t> pread(T* buffer, std::size_t size, Selection const& selection = {}, std::optional<CUstream> stream = {}) {
    return start(kvikio_array_pread, buffer, size, selection, stream);
  }

  template <typename T>
  std::future<std::size_t> pwrite(T const* buffer, std::size_t size, Selection const& selection = {}, std::optional<CUstream> stream = {}) {
    return start(kvikio_array_pwrite, buffer, size, selection, stream);
  }

  // Writes as `pwrite` does, from a copy. The buffer is free on return, or for later work on the stream.
  template <typename T>
  void snapshot(T const* buffer, std::size_t size, Selection const& selection = {}, std::optional<CUstream> stream = {}) {
    detail::RawSelection const raw(buffer, selection, info_);
    detail::start_snapshot(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return kvikio_array_pwrite(array_.get(), buffer, size * sizeof(T), raw.get(), options, out);
    });
  }

  // No other thread may use this object during the next five calls. `changes` is a JSON object, whose nulls remove.
  void refresh() { describe_after(kvikio_array_refresh(array_.get())); }
  void update_attributes(std::string const& changes) { describe_after(kvikio_array_update_attributes(array_.get(), changes.c_str())); }
  void resize(Shape const& shape) { describe_after(kvikio_array_resize(array_.get(), shape.data(), shape.size())); }

  // Makes a dimension longer by a buffer of `size` elements, which must fill a whole number of its indices.
  template <typename T>
  void append(T const* buffer, std::size_t size, std::size_t dimension = 0) {
    detail::RawSelection const raw(buffer, {}, info_);
    describe_after(kvikio_array_append(array_.get(), dimension, indices_in(size, dimension), buffer, size * sizeof(T), raw.get()));
  }

  template <typename T>
  void append_snapshot(T const* buffer, std::size_t size, std::size_t dimension = 0, std::optional<CUstream> stream = {}) {
    detail::RawSelection const raw(buffer, {}, info_);
    detail::start_snapshot(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return kvikio_array_pappend(array_.get(), dimension, indices_in(size, dimension), buffer, size * sizeof(T), raw.get(), options, out);
    });
    describe_after(KVIKIO_OK);
  }

 private:
  friend class Group;

  explicit Array(kvikio_array* array) { adopt(array); }

  void adopt(kvikio_array* array) {
    array_.reset(array);
    describe_after(KVIKIO_OK);
  }

  void describe_after(kvikio_status change) {
    detail::check(change);
    detail::check(kvikio_array_get_info(array_.get(), &info_));
  }

  std::uint64_t indices_in(std::size_t size, std::size_t dimension) const {
    std::uint64_t each = 1;
    for (std::size_t at = 0; at < info_.rank; ++at) each *= at == dimension ? 1 : info_.shape[at];
    KVIKIO_EXPECT(each > 0 && size % each == 0, "each new index needs " + std::to_string(each) + " elements", std::invalid_argument);
    return size / each;
  }

  template <typename Call, typename T>
  std::future<std::size_t> start(Call call, T* buffer, std::size_t size, Selection const& selection, std::optional<CUstream> stream) {
    return detail::start_on(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      detail::RawSelection const raw(buffer, selection, info_);
      return call(array_.get(), buffer, size * sizeof(T), raw.get(), options, out);
    });
  }

  std::unique_ptr<kvikio_array, detail::CloseArray> array_;
  kvikio_array_info info_ = detail::sized<kvikio_array_info>();
};

// Selections of one array or several that move as one request, so that each chunk is decoded once.
class ArrayBatch {
 public:
  // Adds a selection, with a buffer as for Array::read. The array must stay open until the request has started.
  template <typename T>
  void add(Array const& array, T* buffer, std::size_t size, Selection const& selection = {}) {
    auto const& raw = selections_.emplace_back(buffer, selection, array.info());
    items_.push_back({array.native_handle(), const_cast<std::remove_const_t<T>*>(buffer), size * sizeof(T), raw.get()});
    has_constant_buffer_ |= std::is_const_v<T>;
  }

  // Both start the request. The future gives the bytes of all selections, or throws the first failure.
  std::future<std::size_t> pread(std::optional<CUstream> stream = {}) const {
    KVIKIO_EXPECT(!has_constant_buffer_, "a buffer of the read is const", std::invalid_argument);
    return start(kvikio_array_pread_many, stream);
  }
  std::future<std::size_t> pwrite(std::optional<CUstream> stream = {}) const { return start(kvikio_array_pwrite_many, stream); }

  // Writes as `pwrite` does, from a copy.
  void snapshot(std::optional<CUstream> stream = {}) const {
    detail::start_snapshot(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return kvikio_array_pwrite_many(items_.data(), items_.size(), options, out);
    });
  }

 private:
  std::future<std::size_t> start(decltype(&kvikio_array_pread_many) call, std::optional<CUstream> stream) const {
    return detail::start_on(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return call(items_.data(), items_.size(), options, out);
    });
  }

  std::deque<detail::RawSelection> selections_;
  std::vector<kvikio_array_item> items_;
  bool has_constant_buffer_ = false;
};

// The members and attributes that a group had when it was opened.
class Group {
 public:
  // An array or a group directly inside this group.
  struct Member {
    std::string name;
    bool is_group;
  };

  // Lists the group `name` of a store or a file. The default is the root.
  explicit Group(std::string const& path, std::string const& name = "", kvikio_file_options const* options = nullptr) {
    kvikio_group* group;
    detail::check(kvikio_group_list(path.c_str(), name.c_str(), options, &group));
    group_.reset(group, kvikio_group_free);
  }

  // Creates a group. `attributes` is a JSON object, and `format` is a KVIKIO_FORMAT_ constant or 0.
  static void create(std::string const& path, std::string const& name = "", std::string const& attributes = "",
                     std::int32_t format = 0, kvikio_file_options const* options = nullptr) {
    detail::check(kvikio_group_create(path.c_str(), name.c_str(), format, attributes.c_str(), options));
  }

  // Sets the attributes in a JSON object, and removes those that are null in it.
  static void update_attributes(std::string const& path, std::string const& name, std::string const& changes,
                                kvikio_file_options const* options = nullptr) {
    detail::check(kvikio_group_update_attributes(path.c_str(), name.c_str(), changes.c_str(), options));
  }

  // Writes tensors from host or device memory as a safetensors file, which appears whole.
  static void save(std::string const& path, std::vector<kvikio_tensor> const& tensors, std::string const& attributes = "",
                   kvikio_file_options const* options = nullptr) {
    detail::check(kvikio_group_save(path.c_str(), tensors.data(), tensors.size(), attributes.c_str(), options));
  }

  // Opens an array of the group for reading, without reading the file's header again.
  [[nodiscard]] Array open_array(std::string const& name) const {
    kvikio_array* array;
    detail::check(kvikio_group_open_array(group_.get(), name.c_str(), &array));
    return Array(array);
  }

  // Returns the members, sorted by name.
  [[nodiscard]] std::vector<Member> members() const {
    std::size_t count;
    detail::check(kvikio_group_member_count(group_.get(), &count));
    std::vector<Member> members;
    while (members.size() < count) {
      char const* name;
      std::int32_t kind;
      detail::check(kvikio_group_member(group_.get(), members.size(), &name, &kind));
      members.push_back({name, kind == KVIKIO_MEMBER_GROUP});
    }
    return members;
  }

  // Returns the attributes as a JSON object.
  [[nodiscard]] std::string attributes() const {
    char const* text;
    detail::check(kvikio_group_attributes(group_.get(), &text));
    return text;
  }

 private:
  std::shared_ptr<kvikio_group> group_;
};

}  // namespace rs_1
}  // namespace kvikio
