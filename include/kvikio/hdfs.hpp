// KvikIO declares WebHdfsEndpoint in this header. Here remote_handle.hpp has all the endpoints.
#pragma once

#include <kvikio/remote_handle.hpp>
