/*
 * kvikio: file I/O to and from GPU and host memory, and the CUDA that goes with it.
 * SPDX-License-Identifier: Apache-2.0
 *
 * Generated from src/ffi by `make header`.
 *
 * Names are kvikio_OBJECT_VERB, and arguments are the object, inputs, then outputs. A noun in the
 * verb's place gives that one value. A `get_` takes a key, or fills a struct. A call that gives a
 * kvikio_future does not block: `pread` and `pwrite` are KvikIO's, not those of POSIX.
 *
 * These rules hold for every function, unless its own comment says otherwise:
 * - Each pointer must be NULL, or valid for what the function does with it. NULL options mean the
 *   defaults; any other NULL that cannot be used is an error.
 * - Handles may be shared among threads, and freed in any order. Freeing NULL does nothing.
 * - An options struct is zeroed, then given its `struct_size`. Zero in a field means its default.
 * - The thread's current CUDA context is left as it was.
 * - A stream is a raw CUstream or cudaStream_t, whoever made it. NULL is the legacy default stream
 *   of the current device; see KVIKIO_DEVICE_CURRENT.
 *
 * On failure a function returns a KVIKIO_ERROR_ constant, kvikio_last_error() says why, and `out`
 * holds zero or NULL. Each comment lists the function's errors, without that prefix:
 * - The common ones, which any may give, are INVALID_ARGUMENT, OUT_OF_MEMORY, UNAVAILABLE and INTERNAL.
 * - Those of storage are NOT_FOUND, PERMISSION, EXISTS, NO_SPACE and IO, and for a URL CALLBACK.
 * - Those of a write are those of storage, CUDA and CUFILE.
 * Be ready for others too: a later version may add some.
 *
 * A transfer touches device, managed or pinned memory only after the work that was queued, before
 * the call, on the default stream and the blocking streams of that memory's context. It does not
 * wait for non-blocking streams. Work queued after the transfer has completed sees its result.
 * KVIKIO_IO_ON_STREAM orders it on any one stream instead.
 */

#ifndef KVIKIO_KVIKIO_H
#define KVIKIO_KVIKIO_H

#include <stddef.h>
#include <stdint.h>

/** The version of this header. kvikio_version() gives the library's. */
#define KVIKIO_RS_VERSION "1.0.0"
#define KVIKIO_RS_VERSION_MAJOR 1
#define KVIKIO_RS_VERSION_MINOR 0
#define KVIKIO_RS_VERSION_PATCH 0

/** 1000000 * major + 1000 * minor + patch. */
#define KVIKIO_RS_VERSION_NUMBER 1000000

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Handles --------------------------------------------------------------------------------- */

/** An open array, in Zarr or HDF5. Its dimensions are in C order: the last varies fastest. */
typedef struct kvikio_array kvikio_array;

/**
 * Settings, workers, bounce buffers and counters. Wherever one is asked for, NULL stands for the
 * default context, which is made from the environment on first use.
 */
typedef struct kvikio_context kvikio_context;

/** An open file. */
typedef struct kvikio_file kvikio_file;

/** A __global__ function of a module. It can be launched on any device that the module's code suits. */
typedef struct kvikio_function kvikio_function;

/**
 * A request that has been started. Once it completes, with success or failure, its buffer is no
 * longer touched.
 */
typedef struct kvikio_future kvikio_future;

/**
 * Captured work, which one call launches again. It keeps the values of its arguments; the caller
 * keeps the memory that they point to.
 */
typedef struct kvikio_graph kvikio_graph;

/** What a group of Zarr or HDF5 held when it was opened. It keeps no file open. */
typedef struct kvikio_group kvikio_group;

/**
 * An elementwise or a reduction kernel. It is compiled when it first meets a device, a choice of
 * types, or a choice of values and arrays.
 */
typedef struct kvikio_kernel kvikio_kernel;

/**
 * GPU code. It is loaded on each device when it is first needed there, and each device has its own
 * copy of its variables. Loading waits for the kernels that are running on that device.
 */
typedef struct kvikio_module kvikio_module;

/** It sees each request of the process that starts while it runs, and keeps totals of them. */
typedef struct kvikio_monitor kvikio_monitor;

/**
 * Device or pinned memory that is kept for reuse once it has been freed. Name it in the options of
 * kvikio_memory_alloc.
 */
typedef struct kvikio_pool kvikio_pool;

/* ---- Errors and versions --------------------------------------------------------------------- */

/** The failure has no native code. */
#define KVIKIO_SOURCE_NONE 0

/** The native code is an errno value. */
#define KVIKIO_SOURCE_ERRNO 1

/** The native code is a CUresult. */
#define KVIKIO_SOURCE_CUDA 2

/** The native code is a CUfileOpError. */
#define KVIKIO_SOURCE_CUFILE 3

/** The native code is an nvrtcResult. */
#define KVIKIO_SOURCE_NVRTC 4

/** The native code is an HTTP status. */
#define KVIKIO_SOURCE_HTTP 5

/** The result of a call: KVIKIO_OK, KVIKIO_NOT_READY or a KVIKIO_ERROR_ constant. */
typedef int32_t kvikio_status;

/** Success. */
#define KVIKIO_OK 0

/** A poll, a query or a timed wait ended before the work did. The work goes on. */
#define KVIKIO_NOT_READY 1

/** An argument or a setting is wrong. */
#define KVIKIO_ERROR_INVALID_ARGUMENT 2

/** There is no such file, array or group, or no such name in a module. */
#define KVIKIO_ERROR_NOT_FOUND 3

/** Access is denied. */
#define KVIKIO_ERROR_PERMISSION 4

/** What was to be new exists already. */
#define KVIKIO_ERROR_EXISTS 5

/** The disk, or the quota, is full. */
#define KVIKIO_ERROR_NO_SPACE 6

/** Any other failure of a system call, or of a server. */
#define KVIKIO_ERROR_IO 7

/** Host or device memory ran out. */
#define KVIKIO_ERROR_OUT_OF_MEMORY 8

/** A CUDA call failed. */
#define KVIKIO_ERROR_CUDA 9

/** A cuFile call failed. */
#define KVIKIO_ERROR_CUFILE 10

/** A library, a device or a feature is missing on this machine, in this process, or in this library. */
#define KVIKIO_ERROR_UNAVAILABLE 11

/** The request was cancelled. */
#define KVIKIO_ERROR_CANCELLED 12

/** A bug in this library. */
#define KVIKIO_ERROR_INTERNAL 13

/** A kernel's source does not compile. */
#define KVIKIO_ERROR_COMPILE 14

/** A function of the application's has reported a failure. */
#define KVIKIO_ERROR_CALLBACK 15

/** What is stored breaks the rules of its format, or fails its checksum. */
#define KVIKIO_ERROR_DAMAGED 16

/**
 * This thread's last failure, in words; empty if there was none. Never NULL.
 * The text is valid until this thread's next status other than KVIKIO_OK.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: each has its own.
 */
const char *kvikio_last_error(void);

/**
 * The code that the system, CUDA, cuFile, NVRTC or a server gave for this thread's last failure, or 0.
 *
 * Errors: none.
 * Ownership: none passes.
 * Threads: each has its own.
 */
int32_t kvikio_last_error_code(void);

/**
 * Which kind of code kvikio_last_error_code() is: a KVIKIO_SOURCE_ constant.
 *
 * Errors: none.
 * Ownership: none passes.
 * Threads: each has its own.
 */
int32_t kvikio_last_error_source(void);

/**
 * The name of a status's constant, or "unknown". The text is static.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
const char *kvikio_status_name(kvikio_status status);

/**
 * The version of the library in use, such as "1.0.0". The text is static.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
const char *kvikio_version(void);

/**
 * The version of the library in use, to compare with KVIKIO_RS_VERSION_NUMBER.
 *
 * Errors: none.
 * Ownership: none passes.
 * Threads: any.
 */
uint32_t kvikio_version_number(void);

/* ---- Files ----------------------------------------------------------------------------------- */

/**
 * Device memory goes through cuFile, and a local file that it cannot take is not opened. URLs, and
 * some requests on streams, still use bounce buffers.
 */
#define KVIKIO_COMPAT_OFF 1

/** Device memory goes through bounce buffers, and no transfer loads libcufile. */
#define KVIKIO_COMPAT_ON 2

/** Device memory goes through cuFile only where GPUDirect Storage is really available. */
#define KVIKIO_COMPAT_AUTO 3

/** With mode w: create the file if it is missing, but keep what it holds. */
#define KVIKIO_OPEN_NO_TRUNCATE 1

/** With mode w: leave the path as it is until kvikio_file_publish, and write to a draft meanwhile. */
#define KVIKIO_OPEN_ATOMIC 2

/** For an array: a virtual dataset's missing tiles read as its fill value, and are no error. */
#define KVIKIO_OPEN_SPARSE 4

/** Device memory is reached through pinned bounce buffers. */
#define KVIKIO_ROUTE_BOUNCE 1

/** Device memory is reached through cuFile. */
#define KVIKIO_ROUTE_CUFILE 2

/** Options for opening a file. */
typedef struct kvikio_file_options {
  /** sizeof(kvikio_file_options). */
  size_t struct_size;
  /** KVIKIO_OPEN_ flags. */
  uint64_t flags;
  /** The context that runs the file's requests. */
  struct kvikio_context *context;
  /** A KVIKIO_COMPAT_ constant. The default is the context's setting. */
  int32_t compat_mode;
  /** The permissions of a new file, before the umask. The default is 0666. */
  uint32_t permissions;
  /** For a URL. */
  const struct kvikio_remote_options *remote;
} kvikio_file_options;

/**
 * Opens a file. `mode` is as for fopen: r, w or a, then any of +, x and b.
 *
 * In mode a, every write goes to the end of the file, in the order of the calls, whatever its
 * offset. Directories, pipes and sockets are refused.
 *
 * Text that starts with a scheme and :// is a URL: see the KVIKIO_ENDPOINT_ constants. In mode r, its
 * version is pinned, and reads fail once it has changed. In mode w, an object of S3, GCS or Azure is
 * written in order, and appears at the close, unless any write to it has failed. An atomic one
 * appears at the publish.
 *
 * Errors: those of storage, CUFILE.
 * Ownership: give `out` to kvikio_file_close.
 * Threads: any.
 */
kvikio_status kvikio_file_open(const char *path_or_url,
                               const char *mode,
                               const struct kvikio_file_options *options,
                               struct kvikio_file **out);

/**
 * Opens the file that `fd` refers to, with the same access. `fd` stays the caller's, who may
 * close it at once. Its file position is never used or moved. As with any descriptor, closing the
 * file releases this process's F_SETLK locks on it.
 *
 * Errors: those of storage, CUFILE.
 * Ownership: give `out` to kvikio_file_close.
 * Threads: any.
 */
