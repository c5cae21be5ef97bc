// The release of KvikIO whose API these headers have. kvikio.h has this library's own version.
#pragma once

#define KvikIO_VERSION_MAJOR 26
#define KvikIO_VERSION_MINOR 10
#define KvikIO_VERSION_PATCH 0
#define KvikIO_VERSION "26.10.0"

#define KVIKIO_RS_COMPARE_VERSION(relation, major, minor, patch)                          \
  (KvikIO_VERSION_MAJOR * 1000000 + KvikIO_VERSION_MINOR * 1000 + KvikIO_VERSION_PATCH \
       relation(major) * 1000000 + (minor) * 1000 + (patch))
// These three test whether that release is greater than, less than or equal to the given one.
#define KvikIO_VERSION_GT(major, minor, patch) KVIKIO_RS_COMPARE_VERSION(>, major, minor, patch)
#define KvikIO_VERSION_LT(major, minor, patch) KVIKIO_RS_COMPARE_VERSION(<, major, minor, patch)
#define KvikIO_VERSION_EQ(major, minor, patch) KVIKIO_RS_COMPARE_VERSION(==, major, minor, patch)
