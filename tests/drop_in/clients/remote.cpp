// A remote data source, as a dataframe library has one, against a server of its own on loopback.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <kvikio/hdfs.hpp>
#include <kvikio/remote_handle.hpp>
#include <kvikio/statistics/summary.hpp>
#include <regex>
#include <thread>

#include "client.hpp"

namespace {

using kvikio::RemoteHandle;
using Type = kvikio::RemoteEndpointType;

Bytes const& object() {
  static auto const& bytes = *new Bytes(random_bytes(5 * MiB + 3, 1));
  return bytes;
}

std::string reply_to(std::string const& request) {
  auto const has = [&](char const* text) { return request.find(text) != request.npos; };
  auto const reply = [&](char const* status, std::string const& headers, std::string const& body) {
    return std::string("HTTP/1.1 ") + status + "\r\nConnection: close\r\n" + headers +
           "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + (has("HEAD /") ? "" : body);
  };
  std::string const all(object().begin(), object().end()), size = std::to_string(all.size());
  std::smatch range;
  if (has("absent")) return reply("404 Not Found", "", "");
  if (has("/bucket/") && !(has(" /bucket/dir/key ") && has("Credential=id/"))) return reply("403 Forbidden", "", "");
  if (has("/webhdfs/") && !has("user.name=me")) return reply("401 Unauthorized", "", "");
  if (has("GETFILESTATUS")) return reply("200 OK", "", R"({"FileStatus":{"length":)" + size + "}}");
  if (std::regex_search(request, range, std::regex(R"(offset=(\d+)&length=(\d+))"))) {
    return reply("200 OK", "", all.substr(std::stoul(range[1]), std::stoul(range[2])));
  }
  if (!std::regex_search(request, range, std::regex(R"(bytes=(\d+)-(\d+))"))) return reply("200 OK", "", all);
  std::size_t const first = std::stoul(range[1]), last = std::stoul(range[2]);
  return reply("206 Partial Content", "Content-Range: bytes " + range.str(1) + '-' + range.str(2) + '/' + size + "\r\n",
               all.substr(first, last + 1 - first));
}

// Starts the server, and returns its port.
std::string serve() {
  int const listener = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t length = sizeof address;
  auto* const plain = reinterpret_cast<sockaddr*>(&address);
  REQUIRE(!::bind(listener, plain, length) && !::listen(listener, 128) && !::getsockname(listener, plain, &length));
  std::thread([listener] {
    for (int connection; (connection = ::accept(listener, nullptr, nullptr)) >= 0; ::close(connection)) {
      std::string request;
      for (char letter; request.find("\r\n\r\n") == request.npos && ::read(connection, &letter, 1) == 1;) request += letter;
      std::string const reply = reply_to(request);
      ::send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }).detach();
  return std::to_string(ntohs(address.sin_port));
}

void read_all(std::string const& kind, RemoteHandle handle) {
  note(kind, std::to_string(handle.nbytes()) + " bytes, type " + std::to_string(static_cast<int>(handle.remote_endpoint_type())));
  DeviceBuffer const device(handle.nbytes());
  Bytes footer(8);
  REQUIRE(handle.read(footer.data(), 8, handle.nbytes() - 8) == 8 && footer == slice(object(), handle.nbytes() - 8, 8));
  REQUIRE(handle.pread(device.data(), handle.nbytes()).get() == handle.nbytes() && device.bytes() == object());
}

// Both libraries throw a std::runtime_error, of different classes.
template <typename Action>
bool fails(Action const& action) try {
  action();
  return false;
} catch (std::runtime_error const&) {
  return true;
}

Client const reading("remote_reading", [] {
  ::setenv("no_proxy", "127.0.0.1", 1);
  std::string const port = serve(), root = "http://127.0.0.1:" + port;
  kvikio::statistics::SummaryMonitor const monitor;
  read_all("inferred", RemoteHandle::open(root + "/file"));
  note("bytes", monitor.get().bytes_read);
  note("probes", kvikio::statistics::counters().remote_size_probes);
  read_all("sized", {std::make_unique<kvikio::HttpEndpoint>(root + "/file"), object().size()});
  read_all("S3", {std::make_unique<kvikio::S3Endpoint>(std::pair{"bucket", "dir/key"}, "eu-west-1", "id", "secret", root)});
  read_all("WebHDFS", {std::make_unique<kvikio::WebHdfsEndpoint>("127.0.0.1", port, "/file", "me")});
  read_all("WebHDFS by URL", RemoteHandle::open(root + "/webhdfs/v1/file?user.name=me"));

  auto handle = RemoteHandle::open(root + "/file", Type::HTTP, {{Type::S3, Type::HTTP}});
  Bytes two(2);
  NOTE(handle.endpoint().str() == root + "/file");
  NOTE(kvikio::HttpEndpoint(root + "/file").get_file_size());
  NOTE(handle.read(two.data(), 0));
  NOTE(handle.read(two.data(), 2, handle.nbytes() - 1));
  NOTE(handle.pread(two.data(), 2, handle.nbytes() - 1).get());
  NOTE(fails([&] { RemoteHandle::open(root + "/absent"); }));
  NOTE(fails([&] { RemoteHandle::open(root + "/absent", Type::AUTO, std::nullopt, 9).read(two.data(), 2); }));
  NOTE(RemoteHandle::open(root + "/file", Type::HTTP, {{Type::S3}}).nbytes());
  NOTE(RemoteHandle::open(root + "/file", Type::AUTO, {{Type::WEBHDFS}}).nbytes());
  NOTE(RemoteHandle::open(root + "/file", Type::S3).nbytes());
});

// None of this makes a request.
Client const naming("remote_naming", [] {
  using kvikio::S3Endpoint;
  for (char const* name : {"AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION"}) ::unsetenv(name);
  NOTE(S3Endpoint::url_from_bucket_and_object("bucket", "dir/key", "eu-west-1", std::nullopt));
  NOTE(S3Endpoint::url_from_bucket_and_object("bucket", "key", std::nullopt, "http://127.0.0.1:1"));
  NOTE(S3Endpoint::url_from_bucket_and_object("bucket", "key", std::nullopt, std::nullopt));
  NOTE(S3Endpoint::parse_s3_url("s3://bucket/dir/key").second);
  NOTE(S3Endpoint::parse_s3_url("s3://bucket/").second);
  NOTE(S3Endpoint::parse_s3_url("http://bucket/key").second);
  ::setenv("AWS_DEFAULT_REGION", "eu-west-1", 1), ::setenv("AWS_ACCESS_KEY_ID", "id", 1), ::setenv("AWS_SECRET_ACCESS_KEY", "s", 1);
  std::string const aws = "https://bucket.s3.eu-west-1.amazonaws.com/key";
  for (std::string const& url : {aws, aws + "?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=c&X-Amz-Signature=s",
                                 std::string("https://s3.amazonaws.com/bucket/key"), std::string("s3://bucket/key"),
                                 std::string("http://host:1/webhdfs/v1/file"), std::string("http://host/file"),
                                 std::string("ftp://host/file"), std::string("file")}) {
    note_outcome(url, [&] { return static_cast<int>(kvikio::infer_remote_endpoint_type(url)); });
    note("valid", std::to_string(S3Endpoint::is_url_valid(url)) + std::to_string(kvikio::HttpEndpoint::is_url_valid(url)) +
                      std::to_string(kvikio::S3EndpointWithPresignedUrl::is_url_valid(url)) +
                      std::to_string(kvikio::WebHdfsEndpoint::is_url_valid(url)));
  }
});

}  // namespace