kvikio_status kvikio_file_open_fd(int32_t fd,
                                  const struct kvikio_file_options *options,
                                  struct kvikio_file **out);

/**
 * Waits for the file's requests and their callbacks, closes it and frees the handle, whatever the
 * result. Fails if a write has failed and no wait, poll or sync has reported that.
 * An atomic file that was not published is discarded, with KVIKIO_ERROR_CANCELLED.
 *
 * Errors: those of a write, CANCELLED.
 * Ownership: takes `file`.
 * Threads: any, after all other calls with it have returned.
 */
kvikio_status kvikio_file_close(struct kvikio_file *file);

/**
 * Gets the present size in bytes. Does not wait for writes in flight.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_size(const struct kvikio_file *file, uint64_t *out);

/**
 * Gets the file's descriptor, which is the library's, and valid until the file is closed or published.
 * Stores -1 on failure.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_fd(const struct kvikio_file *file,
                             int32_t *out);

/**
 * As kvikio_file_fd, for a second descriptor that has O_DIRECT. Where the file system refuses
 * that, fails with KVIKIO_ERROR_UNAVAILABLE.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_direct_fd(const struct kvikio_file *file, int32_t *out);

/**
 * Gets the way in which the file reaches device memory: a KVIKIO_ROUTE_ constant. `reason`, unless
 * NULL, gets a text that says why, and is valid until the file is closed or published.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_file_route(const struct kvikio_file *file, int32_t *out, const char **reason);

/**
 * Waits for the file's requests so far, then sets its size. New bytes read as zeros.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_truncate(struct kvikio_file *file, uint64_t size);

/**
 * Reserves disk space for the first `size` bytes, and extends a shorter file. No data changes.
 * Fails with KVIKIO_ERROR_UNAVAILABLE where the file system cannot reserve.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_preallocate(struct kvikio_file *file, uint64_t size);

/**
 * Waits for the file's requests so far, then makes its data durable with fsync. Also fails if a
 * write has failed and nothing has reported that. An upload is durable only once it is closed.
 *
 * Errors: those of a write.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_sync(struct kvikio_file *file);

/**
 * For a file opened with KVIKIO_OPEN_ATOMIC: waits for its requests, syncs it, renames it to its
 * path and syncs the folder. A process killed at any moment leaves the old file or the new one.
 *
 * If any write, truncate or sync of it has failed, or was refused or cancelled, this fails, and the
 * old file stays. If only the folder's sync fails, the new one is in place, but may not be durable.
 * In any case the file takes no more requests, and kvikio_file_close must still free the handle.
 *
 * Errors: those of a write, CANCELLED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_publish(struct kvikio_file *file);

/**
 * Syncs the file at `temporary`, renames it to `path` and syncs the folder. This is for a file that
 * several processes have written; each must have synced and closed it.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_path_publish(const char *temporary, const char *path);

/** A path. Each KVIKIO_ENDPOINT_ constant is one bit. */
#define KVIKIO_ENDPOINT_LOCAL 1

/** Any http:// or https:// URL. */
#define KVIKIO_ENDPOINT_HTTP 2

/** s3://, or a host of AWS's. If it is named, any server's http:// or https:// URL. */
#define KVIKIO_ENDPOINT_S3 4

/** The same, without credentials. */
#define KVIKIO_ENDPOINT_S3_PUBLIC 8

/** A URL that has S3's signature in its query. */
#define KVIKIO_ENDPOINT_S3_PRESIGNED 16

/** webhdfs://, swebhdfs://, or a URL whose path starts with /webhdfs/v1/. */
#define KVIKIO_ENDPOINT_WEBHDFS 32

/** gs://. */
#define KVIKIO_ENDPOINT_GCS 64

/** az://. */
#define KVIKIO_ENDPOINT_AZURE 128

/** A key, a token, or both. */
typedef struct kvikio_credentials {
  /** sizeof(kvikio_credentials). */
  size_t struct_size;
  /** S3's access key, Azure's account, or the user for HTTP. */
  const char *key_id;
  /** Its secret, key or password. */
  const char *secret;
  /** S3's session token, WebHDFS's delegation token, or else a bearer token. */
  const char *token;
  /** From a kvikio_refresher: how long they last. With 0, they are used until they are refused. */
  uint64_t lifetime_seconds;
} kvikio_credentials;

/**
 * Fills in `out`, which comes zeroed and with its size, and returns 0. Its texts are read after it
 * has returned: keep them until its next call, or the close. Any other result fails the request with
 * KVIKIO_ERROR_CALLBACK. It runs on a thread of the library's, once at a time for each open file or
 * batch, and must not call CUDA.
 */
typedef int32_t (*kvikio_refresher)(void *user, struct kvikio_credentials *out);

/** Options for a URL. All texts are copied. */
typedef struct kvikio_remote_options {
  /** sizeof(kvikio_remote_options). */
  size_t struct_size;
  /** A KVIKIO_ENDPOINT_ constant. By default, it is inferred from the URL. */
  uint32_t endpoint;
  /** The KVIKIO_ENDPOINT_ constants that may be used, added up. The default is all. */
  uint32_t allowed_endpoints;
  /** The object's size, which saves the open a request. A wrong one fails the first read. */
  uint64_t size;
  /** S3's region, unless the URL's host has it. The default is from AWS_DEFAULT_REGION. */
  const char *region;
  /** For s3://, gs:// and az://: the URL of another server, as in AWS_ENDPOINT_URL. */
  const char *server;
  /** WebHDFS's user, or Azure's account. */
  const char *user_name;
  /** The default is from the environment, or else none. */
  const struct kvikio_credentials *credentials;
  /**
   * In place of `credentials`. It is called when they are first needed, before they expire, and
   * after a refusal, but not after the file or array is closed, or the path batch has completed.
   */
  kvikio_refresher refresh;
  /** Is passed to that. */
  void *user;
} kvikio_remote_options;

/**
 * Gets the KVIKIO_ENDPOINT_ constant that an open with these options would try first, or fails as
 * that would for a URL that is not valid or not allowed. It makes no request.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_path_endpoint(const char *path_or_url,
                                   const struct kvikio_remote_options *options,
                                   uint32_t *out);

/**
 * Gets the file's KVIKIO_ENDPOINT_ constant.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_endpoint(const struct kvikio_file *file, uint32_t *out);

/* ---- Reading and writing --------------------------------------------------------------------- */

/** Do not wait for earlier work on the default stream: the caller knows that none uses the buffer. */
#define KVIKIO_IO_UNORDERED 65536

/**
 * Order the request on the options' `stream`, and not after the default stream: it starts after
 * the earlier work there, and later work there waits for it, whether it succeeds or fails.
 * A stream without this flag is refused, and so is KVIKIO_IO_UNORDERED with it.
 *
 * After a read on the stream has failed, writes there fail until a wait or a poll has returned that.
 *
 * While the stream is captured, the request goes into the graph, and runs at each replay. Calls on
 * its future and its files see only the replays that have begun, so wait for the stream first. A
 * wait then gives the first failure that none has given yet, or else the latest replay's result.
 * Keep its memory valid, and its files open, for as long as the graph may run.
 */
#define KVIKIO_IO_ON_STREAM 131072

/** Options for one request. */
typedef struct kvikio_io_options {
  /** sizeof(kvikio_io_options). */
  size_t struct_size;
  /** KVIKIO_IO_ flags. */
  uint64_t flags;
  /** The most bytes in one piece of work. The default is the setting TASK_SIZE. */
  size_t task_size;
  /**
   * With KVIKIO_IO_ON_STREAM: a CUstream or a cudaStream_t. NULL is the legacy default stream,
   * however the caller was compiled; pass cudaStreamPerThread for the other.
   */
  void *stream;
  /** The default is the setting GDS_THRESHOLD. For no threshold, give 1. */
  size_t gds_threshold;
} kvikio_io_options;

/**
 * Reads `size` bytes at `offset` into host or device memory, in parallel, and waits for them.
 *
 * `done`, unless NULL, gets the number of bytes read, counted from the start of the buffer, on
 * failure too. On success it is less than `size` only at the end of the file.
 *
 * Errors: those of storage, CUDA, CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_read(struct kvikio_file *file,
                               void *buffer,
                               size_t size,
                               uint64_t offset,
                               size_t *done);

/**
 * Writes `size` bytes from host or device memory at `offset`, in parallel, and waits for that.
 *
 * `done`, unless NULL, gets `size` on success. On failure it gets the number of leading bytes that
 * were written; the rest of the range may then hold old bytes, new bytes or zeros.
 *
 * Errors: those of storage, CUDA, CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_file_write(struct kvikio_file *file,
                                const void *buffer,
                                size_t size,
                                uint64_t offset,
                                size_t *done);

/**
 * Starts a kvikio_file_read. The buffer belongs to the request until it completes.
 *
 * A wrong argument fails here, and an I/O failure is kept in the future. A request smaller than
 * the setting GDS_THRESHOLD usually runs before this returns.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pread(struct kvikio_file *file,
                                void *buffer,
                                size_t size,
                                uint64_t offset,
                                const struct kvikio_io_options *options,
                                struct kvikio_future **out);

/**
 * Starts a kvikio_file_write, as kvikio_file_pread starts a read.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pwrite(struct kvikio_file *file,
                                 const void *buffer,
                                 size_t size,
                                 uint64_t offset,
                                 const struct kvikio_io_options *options,
                                 struct kvikio_future **out);

/** The most dimensions of a strided transfer. */
#define KVIKIO_MAX_STRIDED_RANK 8

/** One dimension of a strided transfer. Strides count bytes, and may be negative. */
typedef struct kvikio_dimension {
  /** The number of elements. */
  uint64_t count;
  /** From one element to the next in the buffer. */
  int64_t memory_stride;
  /** From one element to the next in the file. */
  int64_t file_stride;
} kvikio_dimension;

/**
 * Starts reading a selection of an array, as kvikio_file_pread starts reading a range.
 *
 * The element whose indices are all 0 is at `buffer`, and at `offset` in the file. The `rank`
 * dimensions may come in any order, and are copied. No other byte of the buffer is touched. The
 * count is of the selection's leading bytes, with each dimension taken towards higher offsets,
 * and those with shorter file strides first, but 0 last. Unless they interleave or repeat, that is
 * the order of the file.
 *
 * Elements must not overlap on the side that is written: there, each stride must step over all
 * that the smaller ones span. On the other side, whole elements may repeat.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pread_strided(struct kvikio_file *file,
                                        void *buffer,
                                        size_t element_size,
                                        uint64_t offset,
                                        const struct kvikio_dimension *dimensions,
                                        size_t rank,
                                        const struct kvikio_io_options *options,
                                        struct kvikio_future **out);

/**
 * Starts writing, as kvikio_file_pread_strided starts reading. No other byte of the file is
 * written, so other processes may write those meanwhile. The file must not be open for appending.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pwrite_strided(struct kvikio_file *file,
                                         const void *buffer,
                                         size_t element_size,
                                         uint64_t offset,
                                         const struct kvikio_dimension *dimensions,
                                         size_t rank,
                                         const struct kvikio_io_options *options,
                                         struct kvikio_future **out);

/** The most items in one batch. */
#define KVIKIO_MAX_BATCH_ITEMS 33554432

