// kvikio/array.hpp, kvikio/series.hpp and snapshots, which NVIDIA's library does not have.
#include <kvikio/array.hpp>
#include <kvikio/file_handle.hpp>
#include <kvikio/series.hpp>
#include <numeric>

#include "clients/client.hpp"

namespace {

using kvikio::Array;
using kvikio::Shape;
using Numbers = std::vector<std::int16_t>;

static_assert(kvikio::element_type_of<unsigned long long> == KVIKIO_TYPE_UINT64 && kvikio::element_type_of<signed char> == KVIKIO_TYPE_INT8);

Client const arrays("arrays", [] {
  Numbers numbers(35);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::string const store : {"store.zarr", "store.h5"}) {
    kvikio::Group::create(store, "", R"({"title":"runs"})");
    kvikio::ArraySpec<std::int16_t> spec{{5, 7}, {2, 4}};
    spec.fill_value = -1, spec.dimension_names = {"y", "x"}, spec.attributes = R"({"scale_factor":0.5})";
    auto made = Array::create(store, "air", spec);
    REQUIRE(made.pwrite(numbers.data(), numbers.size()).get() == 70);
    made.close();

    Array array(store, "air");
    REQUIRE(array.shape() == Shape{5, 7} && array.chunk_shape() == Shape{2, 4} && array.fill_value<std::int16_t>() == -1);
    REQUIRE(array.dimension_names() == spec.dimension_names && array.attributes().find("scale_factor") != store.npos);
    REQUIRE(array.block_count() == 6 && array.block(5).start == Shape{4, 4} && array.block(1, {5, 5}).count == Shape{5, 2});
    Numbers corner(3);
    array.read(corner.data(), corner.size(), array.block(5));
    REQUIRE(corner == Numbers{32, 33, 34});

    DeviceBuffer const device(2 * sizeof(float));
    Stream const stream;
    auto read = array.pread(reinterpret_cast<float*>(device.data()), 2, {{1, 6}, {1, 2}, {1, -3}, {}, KVIKIO_SELECT_UNPACK}, stream.handle);
    float const unpacked[] = {6.5, 5};
    REQUIRE(std::memcmp(device.bytes(stream).data(), unpacked, sizeof unpacked) == 0 && read.get() == sizeof unpacked);

    REQUIRE(throws<kvikio::CUfileException>("the buffer has 6", [&] { array.pread(corner.data(), 3).get(); }));
    REQUIRE(throws<std::invalid_argument>("`start` needs 2", [&] { array.read(corner.data(), 3, {{0}}); }));
    REQUIRE(throws<std::invalid_argument>("another type", [&] { return array.fill_value<float>(); }));
    kvikio::Group const group(store);
    REQUIRE(group.attributes() == R"({"title":"runs"})" && group.members().size() == 1 && group.members()[0].name == "air");
  }
  Array::join<std::int16_t>("all.h5", "all", {{6, 7}}, {{"store.h5", "air", {1, 0}}});
  Numbers joined(42);
  Array("all.h5", "all").read(joined.data(), joined.size());
  REQUIRE(Numbers(joined.begin() + 7, joined.end()) == numbers);
});

