// A simulation's output and checkpoints. KvikIO has no such API. docs/series.md describes it.
#pragma once

#include <exception>

#include <kvikio/array.hpp>

namespace kvikio {
inline namespace rs_1 {

// How a series is opened, as in kvikio_series_options. 0 means the default.
struct SeriesOptions {
  std::int32_t process_rank = 0, process_count = 0;
  std::uint64_t keep_last = 0;
  std::int64_t timeout_ns = 0;
  std::string attributes{}, time_attributes{};
  kvikio_context* context = nullptr;
};

// A field at one step, and this process's block of it, as in kvikio_field_spec. An empty list means its default.
struct FieldSpec {
  Shape shape{}, start{}, count{}, halo{}, buffer_shape{};
  std::vector<std::string> dimension_names{};
  std::string attributes{};
  Shape chunk_shape{};
  std::int32_t compression = 0, level = 0;
  std::uint64_t flags = 0;
};

// An open series. Its destructor closes it, or aborts it if an exception is passing.
class Series {
 public:
  // `mode` is "a", "w" or "r". All processes make this call.
  explicit Series(std::string const& path, std::string const& mode = "a", SeriesOptions const& options = {}) {
    kvikio_series_options const raw{sizeof raw, options.context, options.process_rank, options.process_count, options.keep_last,
                                    options.timeout_ns, options.attributes.c_str(), options.time_attributes.c_str()};
    kvikio_series* series;
    detail::check(kvikio_series_open(path.c_str(), mode.c_str(), &raw, &series));
    series_.reset(series);
  }

  // Declares a field whose elements have the type T.
  template <typename T>
  void add_field(std::string const& name, FieldSpec const& spec) {
    std::vector<char const*> names;
    for (auto const& each : spec.dimension_names) names.push_back(each.c_str());
    auto const list = [&](auto const& entries, char const* what) { return detail::list_of(entries, spec.shape.size(), what); };
    kvikio_field_spec const raw{sizeof raw, element_type_of<T>, 0, spec.shape.size(), spec.shape.data(), list(spec.start, "start"),
                                list(spec.count, "count"), list(spec.halo, "halo"), list(spec.buffer_shape, "buffer_shape"),
                                list(names, "dimension_names"), spec.attributes.c_str(), list(spec.chunk_shape, "chunk_shape"),
                                spec.compression, spec.level, spec.flags};
    detail::check(kvikio_series_add_field(series_.get(), name.c_str(), &raw));
  }

  [[nodiscard]] std::uint64_t step_count() const {
    std::uint64_t count;
    detail::check(kvikio_series_step_count(series_.get(), &count));
    return count;
  }

  // Returns the time of a step. A negative step counts from the end.
  [[nodiscard]] double time(std::int64_t step = -1) const {
    double time;
    detail::check(kvikio_series_time(series_.get(), step, &time));
    return time;
  }

  // Reads this process's block of a step into a host or device buffer, whose `size` elements include the halo.
  template <typename T>
  void get(std::string const& name, T* buffer, std::size_t size, std::int64_t step = -1) {
    auto const layout = layout_of<T>();
    detail::check(kvikio_series_get(series_.get(), name.c_str(), step, buffer, size * sizeof(T), &layout));
  }

  // Saves the block for the current step. The buffer is free on return, or for later work on the stream.
  template <typename T>
  void put(std::string const& name, T const* buffer, std::size_t size, std::optional<CUstream> stream = {}) {
    auto const layout = layout_of<T>();
    detail::start_snapshot(stream, [&](kvikio_io_options const* options, kvikio_future** out) {
      return kvikio_series_start_put(series_.get(), name.c_str(), buffer, size * sizeof(T), &layout, options, out);
    });
  }

  // These do what the C functions of the same names do.
  void end_step(double time) { detail::check(kvikio_series_end_step(series_.get(), time)); }
  void rewind(double time) { detail::check(kvikio_series_rewind(series_.get(), time)); }
  void sync() { detail::check(kvikio_series_sync(series_.get())); }
  void close() { detail::check(kvikio_series_close(series_.release())); }
  void abort() noexcept { kvikio_series_abort(series_.release()); }

  // Returns the handle for calls of the C API. This object still owns it.
  [[nodiscard]] kvikio_series* native_handle() const noexcept { return series_.get(); }

 private:
  template <typename T>
  static kvikio_selection layout_of() {
    auto layout = detail::sized<kvikio_selection>();
    layout.element_type = element_type_of<T>;
    return layout;
  }

  struct Close {
    int exceptions_at_open;

    void operator()(kvikio_series* series) const {
      if (std::uncaught_exceptions() > exceptions_at_open) return kvikio_series_abort(series);
      if (kvikio_series_close(series) != KVIKIO_OK) detail::print_error(kvikio_last_error());
    }
  };

  std::unique_ptr<kvikio_series, Close> series_{nullptr, Close{std::uncaught_exceptions()}};
};

}  // namespace rs_1
}  // namespace kvikio