/** One item of a batch. */
typedef struct kvikio_range {
  struct kvikio_file *file;
  /** Host or device memory. */
  void *buffer;
  uint64_t size;
  /** In the file. */
  uint64_t offset;
} kvikio_range;

/** One item of a batch whose files the library opens. */
typedef struct kvikio_path_range {
  const char *path;
  /** Host or device memory. */
  void *buffer;
  uint64_t size;
  /** In the file. */
  uint64_t offset;
} kvikio_path_range;

/**
 * Starts reading all the ranges, in no order, as one request in the context of the first one's
 * file. The array is copied; the buffers belong to the request until their items finish.
 *
 * A wrong item, or two whose buffers overlap, fail this call, and nothing is read. Otherwise each
 * item has the result that kvikio_file_read would have given it: see kvikio_future_item. The
 * future gives the sum of the counts, and the failure of the first item that has one.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_read_batch(const struct kvikio_range *ranges,
                                size_t count,
                                const struct kvikio_io_options *options,
                                struct kvikio_future **out);

/**
 * Starts writing, as kvikio_read_batch starts reading. Buffers may overlap. Ranges of one file may
 * not, and a file must not be open for appending.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_write_batch(const struct kvikio_range *ranges,
                                 size_t count,
                                 const struct kvikio_io_options *options,
                                 struct kvikio_future **out);

/**
 * As kvikio_read_batch, for files that the workers open, a few at a time, and close again. One
 * that cannot be opened fails only its own items. The paths are copied.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_read_path_batch(const struct kvikio_path_range *ranges,
                                     size_t count,
                                     const struct kvikio_file_options *file_options,
                                     const struct kvikio_io_options *options,
                                     struct kvikio_future **out);

/**
 * As kvikio_read_path_batch, for writing. Each file is opened once, with `mode`, and its items
 * finish together when it has been closed. With KVIKIO_OPEN_ATOMIC it is then published, or left
 * as it was if one of its items has failed. Only the future reports a failure, so wait for it.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_write_path_batch(const struct kvikio_path_range *ranges,
                                      size_t count,
                                      const char *mode,
                                      const struct kvikio_file_options *file_options,
                                      const struct kvikio_io_options *options,
                                      struct kvikio_future **out);

/**
 * Returns the status of the batch's item at `index`, with its count in `done` unless that is NULL.
 * Does not wait: returns KVIKIO_NOT_READY until the item has finished.
 *
 * Errors: the request's, or CANCELLED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_item(const struct kvikio_future *future, size_t index, size_t *done);

/**
 * Waits until some items of the batch have finished that no call has returned yet. Stores the
 * indices of up to `capacity` of them, and their number in `out`; that is 0 once all have been
 * returned. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_collect_items(struct kvikio_future *future,
                                          int64_t timeout_ns,
                                          size_t *indices,
                                          size_t capacity,
                                          size_t *out);

/**
 * Where a request on a stream finds its range when the stream gets to it, and leaves its result. All
 * four are in host memory, and stay valid until it completes. They have the types of cuFileReadAsync's.
 */
typedef struct kvikio_indirect_range {
  /** The number of bytes. */
  const size_t *size;
  /** In the file. */
  const int64_t *offset;
  /** From the start of the buffer. */
  const int64_t *buffer_offset;
  /** Gets the count, or a negated errno, before the stream goes on. */
  int64_t *result;
} kvikio_indirect_range;

/**
 * As kvikio_file_pread with KVIKIO_IO_ON_STREAM, which the options must have, for a range that earlier
 * work on the stream may set. In a graph, each replay reads it again. It never uses cuFile.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pread_indirect(struct kvikio_file *file,
                                         void *buffer,
                                         const struct kvikio_indirect_range *range,
                                         const struct kvikio_io_options *options,
                                         struct kvikio_future **out);

/**
 * As kvikio_file_pread_indirect, for a write.
 *
 * Errors: CUDA. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pwrite_indirect(struct kvikio_file *file,
                                          const void *buffer,
                                          const struct kvikio_indirect_range *range,
                                          const struct kvikio_io_options *options,
                                          struct kvikio_future **out);

/* ---- Futures --------------------------------------------------------------------------------- */

/** A timeout that never passes. So does any other negative one. */
#define KVIKIO_FOREVER -1

/** Is told that a request, or the work on a stream, has completed. */
typedef void (*kvikio_callback)(void *user);

/**
 * Waits for the request, helping with its work, and returns what the blocking call would have.
 * `done`, unless NULL, gets the count. May be called again, and from several threads.
 *
 * Errors: the request's, or CANCELLED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_wait(struct kvikio_future *future, size_t *done);

/**
 * As kvikio_future_wait, but after `timeout_ns` nanoseconds returns KVIKIO_NOT_READY, with 0 in
 * `done`.
 *
 * Errors: the request's, or CANCELLED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_wait_for(struct kvikio_future *future,
                                     int64_t timeout_ns,
                                     size_t *done);

/**
 * kvikio_future_wait_for with a timeout of 0.
 *
 * Errors: the request's, or CANCELLED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_poll(struct kvikio_future *future, size_t *done);

/**
 * Waits until one of the requests has completed, and gets the lowest index of one that has;
 * kvikio_future_wait then gives its result. NULL entries are skipped, but one must not be NULL.
 * Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds. Stores `count` if it finds none.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_wait_any(struct kvikio_future *const *futures,
                                     size_t count,
                                     int64_t timeout_ns,
                                     size_t *out);

/**
 * Gets the number of bytes moved so far. Until the request completes, they may lie anywhere in it.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_progress(const struct kvikio_future *future, size_t *out);

/**
 * Drops the work that has not started or is waiting for a server, and does not wait for the rest.
 * The request then ends with KVIKIO_ERROR_CANCELLED, or as it would have if all its work had
 * started. A cancelled write may have extended the file to its full size already.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_future_cancel(struct kvikio_future *future);

/**
 * Has `callback(user)` called once, after the request completes, even if it is detached by then.
 *
 * The call comes from the thread that completes the request: a worker, or one that is inside this
 * library, such as this one. The callback may call any function of this library. A wait may return
 * before it has run; kvikio_future_free and kvikio_file_close do not.
 *
 * Errors: only the common ones.
 * Ownership: keeps `user` until the last call of `callback`.
 * Threads: any.
 */
kvikio_status kvikio_future_notify(struct kvikio_future *future,
                                   kvikio_callback callback,
                                   void *user);

/**
 * Waits for the request and its callbacks, then frees the handle. A write failure that no wait
 * has reported is left for kvikio_file_sync or kvikio_file_close.
 *
 * Errors: none.
 * Ownership: takes `future`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_future_free(struct kvikio_future *future);

/**
 * Frees the handle without waiting. The request goes on, and still needs its buffer.
 *
 * Errors: none.
 * Ownership: takes `future`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_future_detach(struct kvikio_future *future);

/* ---- Element types --------------------------------------------------------------------------- */

/** One byte that is 0 or 1. */
#define KVIKIO_TYPE_BOOL 1

/** int8_t. */
#define KVIKIO_TYPE_INT8 2

/** int16_t. */
#define KVIKIO_TYPE_INT16 3

/** int32_t. */
#define KVIKIO_TYPE_INT32 4

/** int64_t. */
#define KVIKIO_TYPE_INT64 5

/** uint8_t. */
#define KVIKIO_TYPE_UINT8 6

/** uint16_t. */
#define KVIKIO_TYPE_UINT16 7

/** uint32_t. */
#define KVIKIO_TYPE_UINT32 8

/** uint64_t. */
#define KVIKIO_TYPE_UINT64 9

/** IEEE half precision. */
#define KVIKIO_TYPE_FLOAT16 10

/** The upper half of a float. */
#define KVIKIO_TYPE_BFLOAT16 11

/** float. */
#define KVIKIO_TYPE_FLOAT32 12

/** double. */
#define KVIKIO_TYPE_FLOAT64 13

/** Two floats: the real part, then the imaginary one. */
#define KVIKIO_TYPE_COMPLEX64 14

/** Two doubles, in that order. */
#define KVIKIO_TYPE_COMPLEX128 15

/* ---- Zarr and HDF5 arrays -------------------------------------------------------------------- */

/** The most dimensions of an array. */
#define KVIKIO_MAX_ARRAY_RANK 32

/** Zarr v3. */
#define KVIKIO_FORMAT_ZARR 1

/** Zarr v2, which can only be read. */
#define KVIKIO_FORMAT_ZARR_V2 2

/** HDF5, which NetCDF-4 files are too. */
#define KVIKIO_FORMAT_HDF5 3

/** NetCDF-4: an HDF5 file with shared dimensions. */
#define KVIKIO_FORMAT_NETCDF4 4

/** What an array is. Each shape has `rank` entries. */
typedef struct kvikio_array_info {
  /** sizeof(kvikio_array_info). The caller sets it. */
  size_t struct_size;
  /** A KVIKIO_FORMAT_ constant. */
  int32_t format;
  /** A KVIKIO_TYPE_ constant. */
  int32_t element_type;
  /** In bytes. */
  size_t element_size;
  /** 0 for a scalar. */
  size_t rank;
  /** The number of elements in each dimension. */
  uint64_t shape[KVIKIO_MAX_ARRAY_RANK];
  /** What is compressed together. Without chunks it is the shape, with 1 for 0. */
  uint64_t chunk_shape[KVIKIO_MAX_ARRAY_RANK];
  /** What is written together. Without shards it is the chunk shape. */
  uint64_t shard_shape[KVIKIO_MAX_ARRAY_RANK];
  /** What an element holds until it is written, in the first `element_size` bytes. */
  uint8_t fill_value[16];
  /** 1 if its numbers are stored with their highest byte first, and else 0. */
  int32_t is_big_endian;
  /** 0. */
  int32_t reserved;
} kvikio_array_info;

/**
 * Opens an array: a Zarr folder or URL, or a dataset in an HDF5 or NetCDF-4 file. `mode` is r or r+.
 *
 * `name` is the array's path in its group, such as "run/air"; NULL stands for the root. The options'
 * only flag is KVIKIO_OPEN_SPARSE. Damaged metadata gives KVIKIO_ERROR_DAMAGED, and an unsupported
 * type or codec KVIKIO_ERROR_UNAVAILABLE. In mode r, an HDF5 file stays locked against writers until
 * the close.
 *
 * Errors: those of storage, DAMAGED.
 * Ownership: give `out` to kvikio_array_close.
 * Threads: any.
 */
