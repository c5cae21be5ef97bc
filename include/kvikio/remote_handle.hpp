// Reading from URLs. docs/remote.md describes the servers.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <kvikio/defaults.hpp>
#include <kvikio/detail/remote_endpoints.hpp>
#include <kvikio/detail/transfer.hpp>
#include <kvikio/error.hpp>
#include <kvikio/threadpool_wrapper.hpp>
#include <kvikio/utils.hpp>

namespace kvikio {
inline namespace rs_1 {

namespace detail {

// Returns the first of the types that takes this URL, or throws std::runtime_error.
inline RemoteEndpointType first_matching_type(std::string const& url, std::vector<RemoteEndpointType> const& types) {
  auto const found = std::find_if(types.begin(), types.end(), [&](auto type) { return url_matches(type, url); });
  KVIKIO_EXPECT(found != types.end(), "the URL is not valid for any endpoint that is allowed", std::runtime_error);
  return *found;
}

inline std::vector<RemoteEndpointType> all_endpoint_types() {
  using Type = RemoteEndpointType;
  return {Type::S3, Type::S3_PUBLIC, Type::S3_PRESIGNED_URL, Type::WEBHDFS, Type::HTTP};
}

}  // namespace detail

// Returns the kind of server that the form of the URL suggests, without any request.
inline RemoteEndpointType infer_remote_endpoint_type(std::string const& url) {
  return detail::first_matching_type(url, detail::all_endpoint_types());
}

// A read-only file on a server.
class RemoteHandle {
 public:
  // Opens a URL. `allow_list` limits the kinds of server, and `nbytes` saves the request for the size.
  static RemoteHandle open(std::string const& url, RemoteEndpointType remote_endpoint_type = RemoteEndpointType::AUTO,
                           std::optional<std::vector<RemoteEndpointType>> allow_list = std::nullopt,
                           std::optional<std::size_t> nbytes = std::nullopt) {
    using Type = RemoteEndpointType;
    auto const allowed = allow_list.value_or(detail::all_endpoint_types());
    auto const allows = [&](Type type) { return std::count(allowed.begin(), allowed.end(), type) > 0; };
    bool const infers = remote_endpoint_type == Type::AUTO;
    KVIKIO_EXPECT(infers || allows(remote_endpoint_type), "the endpoint is not in `allow_list`", std::runtime_error);
    Type const type = detail::first_matching_type(url, infers ? allowed : std::vector{remote_endpoint_type});
    auto endpoint = endpoint_for(type, url);
    bool const may_be_public = infers && type == Type::S3 && allows(Type::S3_PUBLIC);
    auto file = endpoint->open(nbytes.value_or(0), may_be_public);
    uint32_t used;
    detail::check(kvikio_file_endpoint(file.get(), &used));
    if (used == KVIKIO_ENDPOINT_S3_PUBLIC) endpoint = endpoint_for(Type::S3_PUBLIC, url);
    return RemoteHandle(std::move(file), std::move(endpoint));
  }

  // Opens an endpoint's file. The server is asked for the size if `nbytes` is 0 or left out.
  RemoteHandle(std::unique_ptr<RemoteEndpoint> endpoint, std::size_t nbytes) {
    KVIKIO_EXPECT(endpoint, "`endpoint` is null", std::invalid_argument);
    auto file = endpoint->open(nbytes);
    *this = RemoteHandle(std::move(file), std::move(endpoint));
  }

  RemoteHandle(std::unique_ptr<RemoteEndpoint> endpoint) : RemoteHandle(std::move(endpoint), 0) {}
  RemoteHandle(RemoteHandle&&) = default;
  RemoteHandle& operator=(RemoteHandle&&) = default;

  [[nodiscard]] RemoteEndpointType remote_endpoint_type() const noexcept { return endpoint_->remote_endpoint_type(); }
  [[nodiscard]] std::size_t nbytes() const noexcept { return size_; }
  [[nodiscard]] RemoteEndpoint const& endpoint() const noexcept { return *endpoint_; }
  // Returns the handle for calls of the C API. KvikIO has no such method.
  [[nodiscard]] kvikio_file* native_handle() const noexcept { return file_.get(); }

  // Reads into host or device memory, and waits. Throws std::invalid_argument for a range past the end.
  std::size_t read(void* buf, std::size_t size, std::size_t file_offset = 0) {
    check_range(size, file_offset);
    std::size_t done;
    detail::check_transfer(kvikio_file_read(file_.get(), buf, size, file_offset, &done));
    return detail::check_full_count(done, size);
  }

  // Starts the same read without blocking. The pool argument is not used.
  std::future<std::size_t> pread(void* buf, std::size_t size, std::size_t file_offset = 0,
                                 std::size_t task_size = detail::use_setting, void* /* thread_pool */ = nullptr) {
    check_range(size, file_offset);
    auto const options = detail::parallel_options(task_size, detail::use_setting, true);
    return detail::PendingTransfer::start(
        size, [&](kvikio_future** out) { return kvikio_file_pread(file_.get(), buf, size, file_offset, &options, out); });
  }

 private:
  RemoteHandle(detail::OwnedFile file, std::unique_ptr<RemoteEndpoint> endpoint)
      : endpoint_(std::move(endpoint)), file_(std::move(file)), size_(detail::size_of(file_)) {}

  static std::unique_ptr<RemoteEndpoint> endpoint_for(RemoteEndpointType type, std::string const& url) {
    switch (type) {
      case RemoteEndpointType::S3: return std::make_unique<S3Endpoint>(url);
      case RemoteEndpointType::S3_PUBLIC: return std::make_unique<S3PublicEndpoint>(url);
      case RemoteEndpointType::S3_PRESIGNED_URL: return std::make_unique<S3EndpointWithPresignedUrl>(url);
      case RemoteEndpointType::WEBHDFS: return std::make_unique<WebHdfsEndpoint>(url);
      default: return std::make_unique<HttpEndpoint>(url);
    }
  }

  void check_range(std::size_t size, std::size_t offset) const {
    KVIKIO_EXPECT(size == 0 || (offset <= size_ && size <= size_ - offset),
                  "cannot read " + std::to_string(size) + " bytes at offset " + std::to_string(offset) + " of " +
                      std::to_string(size_) + " bytes",
                  std::invalid_argument);
  }

  std::unique_ptr<RemoteEndpoint> endpoint_;
  detail::OwnedFile file_;
  std::size_t size_ = 0;
};

}  // namespace rs_1
}  // namespace kvikio
