// Zarr and HDF5 arrays, in C order. KvikIO has no such API. docs/arrays.md describes it.
#pragma once

#include <complex>
#include <cstdint>
#include <cstring>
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

// The KVIKIO_TYPE_ constant of T. Specialize it for a type of your own, such as __half.
template <typename T>
inline constexpr std::int32_t element_type_of = [] {
  static_assert((std::is_integral_v<T> || std::is_floating_point_v<T>) && sizeof(T) <= 8, "no array has such elements");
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
};

// Describes a new array with elements of type T, as kvikio_array_spec does.
template <typename T>
struct ArraySpec {
  Shape shape{}, chunk_shape{}, shard_shape{};
  std::int32_t compression = 0, level = 0, format = 0;
  std::uint64_t flags = 0;
  T fill_value{};
  std::vector<std::string> dimension_names{};
  std::string attributes{};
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
                              &spec.fill_value, list_of(names, rank, "dimension_names"), spec.attributes.c_str()}));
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
  // Opens the array `name` in a Zarr store, or in an HDF5 or NetCDF-4 file. `mode` is "r" or "r+".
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

  // Returns the handle for calls of the C API. This object still owns it.
  [[nodiscard]] kvikio_array* native_handle() const noexcept { return array_.get(); }
  // These four describe the array as it was when opened.
  [[nodiscard]] kvikio_array_info const& info() const noexcept { return info_; }
  [[nodiscard]] Shape shape() const { return {info_.shape, info_.shape + info_.rank}; }
  [[nodiscard]] Shape chunk_shape() const { return {info_.chunk_shape, info_.chunk_shape + info_.rank}; }
  [[nodiscard]] Shape shard_shape() const { return {info_.shard_shape, info_.shard_shape + info_.rank}; }

  // Returns the value of elements that were never written. Throws unless T is the array's type.
  template <typename T>
  [[nodiscard]] T fill_value() const {
    KVIKIO_EXPECT(element_type_of<T> == info_.element_type, "the array has another type", std::invalid_argument);
    T value;
    std::memcpy(static_cast<void*>(&value), info_.fill_value, sizeof value);
    return value;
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
    auto const raw = raw_selection<T>(selection);
    detail::check_transfer(kvikio_array_read(array_.get(), buffer, size * sizeof(T), &raw));
  }

  // Writes a selection from a host or device buffer of `size` elements. T must be the array's type.
  template <typename T>
  void write(T const* buffer, std::size_t size, Selection const& selection = {}) {
    auto const raw = raw_selection<T>(selection);
    detail::check_transfer(kvikio_array_write(array_.get(), buffer, size * sizeof(T), &raw));
  }

  // `pread` and `pwrite` start those transfers without blocking. The future gives the bytes, or throws any failure.
  template <typename T>
  std::future<std::size_t> pread(T* buffer, std::size_t size, Selection const& selection = {}, std::optional<CUstream> stream = {}) {
    return start<T>(kvikio_array_pread, buffer, size, selection, stream);
  }

  template <typename T>
  std::future<std::size_t> pwrite(T const* buffer, std::size_t size, Selection const& selection = {}, std::optional<CUstream> stream = {}) {
    return start<T>(kvikio_array_pwrite, buffer, size, selection, stream);
  }

 private:
  explicit Array(kvikio_array* array) { adopt(array); }

  void adopt(kvikio_array* array) {
    array_.reset(array);
    detail::check(kvikio_array_get_info(array, &info_));
  }

  template <typename T>
  kvikio_selection raw_selection(Selection const& given) const {
    std::size_t const rank = info_.rank;
    return {sizeof(kvikio_selection), given.flags, rank, detail::list_of(given.start, rank, "start"),
            detail::list_of(given.count, rank, "count"), detail::list_of(given.step, rank, "step"),
            detail::list_of(given.memory_stride, rank, "memory_stride"), element_type_of<T>, 0};
  }

  template <typename T, typename Call, typename Buffer>
  std::future<std::size_t> start(Call call, Buffer buffer, std::size_t size, Selection const& selection, std::optional<CUstream> stream) {
    auto const options = stream ? detail::stream_options(*stream) : detail::sized<kvikio_io_options>();
    return detail::PendingTransfer::start(detail::any_size, [&](kvikio_future** out) {
      auto const raw = raw_selection<T>(selection);
      return call(array_.get(), buffer, size * sizeof(T), &raw, &options, out);
    });
  }

  std::unique_ptr<kvikio_array, detail::CloseArray> array_;
  kvikio_array_info info_ = detail::sized<kvikio_array_info>();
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