kvikio_status kvikio_array_open(const char *path_or_url,
                                const char *name,
                                const char *mode,
                                const struct kvikio_file_options *options,
                                struct kvikio_array **out);

/**
 * Waits for the array's requests, and frees it. It fails if a write has failed that no wait has
 * reported, and the array is freed even then.
 *
 * Errors: those of a write.
 * Ownership: takes `array`.
 * Threads: any, after all other calls with it have returned.
 */
kvikio_status kvikio_array_close(struct kvikio_array *array);

/**
 * Waits for the writes so far, and makes them durable. For Zarr, that syncs the whole file system.
 *
 * Errors: those of a write.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_sync(struct kvikio_array *array);

/**
 * Describes the array as it was at the open.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_get_info(const struct kvikio_array *array,
                                    struct kvikio_array_info *out);

/**
 * The name of one dimension, which is empty if it has none. The text is the array's.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_array_dimension_name(const struct kvikio_array *array,
                                          size_t dimension,
                                          const char **out);

/**
 * The attributes, as a JSON object. The text is the array's. "NaN", "Infinity" and "-Infinity" stand
 * for those numbers, and HDF5 attributes that JSON has no form for are left out.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_array_attributes(const struct kvikio_array *array,
                                      const char **out);

/**
 * How many blocks of a shape cover the array. `block_shape` has an entry for each dimension,
 * and NULL stands for the shard shape.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_block_count(const struct kvikio_array *array,
                                       const uint64_t *block_shape,
                                       uint64_t *out);

/**
 * One of those blocks, in C order: where it starts, and its counts as the array's edges clip them.
 * Both outputs get an entry for each dimension, and suit a kvikio_selection.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_block(const struct kvikio_array *array,
                                 const uint64_t *block_shape,
                                 uint64_t index,
                                 uint64_t *start,
                                 uint64_t *count);

/**
 * For a read: apply the CF attributes scale_factor, add_offset and _Unsigned, and give NaN for
 * _FillValue and missing_value. The buffer needs a floating-point type.
 */
#define KVIKIO_SELECT_UNPACK 256

/** For a read that converts nothing else: leave the bytes of big-endian numbers as they are stored. */
#define KVIKIO_SELECT_KEEP_BYTE_ORDER 512

/**
 * For a read: a number that the buffer's type cannot hold becomes that type's least or largest, or
 * an infinity, and NaN becomes 0 in an integer. Without this flag, such a number fails the read.
 */
#define KVIKIO_SELECT_SATURATE 1024

/**
 * Elements of an array at regular steps, and how they lie in a buffer. Each list has `rank` entries,
 * and is copied.
 */
typedef struct kvikio_selection {
  /** sizeof(kvikio_selection). */
  size_t struct_size;
  /** KVIKIO_SELECT_ flags. */
  uint64_t flags;
  /** The array's rank, if any list is given. */
  size_t rank;
  /** The first index. The default is 0, or the last index where the step is negative. */
  const uint64_t *start;
  /** The number of elements. The default is as many as there are. */
  const uint64_t *count;
  /** From one index to the next. It may be negative. The default is 1. */
  const int64_t *step;
  /**
   * From one element to the next in the buffer, in bytes. It may be negative. The default packs
   * them in C order.
   */
  const int64_t *memory_stride;
  /**
   * The buffer's KVIKIO_TYPE_ constant. The default is the array's, which a write must have.
   * A read fails at a number that it cannot hold, and names the element. Fractions are cut off.
   */
  int32_t element_type;
  /** 0. */
  int32_t reserved;
} kvikio_selection;

/**
 * Reads a selection into host or device memory, in parallel, and waits for it. NULL selects all.
 *
 * The selection's first element is at `buffer`, which like the strides must be aligned for its type.
 * From the lowest byte to the highest, the elements may span `size` bytes; no other byte is touched.
 * Numbers arrive in this machine's byte order. After a failure, which names the chunk, any of the
 * elements may have been read.
 *
 * Errors: those of storage, DAMAGED, CUDA, CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_read(struct kvikio_array *array,
                                void *buffer,
                                size_t size,
                                const struct kvikio_selection *selection);

/**
 * Writes a selection, as kvikio_array_read reads one. Other readers can then see it.
 * Without a list or an `element_type`, `size` must be exactly the array's bytes.
 *
 * Each chunk or shard of a Zarr array is replaced in one step, so after a failure it is old or new.
 *
 * Errors: those of storage, DAMAGED, CUDA, CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_write(struct kvikio_array *array,
                                 const void *buffer,
                                 size_t size,
                                 const struct kvikio_selection *selection);

/**
 * Starts a kvikio_array_read, as kvikio_file_pread starts a read of a file. The future's count is
 * the selection's bytes in the buffer, or 0 after a failure.
 *
 * Errors: CUDA, and for a virtual dataset those of kvikio_array_open. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pread(struct kvikio_array *array,
                                 void *buffer,
                                 size_t size,
                                 const struct kvikio_selection *selection,
                                 const struct kvikio_io_options *options,
                                 struct kvikio_future **out);

/**
 * Starts a kvikio_array_write.
 *
 * Errors: CUDA, and for a virtual dataset those of kvikio_array_open. The rest come through the future.
 * Ownership: the request borrows the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pwrite(struct kvikio_array *array,
                                  const void *buffer,
                                  size_t size,
                                  const struct kvikio_selection *selection,
                                  const struct kvikio_io_options *options,
                                  struct kvikio_future **out);

/** Remove an array that has the name already. A group is never replaced, nor is a remote array. */
#define KVIKIO_CREATE_REPLACE 4096

/** Shuffle the bytes of the numbers, which helps compression. In Zarr, it needs blosc. */
#define KVIKIO_CREATE_SHUFFLE 8192

/** Give each chunk a checksum: CRC32C in Zarr, and Fletcher-32 in HDF5. */
#define KVIKIO_CREATE_CHECKSUM 16384

/** For either format. Its levels are 1 to 9, and 4 by default. */
#define KVIKIO_COMPRESSION_GZIP 1

/** For Zarr. Its levels are -99 to 22, and 3 by default. */
#define KVIKIO_COMPRESSION_ZSTD 2

/** For Zarr, with zstd inside. Its levels are 1 to 9, and 5 by default. */
#define KVIKIO_COMPRESSION_BLOSC 3

/** What a new array is to be. Each list has `rank` entries, and everything is copied. */
typedef struct kvikio_array_spec {
  /** sizeof(kvikio_array_spec). */
  size_t struct_size;
  /** KVIKIO_CREATE_ flags. */
  uint64_t flags;
  /**
   * A KVIKIO_FORMAT_ constant. The default is NetCDF-4 for a path that ends in .nc or .nc4, HDF5
   * for another file or for .h5, .hdf5, .hdf and .he5, and else Zarr. A NetCDF-4 file stays one.
   */
  int32_t format;
  /** A KVIKIO_TYPE_ constant. It has no default. */
  int32_t element_type;
  /** 0 for a scalar. */
  size_t rank;
  /** The number of elements in each dimension. */
  const uint64_t *shape;
  /**
   * The default has up to 4 MiB, and one step if the first dimension's name says that it is time.
   * An HDF5 dataset without it, compression or a flag for its chunks is contiguous.
   */
  const uint64_t *chunk_shape;
  /** For Zarr: a whole number of chunks, which share a file. The default is no shards. */
  const uint64_t *shard_shape;
  /** A KVIKIO_COMPRESSION_ constant. The default is none. */
  int32_t compression;
  /** That of the compression. */
  int32_t level;
  /** One element in host memory. The default is zero, for which NetCDF-4 takes any _FillValue. */
  const void *fill_value;
  /** An entry may be NULL. */
  const char *const *dimension_names;
  /** A JSON object. HDF5 takes text, numbers and booleans, and lists of one of those. */
  const char *attributes;
} kvikio_array_spec;

/** An HDF5 dataset that is a box of a larger array. */
typedef struct kvikio_tile {
  /** Its file. */
  const char *path;
  /** Its name there. */
  const char *name;
  /** The index of its first element in the larger array, with an entry for each dimension. */
  const uint64_t *start;
} kvikio_tile;

/**
 * Makes an array that holds its fill value, and any missing groups above it, and opens it as with
 * mode r+. The other arguments are as for kvikio_array_open. A name that is taken gives
 * KVIKIO_ERROR_EXISTS. Of several processes, one makes an array, and the others then open it.
 *
 * Errors: those of storage, DAMAGED.
 * Ownership: give `out` to kvikio_array_close.
 * Threads: any.
 */
kvikio_status kvikio_array_create(const char *path_or_url,
                                  const char *name,
                                  const struct kvikio_array_spec *spec,
                                  const struct kvikio_file_options *options,
                                  struct kvikio_array **out);

/**
 * Makes a virtual HDF5 dataset of tiles, which must exist, have the spec's type, and lie within its
 * shape. No element is copied: it names their files relative to its own. What no tile covers holds
 * the fill value, and where tiles overlap, the later one counts.
 *
 * Errors: those of storage, DAMAGED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_array_join(const char *path,
                                const char *name,
                                const struct kvikio_array_spec *spec,
                                const struct kvikio_tile *tiles,
                                size_t count,
                                const struct kvikio_file_options *options);

/** The member is an array, though perhaps of a type that is not supported. */
#define KVIKIO_MEMBER_ARRAY 1

/** The member is a group. */
#define KVIKIO_MEMBER_GROUP 2

/**
 * Lists a group. The arguments are as for kvikio_array_open.
 *
 * Errors: those of storage, DAMAGED.
 * Ownership: give `out` to kvikio_group_free.
 * Threads: any.
 */
kvikio_status kvikio_group_list(const char *path_or_url,
                                const char *name,
                                const struct kvikio_file_options *options,
                                struct kvikio_group **out);

/**
 * Frees the group, and the texts that it has given.
 *
 * Errors: none.
 * Ownership: takes `group`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_group_free(struct kvikio_group *group);

/**
 * How many members it has. Zarr on a web server can be listed only if its metadata is consolidated.
 *
 * Errors: those of storage, if it could not be listed.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_group_member_count(const struct kvikio_group *group, size_t *out);

/**
 * One member, in the order of their names. `kind` gets a KVIKIO_MEMBER_ constant. Either output may
 * be NULL. The text is the group's.
 *
 * Errors: those of storage, if it could not be listed.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_group_member(const struct kvikio_group *group,
                                  size_t index,
                                  const char **name,
                                  int32_t *kind);

/**
 * As kvikio_array_attributes. The text is the group's.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_group_attributes(const struct kvikio_group *group, const char **out);

/**
 * Makes a group, as kvikio_array_create makes an array, but gives no handle. `format` and
 * `attributes` are as in kvikio_array_spec, and may be 0 and NULL.
 *
 * Errors: those of storage, DAMAGED.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_group_create(const char *path_or_url,
                                  const char *name,
                                  int32_t format,
                                  const char *attributes,
                                  const struct kvikio_file_options *options);

/* ---- Settings and counters ------------------------------------------------------------------- */