Client const many_selections("many_selections", [] {
  Numbers numbers(35), listed(4), row(7), points(2);
  std::iota(numbers.begin(), numbers.end(), 0);
  Shape const shape{5, 7};
  kvikio::Group::save("model.safetensors", {{"w", numbers.data(), 2, shape.data(), KVIKIO_TYPE_INT16, 0}});
  Array const array = kvikio::Group("model.safetensors").open_array("w");
  kvikio::ArrayBatch batch;
  batch.add(array, listed.data(), listed.size(), {{}, {}, {}, {}, 0, {Shape{4, 0}, Shape{1, 6}}});
  batch.add(array, points.data(), points.size(), {{}, {}, {}, {}, KVIKIO_SELECT_POINTS, {Shape{4, 0}, Shape{1, 6}}});
  batch.add(array, row.data(), row.size(), {{}, {}, {}, {}, 0, {Shape{2}, std::nullopt}});
  REQUIRE(batch.pread().get() == 26 && listed == Numbers{29, 34, 1, 6} && points == Numbers{29, 6} && row[3] == 17);

  struct Name {
    char letters[20];
  } names[2] = {{"first"}, {"second"}};
  kvikio::ArraySpec<Name> spec{{3}};
  spec.fill_value = {"more than sixteen"}, spec.type_description = R"("|S20")";
  auto text = Array::create("names.zarr", "", spec);
  text.write(names, 2, {{0}, {2}});
  text.read(names, 2, {{1}});
  REQUIRE(names[0].letters == std::string("second") && names[1].letters == std::string(text.fill_value<Name>().letters));
  REQUIRE(text.type_description() == spec.type_description);
  REQUIRE(throws<std::invalid_argument>("has 2 bytes", [&] { batch.add(array, names, 2); }));
});

Client const snapshots("snapshots", [] {
  Numbers numbers{1, 2, 3, 4}, found(10);
  kvikio::FileHandle file("data", "w+"), full("/dev/full", "r+");
  file.snapshot(numbers.data(), 8, 2);
  full.snapshot(numbers.data(), 8);
  numbers[0] = 5;
  REQUIRE(file.start_sync().get() == 0 && file.read(found.data(), 10, 0, 0) == 10 && found[1] == 1);
  REQUIRE(throws<kvikio::CUfileException>("No space", [&] { full.sync(); }));

  for (std::string const store : {"grows.zarr", "grows.h5"}) {
    kvikio::ArraySpec<std::int16_t> spec{{1, 2}, {2, 2}};
    spec.unlimited_dimensions = 1;
    auto array = Array::create(store, "a", spec);
    Array reader(store, "a", "r+");
    array.snapshot(numbers.data(), 2);
    array.append(numbers.data(), 4);
    array.append_snapshot(numbers.data() + 2, 2, 0, Stream().handle);
    REQUIRE(throws<std::invalid_argument>("needs 2 elements", [&] { array.append(numbers.data(), 3); }));
    array.resize({5, 2});
    kvikio::ArrayBatch batch;
    batch.add(array, numbers.data(), 1, {{4, 1}});
    batch.snapshot();
    array.update_attributes(R"({"units":"K"})");
    kvikio::Group::update_attributes(store, "", R"({"title":"x"})");
    array.start_sync().get();
    reader.refresh();
    reader.read(found.data(), found.size());
    REQUIRE(reader.shape() == array.shape() && found == Numbers{5, 2, 5, 2, 3, 4, 3, 4, 0, 5});
    REQUIRE(reader.attributes() == R"({"units":"K"})" && kvikio::Group(store).attributes() == R"({"title":"x"})");
  }
});

Client const series("series", [] {
  Numbers block{9, 1, 2, 9};
  for (int run = 0; run < 2; ++run) {
    REQUIRE(throws<std::runtime_error>("diverged", [&] {
      kvikio::Series output("output.zarr");
      output.add_field<std::int16_t>("u", {{3}, {1}, {2}, {1}});
      output.rewind(0.5);
      for (double time : {run + 0.5, run + 1.5}) {
        output.put("u", block.data(), block.size());
        output.end_step(time);
      }
      REQUIRE(throws<kvikio::CUfileException>("the buffer uint8", [&] { output.put("u", reinterpret_cast<std::uint8_t*>(block.data()), 8); }));
      throw std::runtime_error("diverged");
    }));
  }
  kvikio::Series saved("output.zarr", "r");
  saved.add_field<std::int16_t>("u", {{3}});
  saved.get("u", block.data(), 3);
  REQUIRE(saved.step_count() == 3 && saved.time() == 2.5 && block == Numbers{0, 1, 2, 9});
  saved.close();
});

}  // namespace
