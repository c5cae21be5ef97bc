// KvikIO's endpoint classes, each of which holds a URL and options for the C API. Programs include
// remote_handle.hpp.
#pragma once

#include <cctype>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <kvikio/detail/transfer.hpp>
#include <kvikio/error.hpp>

namespace kvikio {
inline namespace rs_1 {

// The kind of server behind a URL. AUTO infers the kind from the URL.
enum class RemoteEndpointType : uint8_t { AUTO, S3, S3_PUBLIC, S3_PRESIGNED_URL, WEBHDFS, HTTP };

namespace detail {

// Returns the type's KVIKIO_ENDPOINT_ bit, or 0 for AUTO.
inline uint32_t to_c(RemoteEndpointType type) {
  constexpr uint32_t bits[] = {0, KVIKIO_ENDPOINT_S3, KVIKIO_ENDPOINT_S3_PUBLIC, KVIKIO_ENDPOINT_S3_PRESIGNED,
                               KVIKIO_ENDPOINT_WEBHDFS, KVIKIO_ENDPOINT_HTTP};
  return static_cast<std::size_t>(type) < std::size(bits) ? bits[static_cast<std::size_t>(type)] : 0;
}

// Returns whether the URL has a form that this kind of server takes. No request is made.
inline bool url_matches(RemoteEndpointType type, std::string const& url) noexcept {
  auto options = sized<kvikio_remote_options>();
  options.allowed_endpoints = to_c(type);
  uint32_t found;
  return to_c(type) && url.find('\0') == url.npos && kvikio_path_endpoint(url.c_str(), &options, &found) == KVIKIO_OK;
}

// Returns the size of an open file, or throws.
inline std::size_t size_of(OwnedFile const& file) {
  uint64_t size;
  check(kvikio_file_size(file.get(), &size));
  return size;
}

// Returns the given value, or else the environment variable's, or else an empty string.
inline std::string value_or_env(std::optional<std::string> const& given, char const* variable) {
  char const* const value = std::getenv(variable);
  return given.value_or(value ? value : "");
}

// Escapes a path for a URL, and leaves its slashes.
inline std::string percent_encoded(std::string const& path) {
  std::string encoded;
  for (unsigned char const letter : path) {
    bool const is_plain = letter < 128 && (std::isalnum(letter) || std::string_view("-._~/").find(static_cast<char>(letter)) != encoded.npos);
    encoded += is_plain ? std::string(1, static_cast<char>(letter))
                        : std::string{'%', "0123456789ABCDEF"[letter >> 4], "0123456789ABCDEF"[letter & 15]};
  }
  return encoded;
}

}  // namespace detail

// The address and credentials of a remote file. Programs cannot derive endpoints of their own.
class RemoteEndpoint {
 public:
  virtual ~RemoteEndpoint() = default;
  // Returns the URL.
  virtual std::string str() const = 0;
  // Asks the server for the file's size.
  virtual std::size_t get_file_size() = 0;
  [[nodiscard]] RemoteEndpointType remote_endpoint_type() const noexcept { return type_; }

 protected:
  RemoteEndpoint(RemoteEndpointType type, std::string url) : type_(type), url_(std::move(url)) {
    KVIKIO_EXPECT(url_.find('\0') == url_.npos, "the URL holds a NUL byte", std::invalid_argument);
  }

  // Opens the file, and asks the server for its size if `size` is 0. `may_be_public` lets the library choose the
  // kind of server.
  detail::OwnedFile open(std::size_t size, bool may_be_public = false) const {
    kvikio_credentials const credentials{sizeof credentials, key_id_.c_str(), secret_.c_str(), token_.c_str(), 0};
    auto remote = detail::sized<kvikio_remote_options>();
    remote.endpoint = may_be_public ? 0 : detail::to_c(type_);
    remote.size = size;
    remote.region = region_.c_str();
    remote.user_name = user_name_.c_str();
    remote.credentials = &credentials;
    auto options = detail::sized<kvikio_file_options>();
    options.remote = &remote;
    kvikio_file* file;
    detail::check_transfer(kvikio_file_open(url_.c_str(), "r", &options, &file));
    return detail::OwnedFile(file);
  }

  RemoteEndpointType type_;
  // An empty string means the default.
  std::string url_, region_, user_name_, key_id_, secret_, token_;

  friend class RemoteHandle;
};

// Defines the public members that every endpoint has.
#define KVIKIO_RS_ENDPOINT(type)                                            \
  std::string str() const override { return url_; }                         \
  std::size_t get_file_size() override { return detail::size_of(open(0)); } \
  static bool is_url_valid(std::string const& url) noexcept { return detail::url_matches(RemoteEndpointType::type, url); }

// A file on a plain HTTP or HTTPS server.
class HttpEndpoint : public RemoteEndpoint {
 public:
  HttpEndpoint(std::string url) : RemoteEndpoint(RemoteEndpointType::HTTP, std::move(url)) {}
  KVIKIO_RS_ENDPOINT(HTTP)
};

// An S3 object, with signed requests. Arguments that are left out come from the AWS_ environment variables.
class S3Endpoint : public RemoteEndpoint {
  using Text = std::optional<std::string>;

 public:
  // Returns the object's URL on the given server, or on AWS in the given region.
  static std::string url_from_bucket_and_object(std::string bucket_name, std::string object_name, Text aws_region,
                                                Text aws_endpoint_url) {
    std::string const server = detail::value_or_env(aws_endpoint_url, "AWS_ENDPOINT_URL");
    std::string const region = detail::value_or_env(aws_region, "AWS_DEFAULT_REGION");
    std::string const bucket = detail::percent_encoded(bucket_name), key = detail::percent_encoded(object_name);
    KVIKIO_EXPECT((bucket + region).find_first_of("/%@:#?\\") == region.npos, "the bucket or the region is no plain name",
                  std::invalid_argument);
    if (!server.empty()) return server.substr(0, server.find_last_not_of('/') + 1) + '/' + bucket + '/' + key;
    KVIKIO_EXPECT(!region.empty(), "no region is given, and AWS_DEFAULT_REGION is not set", std::invalid_argument);
    return "https://" + bucket + ".s3." + region + ".amazonaws.com/" + key;
  }

  // Splits s3://BUCKET/KEY into the bucket and the key. Throws std::invalid_argument for any other form.
  [[nodiscard]] static std::pair<std::string, std::string> parse_s3_url(std::string const& s3_url) {
    std::size_t const start = 5, slash = s3_url.find('/', start);
    bool const has_scheme = s3_url.rfind("s3://", 0) == 0 || s3_url.rfind("S3://", 0) == 0;
    KVIKIO_EXPECT(has_scheme && slash > start && slash < s3_url.size() - 1, "it is not s3://BUCKET/KEY", std::invalid_argument);
    return {s3_url.substr(start, slash - start), s3_url.substr(slash + 1)};
  }

  S3Endpoint(std::string url, Text aws_region = std::nullopt, Text aws_access_key = std::nullopt,
             Text aws_secret_access_key = std::nullopt, Text aws_session_token = std::nullopt)
      : RemoteEndpoint(RemoteEndpointType::S3, std::move(url)) {
    region_ = aws_region.value_or("");
    key_id_ = detail::value_or_env(aws_access_key, "AWS_ACCESS_KEY_ID");
    secret_ = detail::value_or_env(aws_secret_access_key, "AWS_SECRET_ACCESS_KEY");
    // The environment's session token belongs only with the environment's key.
    bool const is_own_key = key_id_ != detail::value_or_env({}, "AWS_ACCESS_KEY_ID");
    token_ = is_own_key || key_id_.empty() ? aws_session_token.value_or("")
                                           : detail::value_or_env(aws_session_token, "AWS_SESSION_TOKEN");
  }

  S3Endpoint(std::pair<std::string, std::string> bucket_and_object_names, Text aws_region = std::nullopt,
             Text aws_access_key = std::nullopt, Text aws_secret_access_key = std::nullopt,
             Text aws_endpoint_url = std::nullopt, Text aws_session_token = std::nullopt)
      : S3Endpoint(url_from_bucket_and_object(bucket_and_object_names.first, bucket_and_object_names.second, aws_region,
                                              aws_endpoint_url),
                   aws_region, aws_access_key, aws_secret_access_key, aws_session_token) {}

  KVIKIO_RS_ENDPOINT(S3)
};

// A public S3 object, with unsigned requests.
class S3PublicEndpoint : public RemoteEndpoint {
 public:
  explicit S3PublicEndpoint(std::string url) : RemoteEndpoint(RemoteEndpointType::S3_PUBLIC, std::move(url)) {}
  KVIKIO_RS_ENDPOINT(S3_PUBLIC)
};

// An S3 object whose URL carries its own signature.
class S3EndpointWithPresignedUrl : public RemoteEndpoint {
 public:
  explicit S3EndpointWithPresignedUrl(std::string presigned_url)
      : RemoteEndpoint(RemoteEndpointType::S3_PRESIGNED_URL, std::move(presigned_url)) {}
  KVIKIO_RS_ENDPOINT(S3_PRESIGNED_URL)
};

// A file behind Hadoop's WebHDFS API.
class WebHdfsEndpoint : public RemoteEndpoint {
 public:
  explicit WebHdfsEndpoint(std::string url, std::optional<std::string> username = std::nullopt)
      : RemoteEndpoint(RemoteEndpointType::WEBHDFS, std::move(url)) {
    user_name_ = username.value_or("");
  }

  explicit WebHdfsEndpoint(std::string host, std::string port, std::string remote_file_path,
                           std::optional<std::string> username = std::nullopt)
      : WebHdfsEndpoint("http://" + host + ':' + port + "/webhdfs/v1" + (remote_file_path[0] == '/' ? "" : "/") +
                            detail::percent_encoded(remote_file_path),
                        std::move(username)) {}

  KVIKIO_RS_ENDPOINT(WEBHDFS)
};

#undef KVIKIO_RS_ENDPOINT

}  // namespace rs_1
}  // namespace kvikio