/**
 * Makes a context with the settings of the environment. It starts threads, and pins memory, only
 * when a transfer needs them.
 *
 * Errors: only the common ones.
 * Ownership: give `out` to kvikio_context_free.
 * Threads: any.
 */
kvikio_status kvikio_context_create(struct kvikio_context **out);

/**
 * Gives up the handle. The context lasts until its last file is closed.
 *
 * Errors: none.
 * Ownership: takes `context`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_context_free(struct kvikio_context *context);

/**
 * The environment variable of the setting at `index`, or NULL past the last. The text is static.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
const char *kvikio_setting_name(size_t index);

/**
 * Changes a setting for later requests; safe at any time. `name` is its environment variable, in
 * any case, with or without "KVIKIO_". `value` is written as in the environment, and empty text
 * restores the default. docs/settings.md lists them.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_set_text(struct kvikio_context *context,
                                      const char *name,
                                      const char *value);

/**
 * As kvikio_context_set_text, with bytes, a count, 0 or 1, or a KVIKIO_COMPAT_ constant.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_set_number(struct kvikio_context *context,
                                        const char *name,
                                        uint64_t value);

/**
 * Writes a setting's value, with a final NUL, to `buffer`; fails if `capacity` is too small.
 * `length`, unless NULL, gets the length without the NUL in either case.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_get_text(const struct kvikio_context *context,
                                      const char *name,
                                      char *buffer,
                                      size_t capacity,
                                      size_t *length);

/**
 * Gets a setting as kvikio_context_set_number takes it. Paths, names and lists have no number.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_get_number(const struct kvikio_context *context,
                                        const char *name,
                                        uint64_t *out);

/**
 * The name of the counter at `index`, or NULL past the last. The text is static.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
const char *kvikio_counter_name(size_t index);

/**
 * Reads a counter, such as "read.bounce.bytes", "pinned.bytes" or "queue.depth".
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_get_counter(const struct kvikio_context *context,
                                         const char *name,
                                         uint64_t *out);

/**
 * Frees the bounce buffers that are not in use. The driver makes this wait for running kernels.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_trim(struct kvikio_context *context);

/**
 * Loads the kernels and pins the memory that the context needs for KVIKIO_IO_ON_STREAM on the
 * device of `stream`. Otherwise the first such request does, and so waits for all running kernels.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_context_prepare_stream(struct kvikio_context *context, void *stream);

/* ---- Devices --------------------------------------------------------------------------------- */

/**
 * As a device: that of the thread's CUDA context. For a thread that has none, it is the device
 * that the process selected last, or else the one on which it first made something, or else 0.
 */
#define KVIKIO_DEVICE_CURRENT -1

/** What a device is like. */
typedef struct kvikio_device_properties {
  /** Set this to sizeof(kvikio_device_properties) before the call. */
  size_t struct_size;
  /** Such as "NVIDIA H200". */
  char name[256];
  /** It tells devices apart, however each process numbers them. */
  uint8_t uuid[16];
  /** In bytes. */
  size_t total_memory;
  /** The compute capability, as 10 * major + minor. */
  int32_t capability;
  /** The number of multiprocessors. */
  int32_t multiprocessors;
  /** The number of threads in a warp. */
  int32_t warp_size;
  /** A kernel may allow fewer: see KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK. */
  int32_t max_threads_per_block;
  /** The most threads that run on one multiprocessor at a time. */
  int32_t max_threads_per_multiprocessor;
  /** Static and dynamic shared memory together. */
  int32_t max_shared_bytes_per_block;
} kvikio_device_properties;

/**
 * Gets the newest CUDA that the driver supports, as 1000 * major + 10 * minor. This does not start
 * CUDA. Where there is no driver, fails with KVIKIO_ERROR_UNAVAILABLE.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_driver_version(int32_t *out);

/**
 * Gets the number of visible GPUs, starting CUDA. Where there is none, stores 0 and fails with
 * KVIKIO_ERROR_UNAVAILABLE and the reason: no driver, too old a driver, or no visible device.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_count(int32_t *out);

/**
 * Gets the device that KVIKIO_DEVICE_CURRENT stands for on this thread. This starts no context.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_current_device(int32_t *out);

/**
 * Makes the device's primary context the thread's current one, as cudaSetDevice does. It also
 * becomes the current device of all threads that have no context.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_select(int32_t device);

/**
 * Gets this process's rank on its node, from the launcher's variables; 0 if there are none. This
 * needs neither MPI nor a GPU.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_local_rank(int32_t *out);

/**
 * Selects the device whose number is kvikio_local_rank modulo kvikio_device_count, and touches no
 * other. `device`, unless NULL, gets that number.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_select_by_rank(int32_t *device);

/**
 * Fills the properties. This starts no context.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_get_properties(int32_t device, struct kvikio_device_properties *out);

/**
 * Gets any other property, by the number of its CUdevice_attribute. This starts no context.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_get_attribute(int32_t device, int32_t attribute, int32_t *out);

/**
 * Gets the number of bytes that no process has allocated. This starts the device's context.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_available_bytes(int32_t device, size_t *out);

/**
 * Waits for all of this process's work on the device. That spoils any graph capture there.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_device_synchronize(int32_t device);

/**
 * Gets the CUcontext that the library uses for the device: its primary one, or for
 * KVIKIO_DEVICE_CURRENT whichever the thread has. Do not release it.
 *
 * Errors: CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_device_handle(int32_t device, void **out);

/* ---- Memory ---------------------------------------------------------------------------------- */

/** Host memory that CUDA does not know. */
#define KVIKIO_MEMORY_PAGEABLE 1

/** Host memory that CUDA has pinned. */
#define KVIKIO_MEMORY_PINNED 2

/** Device memory, from a stream-ordered pool too. */
#define KVIKIO_MEMORY_DEVICE 3

/** Managed memory. */
#define KVIKIO_MEMORY_MANAGED 4

/**
 * Order the call on the options' `stream`, and do not wait for it. This is the same bit as
 * KVIKIO_IO_ON_STREAM.
 */
#define KVIKIO_MEMORY_ON_STREAM 131072

/** The allocation that a pointer lies in. */
typedef struct kvikio_memory_info {
  /** Set this to sizeof(kvikio_memory_info) before the call. */
  size_t struct_size;
  /** A KVIKIO_MEMORY_ constant. */
  int32_t kind;
  /** -1 for pageable memory. */
  int32_t device;
  /** The CUcontext that the library uses for it; NULL for pageable memory. */
  void *cuda_context;
  /** NULL where it is not known, as for pageable memory. */
  void *base;
  /** 0 in that case. */
  size_t size;
} kvikio_memory_info;

/** Options for allocating, freeing, copying and filling. One value can serve all four. */
typedef struct kvikio_memory_options {
  /** sizeof(kvikio_memory_options). */
  size_t struct_size;
  /** KVIKIO_MEMORY_ON_STREAM, or 0. */
  uint64_t flags;
  /** The context whose counters and allocators are used. */
  struct kvikio_context *context;
  /** With KVIKIO_MEMORY_ON_STREAM: the stream. Without it, this must be NULL. */
  void *stream;
  /** The pool to allocate from. The other calls ignore it. */
  struct kvikio_pool *pool;
} kvikio_memory_options;

/**
 * Gets the kind of memory that `pointer` points to: KVIKIO_MEMORY_PAGEABLE, _PINNED, _DEVICE or _MANAGED.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_memory_kind(const void *pointer,
                                 int32_t *out);

/**
 * Fills in what is known about the memory that `pointer` points to, whoever allocated it.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_memory_get_info(const void *pointer, struct kvikio_memory_info *out);

/**
 * Allocates memory of a KVIKIO_MEMORY_ kind. A size of 0 gives a pointer too. Pageable memory needs
 * no GPU, and ignores `device`. With a stream or a pool, KVIKIO_DEVICE_CURRENT stands for theirs.
 *
 * On a stream, only later work there may use the memory, until the stream has been waited for.
 * Device memory then comes from the device's own pool, unless the options name another.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_memory_free.
 * Threads: any.
 */
kvikio_status kvikio_memory_alloc(int32_t kind,
                                  int32_t device,
                                  size_t size,
                                  const struct kvikio_memory_options *options,
                                  void **out);

/**
 * Frees memory from kvikio_memory_alloc, after earlier work on the default stream or the options'
 * stream. Any other pointer is refused. After a failure, the memory is still allocated.
 *
 * On a stream, the call does not wait if the memory is a pool's or an allocator's, or is device
 * memory that was allocated on a stream.
 *
 * Errors: CUDA.
 * Ownership: takes `pointer`.
 * Threads: any, after all other calls with it have returned.
 */
kvikio_status kvikio_memory_free(void *pointer, const struct kvikio_memory_options *options);

/**
 * Copies between any two kinds of memory, whoever allocated them. Ranges that overlap are refused.
 *
 * Without a stream, it comes after earlier work on the default stream, and waits. On a stream, it
 * waits only if a range is pageable, or if the driver does, as between two pinned ranges.
 *
 * Errors: CUDA.
 * Ownership: on a stream, the memory is in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_memory_copy(void *to,
                                 const void *from,
                                 size_t size,
                                 const struct kvikio_memory_options *options);

/**
 * Sets `count` elements, each to the `pattern_size` bytes at `pattern`: from 1 to 32 bytes of host
 * memory, which are read in the call. It is ordered, and waits, as kvikio_memory_copy does.
 *
 * Errors: CUDA.
 * Ownership: on a stream, the memory is in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_memory_fill(void *to,
                                 const void *pattern,
                                 size_t pattern_size,
                                 size_t count,
                                 const struct kvikio_memory_options *options);

/** Options for a new pool. */
typedef struct kvikio_pool_options {
  /** sizeof(kvikio_pool_options). */
  size_t struct_size;
  /** As for kvikio_pool_set_limit. */
  size_t limit;
} kvikio_pool_options;

/** How much memory a pool has. */
typedef struct kvikio_pool_usage {
  /** Set this to sizeof(kvikio_pool_usage) before the call. */
  size_t struct_size;
  /** The bytes that have been asked for, and not freed. */
  size_t used;
  /** The bytes that it holds, in use or not. The driver takes them in large steps. */
  size_t total;
  /** 0 if there is none. */
  size_t limit;
} kvikio_pool_usage;

/**
 * Makes a pool of KVIKIO_MEMORY_DEVICE or KVIKIO_MEMORY_PINNED, for one device.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_pool_free.
 * Threads: any.
 */
kvikio_status kvikio_pool_create(int32_t kind,
                                 int32_t device,
                                 const struct kvikio_pool_options *options,
                                 struct kvikio_pool **out);

/**
 * Fills the usage.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_pool_get_usage(const struct kvikio_pool *pool, struct kvikio_pool_usage *out);

/**
 * Sets the most bytes that may be in use; 0 for no limit. An allocation past it fails with
 * KVIKIO_ERROR_OUT_OF_MEMORY. Unused memory past it is given back when a stream is waited for.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_pool_set_limit(struct kvikio_pool *pool, size_t limit);

/**
 * Gives unused memory back, down to a total of `keep` bytes. Memory that was freed on a stream is
 * unused once that stream has been waited for.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_pool_trim(struct kvikio_pool *pool, size_t keep);

/**
 * Gets the pool's CUmemoryPool, which lasts as long as the pool. What is allocated through that
 * counts in `total`, but neither in `used` nor against the limit.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_pool_handle(const struct kvikio_pool *pool, void **out);

/**
 * Gives up the handle. The pool lasts until its last allocation is freed.
 *
 * Errors: none.
 * Ownership: takes `pool`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_pool_free(struct kvikio_pool *pool);

/**
 * The application's own allocator. Its functions may be called on any thread, with a context of
 * `device` current. They may use this library, but not to allocate through themselves. A stream
 * that is being captured needs memory that lasts as long as the graph.
 */
typedef struct kvikio_allocator {
  /** sizeof(kvikio_allocator). */
  size_t struct_size;
  /** Is passed to both functions. */
  void *user;
  /**
   * Returns memory that later work on the stream can use, aligned to at least 64 bytes, or NULL.
   * `size` is never 0.
   */
  void *(*alloc)(void *user, size_t size, int32_t device, void *stream);
  /** Takes memory back. Work that is queued on the stream may still be using it. */
  void (*release)(void *user, void *pointer, size_t size, int32_t device, void *stream);
} kvikio_allocator;

/**
 * Makes kvikio_memory_alloc use `allocator` for device, managed or pinned memory, unless a pool is
 * named. Reductions take their scratch memory from the one for device memory, except in a graph.
 * NULL restores the driver's.
 *
 * The struct is copied, and memory always goes back to the allocator that it came from.
 *
 * Errors: only the common ones.
 * Ownership: keeps its `user` until it is replaced, and all its memory is freed.
 * Threads: any.
 */
kvikio_status kvikio_context_set_allocator(struct kvikio_context *context,
                                           int32_t kind,
                                           const struct kvikio_allocator *allocator);

/* ---- Streams and events ---------------------------------------------------------------------- */

/**
 * The stream and the default stream do not wait for each other. Calls without a stream then do not
 * wait for it either.
 */
#define KVIKIO_STREAM_NON_BLOCKING 1048576

/** Options for a new stream. */
typedef struct kvikio_stream_options {
  /** sizeof(kvikio_stream_options). */
  size_t struct_size;
  /** KVIKIO_STREAM_ flags. */
  uint64_t flags;
  /** As in CUDA: a lower number runs sooner, and it is clamped to what the device has. */
  int64_t priority;
} kvikio_stream_options;

/**
 * Makes a stream. It is a CUstream and a cudaStream_t, and any other library can use it.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_stream_free.
 * Threads: any.
 */
kvikio_status kvikio_stream_create(int32_t device,
                                   const struct kvikio_stream_options *options,
                                   void **out);

/**
 * Gets the stream's device.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_stream_device(void *stream, int32_t *out);

/**
 * Returns KVIKIO_OK if all work on the stream has ended, and otherwise KVIKIO_NOT_READY.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_stream_query(void *stream);

/**
 * Waits for the work on the stream. It fails if a kernel on its device has faulted.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_stream_synchronize(void *stream);

/**
 * Has `callback(user)` called after the earlier work on the stream, even if that has failed. Later
 * work waits until it returns. In a graph it is called at each replay, but not after a failure.
 *
 * It runs on a thread of the driver's, and may call neither CUDA nor this library. For the default
 * stream of a process that uses no device, it runs in this call.
 *
 * Errors: CUDA.
 * Ownership: keeps `user` until the last call of `callback`.
 * Threads: any.
 */
kvikio_status kvikio_stream_notify(void *stream, kvikio_callback callback, void *user);

/**
 * Frees a stream from kvikio_stream_create, and refuses any other. Its work goes on.
 *
 * Errors: CUDA.
 * Ownership: takes `stream`.
 * Threads: any, after all other calls with it have returned.
 */
kvikio_status kvikio_stream_free(void *stream);

/** The event keeps no time, which makes it cheaper. */
#define KVIKIO_EVENT_NO_TIMING 2097152

/** A thread that waits for the event sleeps, and does not spin. */
#define KVIKIO_EVENT_BLOCKING_SYNC 4194304

/** Options for a new event. */
typedef struct kvikio_event_options {
  /** sizeof(kvikio_event_options). */
  size_t struct_size;
  /** KVIKIO_EVENT_ flags. */
  uint64_t flags;
} kvikio_event_options;

/**
 * Makes an event. It is a CUevent and a cudaEvent_t, and the other calls take any of those.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_event_free.
 * Threads: any.
 */
kvikio_status kvikio_event_create(int32_t device,
                                  const struct kvikio_event_options *options,
                                  void **out);

/**
 * Makes the event stand for the work that is now on the stream, which is of the event's device.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_event_record(void *event, void *stream);

/**
 * Makes later work on the stream wait for the work that the event now stands for, on any device.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_stream_wait_event(void *stream, void *event);

/**
 * Returns KVIKIO_OK if the event's work has ended, or if it has none, and otherwise
 * KVIKIO_NOT_READY.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_event_query(void *event);

/**
 * Waits for the event's work.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_event_synchronize(void *event);

/**
 * Gets the seconds from one recorded event to another, to about a microsecond. Returns
 * KVIKIO_NOT_READY until the work of both has ended.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_event_elapsed_seconds(void *start, void *end, double *out);

/**
 * Frees an event from kvikio_event_create, and refuses any other. Streams still wait for it.
 *
 * Errors: CUDA.
 * Ownership: takes `event`.
 * Threads: any, after all other calls with it have returned.
 */
kvikio_status kvikio_event_free(void *event);

/* ---- Kernels and graphs ---------------------------------------------------------------------- */

/** The kernel gets a copy of what `data` points to, which is host memory. */
#define KVIKIO_ARGUMENT_VALUE 101

/** The kernel gets `data` itself. */
#define KVIKIO_ARGUMENT_ARRAY 102

/** One argument of a launch. Describe a struct, or an array of them, by its bytes. */
typedef struct kvikio_argument {
  /** A KVIKIO_ARGUMENT_ constant. */
  int32_t kind;
  /** A KVIKIO_TYPE_ constant. */
  int32_t element_type;
  /** The first element. */
  const void *data;
  /** The number of elements. For a value, 0 means 1. */
  size_t count;
} kvikio_argument;

/** Options for one launch. */
typedef struct kvikio_launch_options {
  /** sizeof(kvikio_launch_options). */
  size_t struct_size;
  /** There are none yet. */
  uint64_t flags;
  /** The context whose settings, counters and allocators are used. */
  struct kvikio_context *context;
  /** The stream. It also decides the device. */
  void *stream;
} kvikio_launch_options;

/**
 * Does a kernel's work on host memory, on the thread that launches it. It gets one argument for
 * each parameter, with values in their declared types, and the number of elements. Any result but 0
 * fails the launch with KVIKIO_ERROR_CALLBACK.
 */
typedef int32_t (*kvikio_host_function)(void *user,
                                        const struct kvikio_argument *arguments,
                                        size_t length);

/** Options for a new kernel. */
typedef struct kvikio_kernel_options {
  /** sizeof(kvikio_kernel_options). */
  size_t struct_size;
  /** A C identifier, for messages and profilers. */
  const char *name;
  /** CUDA C++ that comes before the expressions, such as __device__ functions. */
  const char *preamble;
  /** A reduction's C++ type for `a` and `b`, of up to 64 bytes. The default is the first output's. */
  const char *accumulator;
  /** NVRTC's arguments, as in kvikio_compile_options. */
  const char *const *compiler_arguments;
  /** The number of those. */
  size_t compiler_argument_count;
  /** Runs in place of the GPU's code when every array is in pageable or pinned memory. */
  kvikio_host_function host_function;
  /** Is passed to the host function, until the kernel is freed. */
  void *user;
} kvikio_kernel_options;

/**
 * Makes a kernel that runs the statements in `operation` for each element, with its index in `i`
 * and their number in `n`. This needs no GPU, and keeps no pointer to any text.
 *
 * `inputs` and `outputs` list up to 128 parameters, as in "float32 x, T y, raw int32 table". A
 * capital letter stands for a type that the arguments choose. A raw parameter is a pointer.
 *
 * Errors: only the common ones.
 * Ownership: give `out` to kvikio_kernel_free.
 * Threads: any.
 */
kvikio_status kvikio_kernel_create_elementwise(const char *inputs,
                                               const char *outputs,
                                               const char *operation,
                                               const struct kvikio_kernel_options *options,
                                               struct kvikio_kernel **out);

/**
 * As kvikio_kernel_create_elementwise, for a kernel whose outputs each have one element.
 *
 * `map` is an expression for one element's term; NULL takes the first input. `reduce` combines `a`
 * and `b`, in any order, and `identity` is the term that changes nothing. The statements in `post`
 * set the outputs from the result `a`; NULL assigns it to the first.
 *
 * Errors: only the common ones.
 * Ownership: give `out` to kvikio_kernel_free.
 * Threads: any.
 */
kvikio_status kvikio_kernel_create_reduction(const char *inputs,
                                             const char *outputs,
                                             const char *map,
                                             const char *reduce,
                                             const char *post,
                                             const char *identity,
                                             const struct kvikio_kernel_options *options,
                                             struct kvikio_kernel **out);

/**
 * Compiles the kernel into the context's cache, for arguments of these kinds and types; their
 * `data` is not used. `architecture` is as in kvikio_compile_options. A launch does this if needed.
 *
 * Errors: COMPILE, CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_kernel_compile(const struct kvikio_kernel *kernel,
                                    const struct kvikio_context *context,
                                    const char *architecture,
                                    const struct kvikio_argument *arguments,
                                    size_t count);

/**
 * Queues the kernel, with its inputs and then its outputs as arguments. An input that is not raw
 * may be a value, which is converted to its declared type, and refused if it does not fit. Arrays
 * must have their declared types, and are checked as by kvikio_function_launch.
 *
 * A host function runs in this call, after a wait for the stream.
 *
 * Errors: COMPILE, CUDA, CALLBACK.
 * Ownership: the arrays are in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_kernel_launch(const struct kvikio_kernel *kernel,
                                   const struct kvikio_argument *arguments,
                                   size_t count,
                                   const struct kvikio_launch_options *options);

/**
 * Frees the kernel. Its code is unloaded as a module's is.
 *
 * Errors: none.
 * Ownership: takes `kernel`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_kernel_free(struct kvikio_kernel *kernel);

/** Neither look in the kernel cache nor add to it. */
#define KVIKIO_COMPILE_NO_CACHE 16777216

/** A header that is not in a file. It is found before any file of that name. */
typedef struct kvikio_compile_header {
  /** As the #include spells it. */
  const char *name;
  /** Its contents. */
  const char *text;
} kvikio_compile_header;

/** Options for one compile. Each list may have up to 65536 entries. */
typedef struct kvikio_compile_options {
  /** sizeof(kvikio_compile_options). */
  size_t struct_size;
  /** KVIKIO_COMPILE_ flags. */
  uint64_t flags;
  /** The context whose settings and counters are used. */
  struct kvikio_context *context;
  /**
   * Such as "sm_90" for a cubin, or "compute_80" for PTX. The default is the
   * current device's.
   */
  const char *architecture;
  /**
   * The source's name in messages; "kernel.cu" by default. No such file is read, but
   * #include "..." looks in its folder.
   */
  const char *file_name;
  /** NVRTC's arguments, one in each text, such as "-DN=4", "-Iinclude" or "--use_fast_math". */
  const char *const *arguments;
  /** The number of arguments. */
  size_t argument_count;
  /**
   * The C++ names of kernels and variables that are wanted, such as "scale<float>" or
   * "&space::total". Templates among them are instantiated.
   */
  const char *const *instances;
  /** The number of instances. */
  size_t instance_count;
  /** Headers in memory. */
  const struct kvikio_compile_header *headers;
  /** The number of headers. */
  size_t header_count;
} kvikio_compile_options;

/**
 * Gets the version of the NVRTC that the context compiles with, as 1000 * major + 10 * minor.
 * Where there is none, fails with KVIKIO_ERROR_UNAVAILABLE and the reason.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_nvrtc_version(const struct kvikio_context *context, int32_t *out);

/**
 * Compiles CUDA C++ with NVRTC, or takes the result from the kernel cache. For a named
 * architecture, this needs no GPU.
 *
 * If the source has errors, the status is KVIKIO_ERROR_COMPILE, and kvikio_last_error() ends with
 * the compiler's whole log. The module keeps no pointer to the source or the options.
 *
 * Errors: COMPILE, CUDA.
 * Ownership: give `out` to kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_compile(const char *source,
                                    const struct kvikio_compile_options *options,
                                    struct kvikio_module **out);

/**
 * Makes a module from PTX, a cubin or a fatbin of up to 2 GiB, and loads it on the device.
 * The module keeps no pointer to `image`.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_load(const void *image,
                                 size_t size,
                                 int32_t device,
                                 struct kvikio_module **out);

/**
 * As kvikio_module_load, from a file.
 *
 * Errors: those of storage, CUDA.
 * Ownership: give `out` to kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_load_file(const char *path, int32_t device, struct kvikio_module **out);

/**
 * Gets the module's cubin, PTX or fatbin, which lasts as long as the module. `size`, unless NULL, gets its
 * size. A NUL follows it, so that PTX is a C string.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_module_image(const struct kvikio_module *module,
                                  const void **out,
                                  size_t *size);

/**
 * Gets the compiler's warnings, or empty text. The text lasts as long as the module.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_module_log(const struct kvikio_module *module, const char **out);

/**
 * Gets the mangled name that one of the compile options' `instances` has in the image. The text
 * lasts as long as the module. Any other name fails with KVIKIO_ERROR_NOT_FOUND.
 *
 * Errors: NOT_FOUND.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_module_symbol(const struct kvikio_module *module,
                                   const char *instance,
                                   const char **out);

/**
 * Gets the address that a __device__, __constant__ or __managed__ variable has on a device, for
 * kvikio_memory_copy or a file transfer. It lasts as long as the module or any of its functions.
 * `name` is as for kvikio_function_create. `size`, unless NULL, gets the variable's size.
 *
 * Errors: NOT_FOUND, CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_module_global(const struct kvikio_module *module,
                                   const char *name,
                                   int32_t device,
                                   void **out,
                                   size_t *size);

/**
 * Gets the module's CUmodule on a device. It lasts as long as the module or any of its functions.
 *
 * Errors: CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_module_handle(const struct kvikio_module *module, int32_t device, void **out);

/**
 * Gives up the handle. Once its functions are freed too, the code is unloaded, which waits for the
 * running kernels. Code that has been captured into a graph stays loaded.
 *
 * Errors: none.
 * Ownership: takes `module`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_module_free(struct kvikio_module *module);

/** The most threads that a block of it can have. */
#define KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK 0

/** The bytes of shared memory that it declares. */
#define KVIKIO_FUNCTION_SHARED_BYTES 1

/** The bytes of constant memory that it uses. */
#define KVIKIO_FUNCTION_CONSTANT_BYTES 2

/** The bytes of local memory for each thread. */
#define KVIKIO_FUNCTION_LOCAL_BYTES 3

/** The registers for each thread. */
#define KVIKIO_FUNCTION_REGISTERS 4

/** The virtual architecture that it was compiled for, as 10 * major + minor. */
#define KVIKIO_FUNCTION_PTX_VERSION 5

/** The architecture of its machine code, in the same form. */
#define KVIKIO_FUNCTION_BINARY_VERSION 6

/** What CUDA C++ puts between <<< and >>>. In `grid` and `block`, 0 means 1 for y and z. */
typedef struct kvikio_geometry {
  /** The number of blocks along x, y and z. */
  uint32_t grid[3];
  /** The number of threads in a block along x, y and z. */
  uint32_t block[3];
  /** The bytes of dynamic shared memory for each block, up to all that the device has. */
  size_t shared_bytes;
} kvikio_geometry;

/**
 * Finds a function, loading the module on the device. `name` is one of the compile options'
 * `instances`, the name of an extern "C" function, or a mangled name. Any other fails with
 * KVIKIO_ERROR_NOT_FOUND.
 *
 * Errors: NOT_FOUND, CUDA.
 * Ownership: give `out` to kvikio_function_free.
 * Threads: any.
 */
kvikio_status kvikio_function_create(const struct kvikio_module *module,
                                     const char *name,
                                     int32_t device,
                                     struct kvikio_function **out);

/**
 * Gets an attribute that the function has on a device: a KVIKIO_FUNCTION_ constant, or the number
 * of any other CUfunction_attribute.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_function_get_attribute(const struct kvikio_function *function,
                                            int32_t device,
                                            int32_t attribute,
                                            int32_t *out);

/**
 * Gets the function's CUfunction on a device. It lasts as long as the function.
 *
 * Errors: CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_function_handle(const struct kvikio_function *function,
                                     int32_t device,
                                     void **out);

/**
 * Queues the function. Values are read in the call.
 *
 * These are refused, with the argument's position: a wrong number or size of arguments, if the
 * driver is for CUDA 12.4 or later; and an array that is pageable, misaligned, longer than its
 * allocation, or out of the device's reach. An empty array may be NULL. To pass a pointer without
 * any check, describe it as a value of KVIKIO_TYPE_UINT64.
 *
 * Errors: CUDA.
 * Ownership: the arrays are in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_function_launch(const struct kvikio_function *function,
                                     const struct kvikio_geometry *geometry,
                                     const struct kvikio_argument *arguments,
                                     size_t count,
                                     const struct kvikio_launch_options *options);

/**
 * Frees the function. See kvikio_module_free for when its code is unloaded.
 *
 * Errors: none.
 * Ownership: takes `function`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_function_free(struct kvikio_function *function);

/**
 * From now on, work for the stream is captured and does not run, whichever library queues it. Any
 * thread may end the capture. The legacy default stream cannot be captured.
 *
 * Errors: CUDA.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_stream_begin_capture(void *stream);

/**
 * Ends the capture, and gets its graph. A spoiled capture is ended too, with a failure.
 *
 * Errors: CUDA.
 * Ownership: give `out` to kvikio_graph_free.
 * Threads: any.
 */
kvikio_status kvikio_stream_end_capture(void *stream, struct kvikio_graph **out);

/**
 * Gets the graph's CUgraph, which lasts as long as the graph. A change to it counts only if it is
 * made before the graph is instantiated.
 *
 * Errors: CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_graph_handle(const struct kvikio_graph *graph, void **out);

/**
 * Prepares the graph for launching, which otherwise its first launch does. `executable`, unless
 * NULL, gets its CUgraphExec, which lasts as long as the graph.
 *
 * Errors: CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_graph_instantiate(struct kvikio_graph *graph, void **executable);

/**
 * Queues the graph's work. Launches of one graph run one after another.
 *
 * Errors: CUDA.
 * Ownership: the arrays are in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_graph_launch(struct kvikio_graph *graph,
                                  const struct kvikio_launch_options *options);

/**
 * Frees the graph. Its launches go on.
 *
 * Errors: none.
 * Ownership: takes `graph`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_graph_free(struct kvikio_graph *graph);

/* ---- Mappings and the page cache ------------------------------------------------------------- */

/** Read the range from the disk at once. */
#define KVIKIO_MAP_POPULATE 33554432

/**
 * Pin the range, and register it with the current device, as the setting MMAP_REGISTER would on the
 * first read to a device. The call fails if that cannot be done; the file stays mapped.
 */
#define KVIKIO_MAP_REGISTER 67108864

/** Options for mapping a file. */
typedef struct kvikio_map_options {
  /** sizeof(kvikio_map_options). */
  size_t struct_size;
  /** KVIKIO_MAP_ flags. */
  uint64_t flags;
} kvikio_map_options;

/**
 * Maps a range of a readable file, once, until the file is closed or published. A `size` of 0 means
 * the rest. `address`, unless NULL, gets where the range can be read.
 *
 * Once it is registered, a plain read within it to device memory is one copy from the page cache, with
 * no work for the CPU, until the file changes. Closing the file then waits for all running kernels.
 * The library's reads are safe if the file shrinks; the caller's own through `address` get SIGBUS.
 *
 * Errors: those of storage, CUDA.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_file_map(struct kvikio_file *file,
                              uint64_t offset,
                              size_t size,
                              const struct kvikio_map_options *options,
                              const void **address);

/** Write dirty pages to the disk first, since they cannot be dropped. */
#define KVIKIO_DROP_SYNC_FIRST 1

/** For the whole system: also drop cached folders and inodes. */
#define KVIKIO_DROP_INODES 2

/** A whole disk, or an NVMe drive's controller. */
typedef struct kvikio_block_device {
  /** Set this to sizeof(kvikio_block_device) before the call. */
  size_t struct_size;
  /** Such as "sda", "dm-0" or "nvme0". */
  char name[64];
  /** Its dev_t. */
  uint64_t id;
  /** One half of that. */
  uint32_t major_number;
  /** The other half. */
  uint32_t minor_number;
} kvikio_block_device;

/**
 * Counts the pages that a range of a readable file touches, and those of them that are in the page
 * cache. A `size` of 0 means the rest of the file, and either output may be NULL. Linux says that all
 * are cached if the process neither owns the file nor may write it.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_page_cache_query(int32_t fd,
                                      uint64_t offset,
                                      uint64_t size,
                                      uint64_t *cached,
                                      uint64_t *total);

/**
 * Drops the whole pages of a range from the page cache, except those that are dirty or mapped. A
 * `size` of 0 means the rest of the file. `flags` is KVIKIO_DROP_SYNC_FIRST or 0.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_page_cache_drop(int32_t fd, uint64_t offset, uint64_t size, uint64_t flags);

/**
 * Empties the page cache of the whole system, which only root can. `flags` are KVIKIO_DROP_ flags.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_page_cache_drop_all(uint64_t flags);

/**
 * Finds the disk that a path is on. RAID and LVM volumes count as disks. On tmpfs, NFS and the like,
 * fails with KVIKIO_ERROR_NOT_FOUND.
 *
 * Errors: those of storage.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_path_get_block_device(const char *path,
                                           struct kvikio_block_device *out);

/* ---- Monitors -------------------------------------------------------------------------------- */

/** JSON, and not a table for people. */
#define KVIKIO_REPORT_JSON 1

/** In a table, also the rows for what was not used. */
#define KVIKIO_REPORT_ALL_ROWS 2

/** Only the totals of remote files. */
#define KVIKIO_REPORT_REMOTE_ONLY 4

/** The totals of all requests. */
typedef struct kvikio_totals {
  /** Requests that have ended. */
  uint64_t requests;
  /** Those that were reads. */
  uint64_t reads;
  /** Those that were writes. */
  uint64_t writes;
  /** The bytes that they asked for. */
  uint64_t bytes_requested;
  /** The bytes that they moved. */
  uint64_t bytes;
  /** Those of reads. */
  uint64_t bytes_read;
  /** Those of writes. */
  uint64_t bytes_written;
  /** Requests that failed or were cancelled. */
  uint64_t failures;
  /** The sum of their durations. */
  uint64_t duration_ns;
  /** The time in which any request was in flight. */
  uint64_t busy_ns;
} kvikio_totals;

/** The totals of one backend's requests. */
typedef struct kvikio_backend_totals {
  /** Requests that have ended. */
  uint64_t requests;
  /** The bytes that they moved. */
  uint64_t bytes;
  /** The sum of their durations. */
  uint64_t duration_ns;
  /** Requests that failed or were cancelled. */
  uint64_t failures;
} kvikio_backend_totals;

/** What remote files cost besides their requests. */
typedef struct kvikio_remote_totals {
  /** Requests for a file's size. */
  uint64_t size_probes;
  /** The time that they took. */
  uint64_t size_probe_ns;
  /** New connections. */
  uint64_t connections;
  /** The time spent looking up names. */
  uint64_t dns_ns;
  /** The time spent making plain connections, with their lookups. */
  uint64_t tcp_ns;
  /** The same for TLS connections, with their handshakes. */
  uint64_t tls_ns;
  /** Requests that were repeated. */
  uint64_t retries;
  /** The time spent waiting to repeat them. */
  uint64_t backoff_ns;
} kvikio_remote_totals;

/** A monitor's totals over a span of time. */
typedef struct kvikio_summary {
  /** Set this to sizeof(kvikio_summary) before any call. */
  size_t struct_size;
  /** The start of the span, on CLOCK_MONOTONIC. */
  int64_t start_ns;
  /** Its end. */
  int64_t end_ns;
  /** When the monitor was made, on that clock. */
  int64_t anchor_ns;
  /** The same moment, since 1970. */
  int64_t anchor_unix_ns;
  /** Of all backends. */
  struct kvikio_totals all;
  /** By KVIKIO_BACKEND_ constant. The others are zero. */
  struct kvikio_backend_totals backends[8];
  /** Of all remote files. */
  struct kvikio_remote_totals remote;
} kvikio_summary;

/**
 * Fills `remote` with the totals since the process began, which need no monitor. The rest is zero.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_process_get_summary(struct kvikio_summary *out);

/**
 * Fills the totals between two readings of one monitor, with no reset between them. `out` may be
 * either of them.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_summary_since(const struct kvikio_summary *summary,
                                   const struct kvikio_summary *earlier,
                                   struct kvikio_summary *out);

/**
 * Writes a summary as text, as kvikio_context_get_text writes a setting. `flags` are KVIKIO_REPORT_
 * flags. 4096 bytes are always enough.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_summary_format(const struct kvikio_summary *summary,
                                    uint64_t flags,
                                    char *buffer,
                                    size_t capacity,
                                    size_t *length);

/** System calls, with bounce buffers for device memory. */
#define KVIKIO_BACKEND_POSIX 0

/** cuFile. */
#define KVIKIO_BACKEND_CUFILE 1

/** A file that kvikio_file_map has mapped. */
#define KVIKIO_BACKEND_MMAP 2

/** HTTP, and the object stores. */
#define KVIKIO_BACKEND_HTTP 3

/** WebHDFS. */
#define KVIKIO_BACKEND_WEBHDFS 4

/** One request. A batch is one, with the name of its first file and an offset of 0. */
typedef struct kvikio_observation {
  /** The size of this struct in the library's version. */
  size_t struct_size;
  /** Unique in the process. */
  uint64_t id;
  /** The file's path or URL. */
  const char *path;
  /** In the file. */
  uint64_t offset;
  /** The bytes that were asked for. */
  size_t size;
  /** The count that the request has ended with; 0 at the start. */
  size_t done;
  /** When it was called for, on CLOCK_MONOTONIC. */
  int64_t start_ns;
  /** When it ended; 0 at the start. */
  int64_t end_ns;
  /** KVIKIO_OK at the start. */
  kvikio_status status;
  /** A KVIKIO_BACKEND_ constant. */
  int32_t backend;
  /** 1 for a write, and 0 for a read. */
  int32_t is_write;
  /** 1 if any of its memory is device or managed memory. */
  int32_t is_on_device;
} kvikio_observation;

/**
 * Is shown a request, on any thread. The observation lasts for the call. It should be quick, must
 * not wait for a request or call CUDA, and cannot start or stop a monitor.
 */
typedef void (*kvikio_observer)(void *user, const struct kvikio_observation *observation);

/** Options for a new monitor. */
typedef struct kvikio_monitor_options {
  /** sizeof(kvikio_monitor_options). */
  size_t struct_size;
  /** Is called as a request starts. */
  kvikio_observer on_start;
  /**
   * Is called once for each that has started, before a wait for it returns. For a request on a
   * stream it comes later, with the future's callbacks.
   */
  kvikio_observer on_finish;
  /** Is passed to both. */
  void *user;
} kvikio_monitor_options;

/**
 * Starts a monitor. Any number can run at once. A forked child can only free its parent's.
 *
 * Errors: only the common ones.
 * Ownership: give `out` to kvikio_monitor_free.
 * Threads: any.
 */
kvikio_status kvikio_monitor_create(const struct kvikio_monitor_options *options,
                                    struct kvikio_monitor **out);

/**
 * Fills the totals since the start or the last reset. They hold every request whose wait has returned.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_monitor_get_summary(const struct kvikio_monitor *monitor,
                                         struct kvikio_summary *out);

/**
 * Sets the totals to zero, and starts their span again.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_monitor_reset(struct kvikio_monitor *monitor);

/**
 * Stops it for good, and waits for its functions that are running. The totals can still be read.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_monitor_stop(struct kvikio_monitor *monitor);

/**
 * Stops the monitor, and frees it. Inside a monitor's function, it does nothing.
 *
 * Errors: none.
 * Ownership: takes `monitor`.
 * Threads: any, after all other calls with it have returned.
 */
void kvikio_monitor_free(struct kvikio_monitor *monitor);

/* ---- cuFile ---------------------------------------------------------------------------------- */

/**
 * Gets libcufile's version, as 1000 * major + 10 * minor. Loads the library, in any compat mode.
 *
 * Errors: only the common ones.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_version(int32_t *out);

/**
 * Opens cuFile's driver, in any compat mode, unless it is open. It is never closed.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_open(void);

/**
 * Returns KVIKIO_OK if this machine has GPUDirect Storage, and otherwise fails with the reason. It
 * opens cuFile's driver only if all else is there.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_check_gds(void);

/**
 * Gets the file's CUfileHandle_t, which lasts until it is closed or published. Fails with
 * KVIKIO_ERROR_UNAVAILABLE unless its route is KVIKIO_ROUTE_CUFILE.
 *
 * Errors: only the common ones.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
kvikio_status kvikio_file_cufile_handle(const struct kvikio_file *file, void **out);

/**
 * The name of the cuFile driver property at `index`, or NULL past the last. The text is static.
 *
 * Errors: none.
 * Ownership: what it gives stays the library's.
 * Threads: any.
 */
const char *kvikio_cufile_property_name(size_t index);

/**
 * Gets a property of cuFile's driver; sizes are in bytes. Opens the driver, in any compat mode.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_get_property(const char *name, uint64_t *out);

/**
 * Sets poll_mode, poll_threshold, max_direct_io_size, max_device_cache_size or
 * max_pinned_memory_size. Call it first: cuFile 1.14 and later refuse once their driver is open.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_set_property(const char *name, uint64_t value);

/**
 * Registers device memory that will be used often, so that GDS can reach it without a copy.
 * `flags` go to cuFileBufRegister. Does nothing where the context's compat mode avoids cuFile.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_register_buffer(const struct kvikio_context *context,
                                            const void *buffer,
                                            size_t size,
                                            int32_t flags);

/**
 * Undoes kvikio_cufile_register_buffer; call it before freeing the memory. Does nothing for a
 * buffer that is not registered.
 *
 * Errors: CUFILE.
 * Ownership: none passes.
 * Threads: any.
 */
kvikio_status kvikio_cufile_deregister_buffer(const void *buffer);

#ifdef __cplusplus
}
#endif

#endif
