/*
 * kvikio: file I/O to and from GPU and host memory, and the CUDA that goes with it.
 * SPDX-License-Identifier: Apache-2.0
 *
 * Generated from src/ffi by `make header`.
 *
 * Names are kvikio_OBJECT_VERB, and the arguments are the object, then inputs, then outputs. A name
 * with a noun in place of the verb, such as kvikio_file_size, gets that one value. A `get_` function
 * takes a key, or fills a struct. A call that gives a kvikio_future does not block: `pread` and
 * `pwrite` mean what they do in KvikIO, not in POSIX.
 *
 * These rules hold for every function, unless its own comment says otherwise:
 * - Each pointer must be NULL, or valid for what the function does with it. NULL options mean the
 *   defaults; any other NULL that cannot be used is an error.
 * - Handles may be shared among threads, and freed in any order. Freeing NULL does nothing.
 * - Zero an options struct, then set its `struct_size`. A zero field means the default.
 * - The thread's current CUDA context is left as it was.
 * - A stream is a raw CUstream or cudaStream_t, whoever made it. NULL is the legacy default stream
 *   of the current device; see KVIKIO_DEVICE_CURRENT.
 *
 * On failure a function returns a KVIKIO_ERROR_ constant, kvikio_last_error() says why, and `out`
 * holds zero or NULL. Each comment lists the function's errors, without that prefix:
 * - Common errors, which any function may return: INVALID_ARGUMENT, OUT_OF_MEMORY, UNAVAILABLE and
 *   INTERNAL.
 * - Storage errors: NOT_FOUND, PERMISSION, EXISTS, NO_SPACE and IO, and for a URL CALLBACK.
 * - Write errors: the storage errors, CUDA and CUFILE.
 * Be ready for others too: a later version may add some.
 *
 * A transfer touches device, managed or pinned memory only after the work that was queued, before
 * the call, on the default stream and the blocking streams of that memory's context. It does not
 * wait for non-blocking streams. Work queued after the transfer has completed sees its result.
 * KVIKIO_IO_ON_STREAM orders the transfer on a stream of your choice instead.
 */

#ifndef KVIKIO_KVIKIO_H
#define KVIKIO_KVIKIO_H

#include <stddef.h>
#include <stdint.h>

/** The version of this header. kvikio_version() gives the library's. */
#define KVIKIO_RS_VERSION "1.1.0"
#define KVIKIO_RS_VERSION_MAJOR 1
#define KVIKIO_RS_VERSION_MINOR 1
#define KVIKIO_RS_VERSION_PATCH 0

/** 1000000 * major + 1000 * minor + patch. */
#define KVIKIO_RS_VERSION_NUMBER 1001000

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Handles --------------------------------------------------------------------------------- */

/** An open array, in any format. The dimensions are in C order: the last varies fastest. */
typedef struct kvikio_array kvikio_array;

/**
 * A set of settings, workers, bounce buffers and counters. Wherever a context is asked for, NULL
 * means the default context, which is created from the environment on first use.
 */
typedef struct kvikio_context kvikio_context;

/** An open file. */
typedef struct kvikio_file kvikio_file;

/** A __global__ function of a module. It can be launched on any device that the module's code suits. */
typedef struct kvikio_function kvikio_function;

/**
 * A request that has been started. Once the request has completed, with success or failure, the
 * library no longer touches its buffer.
 */
typedef struct kvikio_future kvikio_future;

/**
 * Work that was captured from a stream, and that one call launches again. The graph keeps the
 * values of the arguments. The caller must keep the memory that they point to.
 */
typedef struct kvikio_graph kvikio_graph;

/**
 * The members and attributes that a group had when listed. It holds no lock, and keeps only a
 * zip, safetensors or NetCDF classic file open.
 */
typedef struct kvikio_group kvikio_group;

/**
 * An elementwise or a reduction kernel. The kernel is compiled at its first use on each device,
 * with each combination of types, and with each choice of values and arrays.
 */
typedef struct kvikio_kernel kvikio_kernel;

/**
 * A unit of GPU code. A module is loaded on each device when it is first needed there, and each
 * device has its own copy of the module's variables. Loading waits for the kernels that are
 * running on that device.
 */
typedef struct kvikio_module kvikio_module;

/** A monitor, which sees and totals every request that the process starts while the monitor runs. */
typedef struct kvikio_monitor kvikio_monitor;

/**
 * A pool, which keeps freed device or pinned memory for reuse. To allocate from a pool, name it in
 * the options of kvikio_memory_alloc.
 */
typedef struct kvikio_pool kvikio_pool;

/** An open series: steps in time of named fields, of which each process has a block. */
typedef struct kvikio_series kvikio_series;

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

/** A poll, a query or a timed wait returned before the work had ended. The work continues. */
#define KVIKIO_NOT_READY 1

/** An argument or a setting is invalid. */
#define KVIKIO_ERROR_INVALID_ARGUMENT 2

/** There is no such file, array or group, or no such name in a module. */
#define KVIKIO_ERROR_NOT_FOUND 3

/** Access is denied. */
#define KVIKIO_ERROR_PERMISSION 4

/** The file, array or group that was to be created exists already. */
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

/** One of the application's functions has reported a failure. */
#define KVIKIO_ERROR_CALLBACK 15

/** The stored data breaks the rules of its format, or fails its checksum. */
#define KVIKIO_ERROR_DAMAGED 16

/**
 * Returns the message of this thread's last failure. The text is empty if no call has failed, and
 * is never NULL. It is valid until a call on this thread returns a status other than KVIKIO_OK.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: each thread has its own last error.
 */
const char *kvikio_last_error(void);

/**
 * Returns the errno, CUDA, cuFile, NVRTC or HTTP code of this thread's last failure, or 0.
 *
 * Errors: none.
 * Ownership: unchanged.
 * Threads: each thread has its own last error.
 */
int32_t kvikio_last_error_code(void);

/**
 * Returns the KVIKIO_SOURCE_ constant that says which kind of code kvikio_last_error_code() is.
 *
 * Errors: none.
 * Ownership: unchanged.
 * Threads: each thread has its own last error.
 */
int32_t kvikio_last_error_source(void);

/**
 * Returns the name of a status's constant, or "unknown". The text is static.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
const char *kvikio_status_name(kvikio_status status);

/**
 * Returns the version of the library in use, such as "1.0.0". The text is static.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
const char *kvikio_version(void);

/**
 * Returns the version of the library in use, to compare with KVIKIO_RS_VERSION_NUMBER.
 *
 * Errors: none.
 * Ownership: unchanged.
 * Threads: any.
 */
uint32_t kvikio_version_number(void);

/* ---- Files ----------------------------------------------------------------------------------- */

/**
 * Device memory goes through cuFile, and opening a local file fails if cuFile refuses the file.
 * URLs, and some requests on streams, still use bounce buffers.
 */
#define KVIKIO_COMPAT_OFF 1

/** Device memory goes through bounce buffers, and no transfer loads libcufile. */
#define KVIKIO_COMPAT_ON 2

/** Device memory goes through cuFile only where GPUDirect Storage is really available. */
#define KVIKIO_COMPAT_AUTO 3

/** With mode w: create the file if it is missing, but keep the contents of an existing file. */
#define KVIKIO_OPEN_NO_TRUNCATE 1

/** With mode w: write to a temporary draft, and leave the path unchanged until kvikio_file_publish. */
#define KVIKIO_OPEN_ATOMIC 2

/** For an array: read a virtual dataset's missing tiles as its fill value, instead of failing. */
#define KVIKIO_OPEN_SPARSE 4

/** Device memory is reached through pinned bounce buffers. */
#define KVIKIO_ROUTE_BOUNCE 1

/** Device memory is reached through cuFile. */
#define KVIKIO_ROUTE_CUFILE 2

/** Options for opening a file. */
typedef struct kvikio_file_options {
  /** Set this to sizeof(kvikio_file_options). */
  size_t struct_size;
  /** KVIKIO_OPEN_ flags. */
  uint64_t flags;
  /** The context that runs the file's requests. */
  struct kvikio_context *context;
  /** A KVIKIO_COMPAT_ constant. The default is the context's setting. */
  int32_t compat_mode;
  /** The permissions of a new file, before the umask. The default is 0666. */
  uint32_t permissions;
  /** Further options for a URL, or NULL. */
  const struct kvikio_remote_options *remote;
} kvikio_file_options;

/**
 * Opens a local file or a URL. `mode` is as for fopen: r, w or a, then any of +, x and b.
 *
 * In mode a, every write goes to the end of the file, in the order of the calls, whatever its
 * offset. Directories, pipes and sockets are refused.
 *
 * Text that starts with a scheme and :// is a URL: see the KVIKIO_ENDPOINT_ constants. In mode r,
 * the object's version is pinned, and reads fail once the object has changed. In mode w, an object
 * of S3, GCS or Azure must be written in order. The object appears at the close, unless a write to
 * it has failed. With KVIKIO_OPEN_ATOMIC, it appears at kvikio_file_publish.
 *
 * Errors: storage errors, CUFILE.
 * Ownership: close `out` with kvikio_file_close.
 * Threads: any.
 */
kvikio_status kvikio_file_open(const char *path_or_url,
                               const char *mode,
                               const struct kvikio_file_options *options,
                               struct kvikio_file **out);

/**
 * Opens the file that a descriptor refers to, with the same access. The caller still owns `fd`,
 * and may close it at once. The descriptor's file position is never used or moved. As with any
 * descriptor, closing the file releases this process's F_SETLK locks on the file.
 *
 * Errors: storage errors, CUFILE.
 * Ownership: close `out` with kvikio_file_close.
 * Threads: any.
 */
kvikio_status kvikio_file_open_fd(int32_t fd,
                                  const struct kvikio_file_options *options,
                                  struct kvikio_file **out);

/**
 * Waits for the file's requests and their callbacks, closes the file and frees the handle. The
 * handle is freed on failure too. Fails if a write has failed and no wait, poll or sync has
 * reported that failure. An atomic file that was not published is discarded, with
 * KVIKIO_ERROR_CANCELLED.
 *
 * Errors: write errors, CANCELLED.
 * Ownership: frees `file`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_file_close(struct kvikio_file *file);

/**
 * Gets the file's current size in bytes. Does not wait for writes in flight.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_size(const struct kvikio_file *file, uint64_t *out);

/**
 * Gets the file's descriptor. The library owns the descriptor, which is valid until the file is
 * closed or published. Stores -1 on failure.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_fd(const struct kvikio_file *file, int32_t *out);

/**
 * Gets a second descriptor of the file, opened with O_DIRECT. The rules of kvikio_file_fd apply.
 * Fails with KVIKIO_ERROR_UNAVAILABLE if the file system refuses direct I/O.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_direct_fd(const struct kvikio_file *file, int32_t *out);

/**
 * Gets the KVIKIO_ROUTE_ constant that says how the file reaches device memory. `reason`, unless
 * NULL, gets a text that says why, and is valid until the file is closed or published.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_file_route(const struct kvikio_file *file, int32_t *out, const char **reason);

/**
 * Waits for the file's earlier requests, then sets the file's size. New bytes read as zeros.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_truncate(struct kvikio_file *file, uint64_t size);

/**
 * Reserves disk space for the first `size` bytes, and extends a shorter file. No data changes.
 * Fails with KVIKIO_ERROR_UNAVAILABLE if the file system cannot reserve space.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_preallocate(struct kvikio_file *file, uint64_t size);

/**
 * Waits for the file's earlier requests, then makes the file's data durable with fsync. Also fails
 * if a write has failed and no call has reported that failure. An upload is durable once closed.
 *
 * Errors: write errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_sync(struct kvikio_file *file);

/**
 * Starts a sync like kvikio_file_sync, and gets its future, whose count is 0. If nothing waits for
 * the future, the next sync or the close reports its failure.
 *
 * Errors: common errors only. The future reports write errors.
 * Ownership: free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_start_sync(struct kvikio_file *file, struct kvikio_future **out);

/**
 * Puts a file that was opened with KVIKIO_OPEN_ATOMIC in place at its path. Waits for the file's
 * requests, syncs the draft, renames it to the path and syncs the folder. A process that is killed
 * at any moment leaves either the old file or the new one.
 *
 * If any write, truncate or sync of the draft failed, was refused or was cancelled, the call fails
 * and the old file stays. If only the folder's sync fails, the new file is in place, but may not
 * be durable. Whatever the result, the file takes no more requests, and kvikio_file_close must
 * still free the handle.
 *
 * Errors: write errors, CANCELLED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_publish(struct kvikio_file *file);

/**
 * Starts what kvikio_file_publish does, and gets its future, whose count is 0. The file takes no
 * more requests. If nothing waits for the future, the close reports its failure.
 *
 * Errors: common errors only. The future reports write errors and CANCELLED.
 * Ownership: free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_start_publish(struct kvikio_file *file, struct kvikio_future **out);

/**
 * Syncs the file at `temporary`, renames it to `path` and syncs the folder. Use this for a file
 * that several processes have written. Each process must first have synced and closed the file.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_path_publish(const char *temporary, const char *path);

/** A local path. Each KVIKIO_ENDPOINT_ constant is one bit. */
#define KVIKIO_ENDPOINT_LOCAL 1

/** Any http:// or https:// URL. */
#define KVIKIO_ENDPOINT_HTTP 2

/**
 * An s3:// URL, or a URL with an AWS host. If the options name this endpoint, any http:// or
 * https:// URL.
 */
#define KVIKIO_ENDPOINT_S3 4

/** As KVIKIO_ENDPOINT_S3, without credentials. */
#define KVIKIO_ENDPOINT_S3_PUBLIC 8

/** A URL that has S3's signature in its query. */
#define KVIKIO_ENDPOINT_S3_PRESIGNED 16

/** webhdfs://, swebhdfs://, or a URL whose path starts with /webhdfs/v1/. */
#define KVIKIO_ENDPOINT_WEBHDFS 32

/** A gs:// URL, for Google Cloud Storage. */
#define KVIKIO_ENDPOINT_GCS 64

/** An az:// URL, for Azure Blob Storage. */
#define KVIKIO_ENDPOINT_AZURE 128

/** Credentials for a server: a key, a token, or both. */
typedef struct kvikio_credentials {
  /** Set this to sizeof(kvikio_credentials). */
  size_t struct_size;
  /** S3's access key, Azure's account, or the user for HTTP. */
  const char *key_id;
  /** The secret, key or password that goes with `key_id`. */
  const char *secret;
  /** S3's session token, WebHDFS's delegation token, or else a bearer token. */
  const char *token;
  /**
   * Set by a kvikio_refresher: how long the credentials last. With 0, they are used until the
   * server refuses them.
   */
  uint64_t lifetime_seconds;
} kvikio_credentials;

/**
 * The application's function that supplies fresh credentials. It fills in `out`, which arrives
 * zeroed and with `struct_size` set, and returns 0. Any other result fails the request with
 * KVIKIO_ERROR_CALLBACK.
 *
 * The library reads the texts after the function has returned, so keep them valid until the next
 * call or the close. The function runs on a thread of the library, one call at a time for each
 * open file or batch, and must not call CUDA.
 */
typedef int32_t (*kvikio_refresher)(void *user, struct kvikio_credentials *out);

/** Options for a URL. All texts are copied. */
typedef struct kvikio_remote_options {
  /** Set this to sizeof(kvikio_remote_options). */
  size_t struct_size;
  /** A KVIKIO_ENDPOINT_ constant. The default is inferred from the URL. */
  uint32_t endpoint;
  /** The KVIKIO_ENDPOINT_ constants that may be used, combined with OR. The default is all. */
  uint32_t allowed_endpoints;
  /** The object's size, which saves the open one request. A wrong size fails the first read. */
  uint64_t size;
  /** S3's region, unless the URL's host has it. The default is from AWS_DEFAULT_REGION. */
  const char *region;
  /** For s3://, gs:// and az://: the URL of another server, as in AWS_ENDPOINT_URL. */
  const char *server;
  /** WebHDFS's user, or Azure's account. */
  const char *user_name;
  /** Fixed credentials. The default is those of the environment, if there are any. */
  const struct kvikio_credentials *credentials;
  /**
   * A function to use instead of `credentials`. It is called when credentials are first needed,
   * before they expire, and after the server has refused them. It is not called after the file
   * or array is closed, or the batch of paths has completed.
   */
  kvikio_refresher refresh;
  /** The first argument of `refresh`. */
  void *user;
} kvikio_remote_options;

/**
 * Gets the KVIKIO_ENDPOINT_ constant that an open of this path or URL would try first. Fails, as
 * the open would, if the URL is invalid or the options do not allow it. Sends no request.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_path_endpoint(const char *path_or_url,
                                   const struct kvikio_remote_options *options,
                                   uint32_t *out);

/**
 * Gets the file's KVIKIO_ENDPOINT_ constant.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_endpoint(const struct kvikio_file *file, uint32_t *out);

/* ---- Reading and writing --------------------------------------------------------------------- */

/** Do not wait for earlier work on the default stream. Use this if no such work uses the buffer. */
#define KVIKIO_IO_UNORDERED 65536

/**
 * Order the request on the options' `stream`, instead of after the default stream. The request
 * starts after earlier work on the stream, and later work waits for the request, whether it
 * succeeds or fails. A stream without this flag is refused, and so is this flag with
 * KVIKIO_IO_UNORDERED.
 *
 * After a read on a stream has failed, writes on that stream fail too, until a wait or a poll has
 * returned the read's failure.
 *
 * If the stream is being captured, the request goes into the graph, and runs at each replay. Keep
 * the buffer valid, and the files open, for as long as the graph may run. Calls on the future and
 * the files see only replays that have begun, so wait for the stream first. If a replay failed and
 * no wait has reported that, kvikio_future_wait returns the earliest such error. Otherwise it
 * returns the latest replay's result.
 */
#define KVIKIO_IO_ON_STREAM 131072

/**
 * For a write: copy the memory first, and write the copy in the background. The memory is free when
 * the call returns. With KVIKIO_IO_ON_STREAM, later work on the stream waits only for the copy.
 *
 * The call waits if the settings SNAPSHOT_BUDGET and SNAPSHOT_DEVICE_BUDGET have no room left. A
 * write that is larger than both, captured in a graph or indirect makes no copy: its stream, or else
 * its call, waits for the write itself.
 *
 * A handle's snapshots are written in order, and its other requests for the same bytes wait for them
 * in the call. A sync, a publish, a close and the exit wait for them too, and report their failures.
 */
#define KVIKIO_IO_SNAPSHOT 262144

/** Options for one request. */
typedef struct kvikio_io_options {
  /** Set this to sizeof(kvikio_io_options). */
  size_t struct_size;
  /** KVIKIO_IO_ flags. */
  uint64_t flags;
  /**
   * The most bytes in each task that the request is split into. The default is the setting
   * TASK_SIZE.
   */
  size_t task_size;
  /**
   * With KVIKIO_IO_ON_STREAM: a CUstream or a cudaStream_t. NULL is the legacy default stream,
   * however the caller was compiled. Pass cudaStreamPerThread for the per-thread one.
   */
  void *stream;
  /** Replaces the setting GDS_THRESHOLD for this request. For no threshold, give 1. */
  size_t gds_threshold;
} kvikio_io_options;

/**
 * Reads `size` bytes at `offset` into host or device memory, in parallel, and waits.
 *
 * `done`, unless NULL, gets the number of bytes read, counted from the start of the buffer, on
 * failure too. On success the count is less than `size` only at the end of the file.
 *
 * Errors: storage errors, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_read(struct kvikio_file *file,
                               void *buffer,
                               size_t size,
                               uint64_t offset,
                               size_t *done);

/**
 * Writes `size` bytes from host or device memory at `offset`, in parallel, and waits.
 *
 * `done`, unless NULL, gets `size` on success. On failure it gets the number of leading bytes that
 * were written; the rest of the range may then hold old bytes, new bytes or zeros.
 *
 * Errors: storage errors, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_file_write(struct kvikio_file *file,
                                const void *buffer,
                                size_t size,
                                uint64_t offset,
                                size_t *done);

/**
 * Starts a read like kvikio_file_read, and gets its future. The buffer belongs to the request
 * until the request completes.
 *
 * An invalid argument fails this call, and an I/O failure is kept in the future. A request smaller
 * than the setting GDS_THRESHOLD usually runs before this call returns.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pread(struct kvikio_file *file,
                                void *buffer,
                                size_t size,
                                uint64_t offset,
                                const struct kvikio_io_options *options,
                                struct kvikio_future **out);

/**
 * Starts a write like kvikio_file_write, and gets its future. The rules of kvikio_file_pread
 * apply.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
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
  /** The distance from one element to the next in the buffer. */
  int64_t memory_stride;
  /** The distance from one element to the next in the file. */
  int64_t file_stride;
} kvikio_dimension;

/**
 * Starts reading a strided block of a file. The rules of kvikio_file_pread apply.
 *
 * The element whose indices are all 0 is at `buffer`, and at `offset` in the file. The `rank`
 * dimensions may come in any order, and are copied. No other byte of the buffer is touched.
 *
 * Elements must not overlap in the destination: each stride there must step over everything that
 * the smaller strides span. In the source, whole elements may repeat.
 *
 * If the transfer stops early, its count covers the block's leading bytes in file order. If the
 * file strides interleave or repeat, the order is this: each dimension runs towards higher
 * offsets, shorter file strides vary faster, and a file stride of 0 varies slowest.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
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
 * Starts writing a strided block of a file. The rules of kvikio_file_pread_strided apply. No other
 * byte of the file is written, so other processes may write the gaps at the same time. The file
 * must not be open for appending.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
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

/** One item of a batch of open files. */
typedef struct kvikio_range {
  struct kvikio_file *file;
  /** Host or device memory. */
  void *buffer;
  uint64_t size;
  /** The offset in the file. */
  uint64_t offset;
} kvikio_range;

/** One item of a batch whose files the library opens. */
typedef struct kvikio_path_range {
  const char *path;
  /** Host or device memory. */
  void *buffer;
  uint64_t size;
  /** The offset in the file. */
  uint64_t offset;
} kvikio_path_range;

/**
 * Starts reading many ranges of open files as one request, and gets its future. The items run in
 * any order, in the context of the first item's file. `ranges` is copied, and each buffer belongs
 * to the request until its item has finished.
 *
 * If an item is invalid, or two buffers overlap, this call fails and nothing is read. Otherwise
 * each item has the result that kvikio_file_read would give: see kvikio_future_item. A wait on the
 * future gives the sum of the counts, and the error of the first item that failed.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_read_batch(const struct kvikio_range *ranges,
                                size_t count,
                                const struct kvikio_io_options *options,
                                struct kvikio_future **out);

/**
 * Starts writing many ranges of open files as one request, and gets its future. The rules of
 * kvikio_read_batch apply, except that buffers may overlap. Ranges of one file must not overlap,
 * and no file may be open for appending.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_write_batch(const struct kvikio_range *ranges,
                                 size_t count,
                                 const struct kvikio_io_options *options,
                                 struct kvikio_future **out);

/**
 * Starts a batch like kvikio_read_batch, for files that the library opens and closes. The workers
 * keep a few files open at a time. A file that cannot be opened fails only its own items. The
 * paths are copied.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_read_path_batch(const struct kvikio_path_range *ranges,
                                     size_t count,
                                     const struct kvikio_file_options *file_options,
                                     const struct kvikio_io_options *options,
                                     struct kvikio_future **out);

/**
 * Starts a batch like kvikio_write_batch, for files that the library opens and closes. The rules
 * of kvikio_read_path_batch apply. Each file is opened once, with `mode`, and its items finish
 * together when it has been closed. With KVIKIO_OPEN_ATOMIC, the file is then published if all its
 * items have succeeded, and otherwise left unchanged. Wait for the future, because nothing else
 * reports a failure.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_write_path_batch(const struct kvikio_path_range *ranges,
                                      size_t count,
                                      const char *mode,
                                      const struct kvikio_file_options *file_options,
                                      const struct kvikio_io_options *options,
                                      struct kvikio_future **out);

/**
 * Returns the status of one item of a batch. `done`, unless NULL, gets the item's count. Does not
 * wait: returns KVIKIO_NOT_READY until the item has finished.
 *
 * Errors: the request's errors, CANCELLED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_item(const struct kvikio_future *future, size_t index, size_t *done);

/**
 * Waits for items of a batch to finish, and gets the indices that no earlier call has returned.
 * Stores up to `capacity` indices, and their number in `out`. The number is 0 once every item has
 * been returned. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_collect_items(struct kvikio_future *future,
                                          int64_t timeout_ns,
                                          size_t *indices,
                                          size_t capacity,
                                          size_t *out);

/**
 * The addresses at which a request on a stream reads its range, and stores its result. All four
 * must point to host memory, and stay valid until the request completes. The types are those of
 * cuFileReadAsync's arguments.
 */
typedef struct kvikio_indirect_range {
  /** The number of bytes. */
  const size_t *size;
  /** The offset in the file. */
  const int64_t *offset;
  /** The offset from the start of the buffer. */
  const int64_t *buffer_offset;
  /** Gets the count, or a negated errno, before the stream continues. */
  int64_t *result;
} kvikio_indirect_range;

/**
 * Queues a read on a stream, whose size and offsets are read when the stream reaches it. Earlier
 * work on the stream may therefore set them, and each replay of a graph reads them again. The
 * options must have KVIKIO_IO_ON_STREAM, and the rules of kvikio_file_pread apply. The read never
 * uses cuFile.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pread_indirect(struct kvikio_file *file,
                                         void *buffer,
                                         const struct kvikio_indirect_range *range,
                                         const struct kvikio_io_options *options,
                                         struct kvikio_future **out);

/**
 * Queues a write on a stream, whose size and offsets are read when the stream reaches it. The
 * rules of kvikio_file_pread_indirect apply.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_file_pwrite_indirect(struct kvikio_file *file,
                                          const void *buffer,
                                          const struct kvikio_indirect_range *range,
                                          const struct kvikio_io_options *options,
                                          struct kvikio_future **out);

/* ---- Futures --------------------------------------------------------------------------------- */

/** A timeout that never expires. Any other negative timeout means the same. */
#define KVIKIO_FOREVER -1

/** The application's function to call when a request, or the work on a stream, has completed. */
typedef void (*kvikio_callback)(void *user);

/**
 * Waits for the request, and returns the status that the blocking call would have returned. The
 * calling thread helps with the request's work. `done`, unless NULL, gets the count. A future may
 * be waited for more than once, and from several threads.
 *
 * Errors: the request's errors, CANCELLED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_wait(struct kvikio_future *future, size_t *done);

/**
 * Waits like kvikio_future_wait, for at most `timeout_ns` nanoseconds. After the timeout, returns
 * KVIKIO_NOT_READY, with 0 in `done`.
 *
 * Errors: the request's errors, CANCELLED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_wait_for(struct kvikio_future *future,
                                     int64_t timeout_ns,
                                     size_t *done);

/**
 * Returns the request's status, or KVIKIO_NOT_READY, without waiting. This is
 * kvikio_future_wait_for with a timeout of 0.
 *
 * Errors: the request's errors, CANCELLED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_poll(struct kvikio_future *future, size_t *done);

/**
 * Waits until any of several requests has completed, and gets the lowest index of a completed one.
 * kvikio_future_wait then gives that request's result. NULL entries are skipped, but at least one
 * entry must not be NULL. Returns KVIKIO_NOT_READY after `timeout_ns` nanoseconds. `out` gets
 * `count` if no request is found.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_wait_any(struct kvikio_future *const *futures,
                                     size_t count,
                                     int64_t timeout_ns,
                                     size_t *out);

/**
 * Gets the number of bytes that the request has moved so far. Until the request completes, these
 * need not be its leading bytes.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_progress(const struct kvikio_future *future, size_t *out);

/**
 * Cancels the request's work that has not started, or is waiting for a server. Does not wait for
 * the rest. The request then ends with KVIKIO_ERROR_CANCELLED, or with its usual result if all its
 * work had started. A cancelled write may already have extended the file to its full size.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_future_cancel(struct kvikio_future *future);

/**
 * Registers `callback(user)`, which is called once after the request completes. The callback runs
 * even if the future has been detached by then.
 *
 * The callback runs on the thread that completes the request: a worker, or an application thread
 * that is inside this library, such as the caller. It may call any function of this library. A
 * wait may return before the callback has run; kvikio_future_free and kvikio_file_close do not.
 *
 * Errors: common errors only.
 * Ownership: keeps `user` until the last call of `callback`.
 * Threads: any.
 */
kvikio_status kvikio_future_notify(struct kvikio_future *future,
                                   kvikio_callback callback,
                                   void *user);

/**
 * Waits for the request and its callbacks, then frees the handle. If a write has failed and no
 * wait has reported that, kvikio_file_sync or kvikio_file_close returns the failure.
 *
 * Errors: none.
 * Ownership: frees `future`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_future_free(struct kvikio_future *future);

/**
 * Frees the handle without waiting. The request continues, and still needs its buffer.
 *
 * Errors: none.
 * Ownership: frees `future`.
 * Threads: any, after all other calls with the handle have returned.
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

/** The upper 16 bits of a float. */
#define KVIKIO_TYPE_BFLOAT16 11

/** float. */
#define KVIKIO_TYPE_FLOAT32 12

/** double. */
#define KVIKIO_TYPE_FLOAT64 13

/** Two floats: the real part, then the imaginary one. */
#define KVIKIO_TYPE_COMPLEX64 14

/** Two doubles: the real part, then the imaginary one. */
#define KVIKIO_TYPE_COMPLEX128 15

/** For arrays: an 8-bit float with 4 exponent bits, 3 fraction bits, and no infinity. */
#define KVIKIO_TYPE_FLOAT8_E4M3FN 16

/** For arrays: an 8-bit float with 4 exponent bits, 3 fraction bits, and neither an infinity nor -0. */
#define KVIKIO_TYPE_FLOAT8_E4M3FNUZ 17

/** For arrays: an 8-bit float with 5 exponent bits and 2 fraction bits. */
#define KVIKIO_TYPE_FLOAT8_E5M2 18

/** For arrays: an 8-bit float with 5 exponent bits, 2 fraction bits, and neither an infinity nor -0. */
#define KVIKIO_TYPE_FLOAT8_E5M2FNUZ 19

/** For arrays: an 8-bit float with only an exponent. */
#define KVIKIO_TYPE_FLOAT8_E8M0FNU 20

/** For arrays: an 8-bit float with 4 exponent bits and 3 fraction bits. */
#define KVIKIO_TYPE_FLOAT8_E4M3 21

/** For arrays: an 8-bit float with 3 exponent bits and 4 fraction bits. */
#define KVIKIO_TYPE_FLOAT8_E3M4 22

/** For arrays: an 8-bit float with the layout of E4M3FNUZ, and a bias of 11. */
#define KVIKIO_TYPE_FLOAT8_E4M3B11FNUZ 23

/**
 * For arrays: any other element of fixed size, such as text or a compound, which is moved as it is.
 * kvikio_array_type_description says what it holds.
 */
#define KVIKIO_TYPE_OPAQUE 64

/* ---- Zarr and HDF5 arrays -------------------------------------------------------------------- */

/** The most dimensions of an array. */
#define KVIKIO_MAX_ARRAY_RANK 32

/** Zarr v3. */
#define KVIKIO_FORMAT_ZARR 1

/** Zarr v2. Its arrays can be read and written, but not created. */
#define KVIKIO_FORMAT_ZARR_V2 2

/** HDF5. A NetCDF-4 file is an HDF5 file too. */
#define KVIKIO_FORMAT_HDF5 3

/** NetCDF-4: an HDF5 file with shared dimensions. */
#define KVIKIO_FORMAT_NETCDF4 4

/** NetCDF's classic formats CDF-1, CDF-2 and CDF-5, which can only be read. */
#define KVIKIO_FORMAT_NETCDF_CLASSIC 5

/** NumPy's .npy. The file's one array has the empty name. */
#define KVIKIO_FORMAT_NPY 6

/** safetensors. The file, or the index.json of several, is a group of its tensors. */
#define KVIKIO_FORMAT_SAFETENSORS 7

/**
 * No element can change while the array is open, so what has been read may be kept. That holds for
 * an HDF5 dataset in mode r that is remote, or that has chunks and a locked file.
 */
#define KVIKIO_ARRAY_IMMUTABLE 1

/** A description of an array. Each shape has `rank` entries. */
typedef struct kvikio_array_info {
  /** Set this to sizeof(kvikio_array_info). */
  size_t struct_size;
  /** A KVIKIO_FORMAT_ constant. */
  int32_t format;
  /** A KVIKIO_TYPE_ constant. */
  int32_t element_type;
  /** The size of one element, in bytes. */
  size_t element_size;
  /** The number of dimensions; 0 for a scalar. */
  size_t rank;
  /** The number of elements in each dimension. */
  uint64_t shape[KVIKIO_MAX_ARRAY_RANK];
  /** The shape of a chunk, the unit of compression. Without chunks: `shape`, with 1 for each 0. */
  uint64_t chunk_shape[KVIKIO_MAX_ARRAY_RANK];
  /** The shape of a shard, the unit of writing. Without shards this is `chunk_shape`. */
  uint64_t shard_shape[KVIKIO_MAX_ARRAY_RANK];
  /**
   * The value of an element that has not been written, in the first `element_size` bytes.
   * kvikio_array_fill_value gives all of a larger element.
   */
  uint8_t fill_value[16];
  /** 1 if the numbers are stored big-endian, and otherwise 0. */
  int32_t is_big_endian;
  /** Always 0. */
  int32_t reserved;
  /** KVIKIO_ARRAY_ flags. */
  uint64_t flags;
} kvikio_array_info;

/**
 * Opens an array in Zarr, HDF5, NetCDF, .npy or safetensors, by its path or URL. `mode` is r or r+.
 *
 * `name` is the array's path in its group, such as "run/air"; NULL means the root. The only flag
 * that the options may have is KVIKIO_OPEN_SPARSE. Damaged metadata gives KVIKIO_ERROR_DAMAGED,
 * and an unsupported format, type or codec gives KVIKIO_ERROR_UNAVAILABLE. In mode r, an HDF5 file stays
 * locked against writers until the close.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: close `out` with kvikio_array_close.
 * Threads: any.
 */
kvikio_status kvikio_array_open(const char *path_or_url,
                                const char *name,
                                const char *mode,
                                const struct kvikio_file_options *options,
                                struct kvikio_array **out);

/**
 * Waits for the array's requests, closes the array and frees the handle. The handle is freed on
 * failure too. Fails if a write has failed and no wait has reported that failure.
 *
 * Errors: write errors.
 * Ownership: frees `array`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_array_close(struct kvikio_array *array);

/**
 * Waits for earlier writes, and makes them durable. For Zarr, this syncs the whole file system.
 *
 * Errors: write errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_sync(struct kvikio_array *array);

/**
 * Starts a sync like kvikio_array_sync, and gets its future, whose count is 0.
 *
 * Errors: common errors only. The future reports write errors.
 * Ownership: free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_start_sync(struct kvikio_array *array, struct kvikio_future **out);

/**
 * Gets the array's format, type and shapes, as they were when it was opened, resized or refreshed.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_get_info(const struct kvikio_array *array,
                                    struct kvikio_array_info *out);

/**
 * Gets the name of one dimension. The text is empty if the dimension has no name, and lasts until
 * the array is closed.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_array_dimension_name(const struct kvikio_array *array,
                                          size_t dimension,
                                          const char **out);

/**
 * Gets the array's attributes, as a JSON object. The text lasts until the array is closed, or
 * until this call has found other attributes after an update, a resize or a refresh. "NaN",
 * "Infinity" and "-Infinity" stand for those numbers. HDF5 attributes that JSON cannot express are
 * left out.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_array_attributes(const struct kvikio_array *array, const char **out);

/**
 * Gets the type of the array's elements, as JSON in NumPy's terms. The text lasts until the array
 * is closed.
 *
 * It is a code such as "<f4", "<M8[ns]" for a time, or "|S8" for text; a name such as "bfloat16";
 * a list of a description and a shape; or for a compound an object with names, formats, offsets and
 * itemsize. It describes the elements as a read delivers them. A time's `element_type` is
 * KVIKIO_TYPE_INT64.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_array_type_description(const struct kvikio_array *array, const char **out);

/**
 * Gets the address of the array's fill value, which is one element. It lasts until the array is
 * closed.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_array_fill_value(const struct kvikio_array *array, const void **out);

/**
 * Gets the number of blocks of a given shape that cover the array. `block_shape` has an entry for
 * each dimension, and NULL means the shard shape.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_block_count(const struct kvikio_array *array,
                                       const uint64_t *block_shape,
                                       uint64_t *out);

/**
 * Gets the start and the counts of one of the blocks that kvikio_array_block_count counts. Blocks
 * are numbered in C order, and are clipped at the array's edges. Both outputs get an entry for
 * each dimension, and can be used in a kvikio_selection.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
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
 * For a read: replace a number that the buffer's type cannot hold by that type's least or largest
 * value, or by an infinity. NaN becomes 0 in an integer type. Without this flag, such a number
 * fails the read.
 */
#define KVIKIO_SELECT_SATURATE 1024

/**
 * The lists in `indices` advance together, and so name points. They must be equally long. In the
 * buffer, the points lie along the first dimension that has a list, and the others have one element.
 */
#define KVIKIO_SELECT_POINTS 2048

/**
 * Elements of an array, at regular steps or listed, and their layout in a buffer. Each list has `rank`
 * entries, and is copied.
 */
typedef struct kvikio_selection {
  /** Set this to sizeof(kvikio_selection). */
  size_t struct_size;
  /** KVIKIO_SELECT_ flags. */
  uint64_t flags;
  /** The array's rank, if any list is given. */
  size_t rank;
  /** The first index. The default is 0, or the last index where the step is negative. */
  const uint64_t *start;
  /** The number of elements. The default is all, up to the array's edge. */
  const uint64_t *count;
  /** The step from one index to the next, which may be negative. The default is 1. */
  const int64_t *step;
  /**
   * The distance in bytes from one element to the next in the buffer, which may be negative. The
   * default packs the elements in C order.
   */
  const int64_t *memory_stride;
  /**
   * The buffer's KVIKIO_TYPE_ constant. The default is the array's type, and a write must use
   * that type. A read converts, and cuts off fractions for an integer type. If the buffer's type
   * cannot hold a number, the read fails, and names the element.
   */
  int32_t element_type;
  /** Must be 0. */
  int32_t reserved;
  /**
   * For each dimension, NULL or a list of as many indices as `count` says, which then stands for
   * its start and step. A list may have any order, and repeats, of which a write stores the last.
   * Several lists select every combination of their indices.
   */
  const uint64_t *const *indices;
} kvikio_selection;

/** One selection among many. */
typedef struct kvikio_array_item {
  /** The array to read or write. */
  struct kvikio_array *array;
  /** The selection's first element, in host or device memory. */
  void *buffer;
  /** The most bytes that the elements may span. */
  size_t size;
  /** NULL means the whole array. */
  const struct kvikio_selection *selection;
} kvikio_array_item;

/**
 * Reads a selection into host or device memory, in parallel, and waits for the read. A NULL
 * selection means the whole array.
 *
 * The selection's first element is at `buffer`. The buffer and the strides must be aligned for the
 * element type. From the lowest byte to the highest, the elements may span at most `size` bytes;
 * no other byte is touched. Numbers arrive in this machine's byte order. After a failure, whose
 * message names the chunk, any of the elements may have been read.
 *
 * Errors: storage errors, DAMAGED, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_read(struct kvikio_array *array,
                                void *buffer,
                                size_t size,
                                const struct kvikio_selection *selection);

/**
 * Writes a selection from host or device memory, and waits until other readers can see it. The
 * arguments are as for kvikio_array_read. If the selection sets neither `element_type` nor any
 * list, `size` must equal the whole array's size in bytes.
 *
 * Each chunk or shard of a Zarr array is replaced in one step, so a failure leaves it old or new.
 *
 * Errors: storage errors, DAMAGED, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_write(struct kvikio_array *array,
                                 const void *buffer,
                                 size_t size,
                                 const struct kvikio_selection *selection);

/**
 * Starts a read like kvikio_array_read, and gets its future. The rules of kvikio_file_pread apply.
 * The future's count is the selection's size in the buffer, in bytes, or 0 after a failure.
 *
 * Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pread(struct kvikio_array *array,
                                 void *buffer,
                                 size_t size,
                                 const struct kvikio_selection *selection,
                                 const struct kvikio_io_options *options,
                                 struct kvikio_future **out);

/**
 * Starts a write like kvikio_array_write, and gets its future.
 *
 * Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pwrite(struct kvikio_array *array,
                                  const void *buffer,
                                  size_t size,
                                  const struct kvikio_selection *selection,
                                  const struct kvikio_io_options *options,
                                  struct kvikio_future **out);

/**
 * Starts reading many selections, of one array or several, as one request, and gets its future.
 *
 * Each item is as for kvikio_array_read, and the list is copied. A chunk is read and decoded once
 * for all items that have the same array and the same conversion. The first failure ends the
 * request. The future's count is the size of all selections in their buffers, or 0 after a failure.
 *
 * Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pread_many(const struct kvikio_array_item *items,
                                      size_t count,
                                      const struct kvikio_io_options *options,
                                      struct kvikio_future **out);

/**
 * Starts writing many selections as one request, like kvikio_array_pread_many. Each chunk is
 * rewritten once. An element that several items select gets the value from one of them.
 *
 * Errors: CUDA; for a virtual dataset, as kvikio_array_open. The future reports the others.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pwrite_many(const struct kvikio_array_item *items,
                                       size_t count,
                                       const struct kvikio_io_options *options,
                                       struct kvikio_future **out);

/** Replace an existing array of the same name. A group or a remote array is never replaced. */
#define KVIKIO_CREATE_REPLACE 4096

/** Shuffle the bytes of the numbers, which helps compression. In Zarr, this needs blosc. */
#define KVIKIO_CREATE_SHUFFLE 8192

/** Give each chunk a checksum: CRC32C in Zarr, and Fletcher-32 in HDF5. */
#define KVIKIO_CREATE_CHECKSUM 16384

/** gzip, for Zarr or HDF5. The levels are 1 to 9, and the default is 4. */
#define KVIKIO_COMPRESSION_GZIP 1

/** zstd, for Zarr. The levels are -99 to 22, and the default is 3. */
#define KVIKIO_COMPRESSION_ZSTD 2

/** Blosc with zstd inside, for Zarr. The levels are 1 to 9, and the default is 5. */
#define KVIKIO_COMPRESSION_BLOSC 3

/** A description of a new array. Each list has `rank` entries, and everything is copied. */
typedef struct kvikio_array_spec {
  /** Set this to sizeof(kvikio_array_spec). */
  size_t struct_size;
  /** KVIKIO_CREATE_ flags. */
  uint64_t flags;
  /**
   * A KVIKIO_FORMAT_ constant. The default is NetCDF-4 for a path that ends in .nc or .nc4, the
   * format of that name for .npy and .safetensors, HDF5 for any other existing file or for .h5, .hdf5, .hdf and .he5, and otherwise Zarr. An
   * existing NetCDF-4 file stays NetCDF-4.
   */
  int32_t format;
  /** A KVIKIO_TYPE_ constant. There is no default. */
  int32_t element_type;
  /** The number of dimensions; 0 for a scalar. */
  size_t rank;
  /** The number of elements in each dimension. */
  const uint64_t *shape;
  /**
   * The shape of a chunk. A default chunk has up to 4 MiB, and one step of the first dimension
   * if that dimension's name means time; very small steps are grouped. An HDF5 dataset is
   * contiguous if it has no chunk shape, no compression, no shuffle and no checksum.
   */
  const uint64_t *chunk_shape;
  /** For Zarr: the shape of a shard, which is a file of whole chunks. The default is no shards. */
  const uint64_t *shard_shape;
  /** A KVIKIO_COMPRESSION_ constant. The default is no compression. */
  int32_t compression;
  /** The compression level. The default depends on the compression. */
  int32_t level;
  /**
   * The value of unwritten elements: one element in host memory. The default is zero, or in
   * NetCDF-4 the attribute _FillValue if there is one.
   */
  const void *fill_value;
  /** The name of each dimension. An entry may be NULL. */
  const char *const *dimension_names;
  /**
   * The attributes, as a JSON object. HDF5 takes text, numbers and booleans, and lists whose
   * entries all have one of these types.
   */
  const char *attributes;
  /**
   * For a time, text or a compound: the type, as kvikio_array_type_description gives it.
   * `element_type` may then be 0. Only Zarr and .npy take such types, and only .npy a compound.
   */
  const char *type_description;
  /**
   * For HDF5 and NetCDF-4: a bit for each dimension that can grow, the lowest for the first. A
   * dimension of length 0 always can, and so can any in Zarr.
   */
  uint64_t unlimited_dimensions;
} kvikio_array_spec;

/** An HDF5 dataset that is a rectangular part of a larger array. */
typedef struct kvikio_tile {
  /** The path of the tile's file. */
  const char *path;
  /** The dataset's name in that file. */
  const char *name;
  /** The index of the tile's first element in the larger array, with an entry for each dimension. */
  const uint64_t *start;
} kvikio_tile;

/**
 * Creates an array, and any missing groups above it, and opens the array in mode r+. Every element
 * starts with the fill value. The other arguments are as for kvikio_array_open. A name that is
 * taken gives KVIKIO_ERROR_EXISTS. If several processes share an array, one creates it, and the
 * others then open it.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: close `out` with kvikio_array_close.
 * Threads: any.
 */
kvikio_status kvikio_array_create(const char *path_or_url,
                                  const char *name,
                                  const struct kvikio_array_spec *spec,
                                  const struct kvikio_file_options *options,
                                  struct kvikio_array **out);

/**
 * Creates a virtual HDF5 dataset that joins existing datasets, its tiles. Each tile must have the
 * spec's type, and lie within the spec's shape. No element is copied: the dataset refers to the
 * tiles' files by paths relative to its own file. Elements that no tile covers have the fill
 * value. Where tiles overlap, the later tile wins.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_join(const char *path,
                                const char *name,
                                const struct kvikio_array_spec *spec,
                                const struct kvikio_tile *tiles,
                                size_t count,
                                const struct kvikio_file_options *options);

/**
 * Changes the shape of an array in Zarr, HDF5 or NetCDF-4, after its earlier requests. `shape` has
 * `rank` entries. New elements have the fill value, even where a shrink has cut others off.
 *
 * HDF5 and NetCDF-4 grow only in their unlimited dimensions. The call fails if something else has
 * resized the array since this handle was opened or refreshed.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_resize(struct kvikio_array *array, const uint64_t *shape, size_t rank);

/**
 * Makes one dimension longer by `count`, and writes the new elements from host or device memory.
 * Other readers see the new length only once all of them are there.
 *
 * `layout` may be NULL, or give the buffer's `memory_stride`, and a `count` and an `element_type` to
 * check. Without strides or a type, `size` must equal the size of the new elements. The rules of
 * kvikio_array_resize apply.
 *
 * Errors: storage errors, DAMAGED, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_append(struct kvikio_array *array,
                                  size_t dimension,
                                  uint64_t count,
                                  const void *buffer,
                                  size_t size,
                                  const struct kvikio_selection *layout);

/**
 * Starts an append like kvikio_array_append, and gets its future. It is always a snapshot, as with
 * KVIKIO_IO_SNAPSHOT, and cannot be captured in a graph. This handle has the new length at once. If
 * the append fails, so do later ones, until kvikio_array_refresh.
 *
 * Errors: CUDA. The future reports the others.
 * Ownership: on a stream, the memory is in use until it is copied. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_array_pappend(struct kvikio_array *array,
                                   size_t dimension,
                                   uint64_t count,
                                   const void *buffer,
                                   size_t size,
                                   const struct kvikio_selection *layout,
                                   const struct kvikio_io_options *options,
                                   struct kvikio_future **out);

/**
 * Picks up the shape and the attributes that the array has now, such as the steps that another
 * process has appended.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_refresh(struct kvikio_array *array);

/**
 * Sets the attributes in a JSON object, removes those that are null in it, and keeps all others.
 * This also refreshes the array.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_array_update_attributes(struct kvikio_array *array, const char *attributes);

/**
 * Does what kvikio_array_update_attributes does, for a group. The other arguments are as for
 * kvikio_array_open.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_group_update_attributes(const char *path_or_url,
                                             const char *name,
                                             const char *attributes,
                                             const struct kvikio_file_options *options);

/** The member is an array, though perhaps of a type that is not supported. */
#define KVIKIO_MEMBER_ARRAY 1

/** The member is a group. */
#define KVIKIO_MEMBER_GROUP 2

/** An array in host or device memory, whose elements are packed in C order. */
typedef struct kvikio_tensor {
  /** The array's name in its file. */
  const char *name;
  /** The first element. */
  const void *buffer;
  /** The number of dimensions; 0 for a scalar. */
  size_t rank;
  /** The number of elements in each dimension. */
  const uint64_t *shape;
  /** A KVIKIO_TYPE_ constant. */
  int32_t element_type;
  /** Must be 0. */
  int32_t reserved;
} kvikio_tensor;

/**
 * Lists a group's members and attributes. The arguments are as for kvikio_array_open.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: free `out` with kvikio_group_free.
 * Threads: any.
 */
kvikio_status kvikio_group_list(const char *path_or_url,
                                const char *name,
                                const struct kvikio_file_options *options,
                                struct kvikio_group **out);

/**
 * Opens an array of the group in mode r, by its name there. The array may outlast the group.
 *
 * A file's header or a zip file's directory is read once for all arrays that are opened like this,
 * and they share one descriptor.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: close `out` with kvikio_array_close.
 * Threads: any.
 */
kvikio_status kvikio_group_open_array(const struct kvikio_group *group,
                                      const char *name,
                                      struct kvikio_array **out);

/**
 * Frees the group, and the texts that were obtained from it.
 *
 * Errors: none.
 * Ownership: frees `group`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_group_free(struct kvikio_group *group);

/**
 * Gets the number of the group's members. A Zarr group on a web server can be listed only if its
 * metadata is consolidated.
 *
 * Errors: storage errors, if the members could not be listed.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_group_member_count(const struct kvikio_group *group, size_t *out);

/**
 * Gets the name and the kind of one member. Members are sorted by name. `kind` gets a
 * KVIKIO_MEMBER_ constant. Either output may be NULL. The text lasts as long as the group.
 *
 * Errors: storage errors, if the members could not be listed.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_group_member(const struct kvikio_group *group,
                                  size_t index,
                                  const char **name,
                                  int32_t *kind);

/**
 * Gets the group's attributes, like kvikio_array_attributes. The text lasts as long as the group.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_group_attributes(const struct kvikio_group *group, const char **out);

/**
 * Creates a group, as kvikio_array_create creates an array, but gives no handle. `format` and
 * `attributes` are as in kvikio_array_spec, and may be 0 and NULL.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_group_create(const char *path_or_url,
                                  const char *name,
                                  int32_t format,
                                  const char *attributes,
                                  const struct kvikio_file_options *options);

/**
 * Writes tensors as a safetensors file, locally or remotely, and waits until it is durable. The
 * file appears whole, in place of any old file or link.
 * `attributes` is NULL, or a JSON object of strings.
 *
 * Errors: storage errors, write errors, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_group_save(const char *path_or_url,
                                const struct kvikio_tensor *tensors,
                                size_t count,
                                const char *attributes,
                                const struct kvikio_file_options *options);

/* ---- Series and checkpoints ------------------------------------------------------------------ */

/** Options for opening a series. */
typedef struct kvikio_series_options {
  /** Set this to sizeof(kvikio_series_options). */
  size_t struct_size;
  /** The context. The default is the default context. */
  struct kvikio_context *context;
  /** This process's number among those that write the series together, such as its MPI rank. */
  int32_t process_rank;
  /** The number of those processes. The default is 1. */
  int32_t process_count;
  /** For a checkpoint: how many of the last steps to keep. The default is all. */
  uint64_t keep_last;
  /**
   * How long to wait for another process before that is an error, in nanoseconds, or
   * KVIKIO_FOREVER. The default is 10 minutes.
   */
  int64_t timeout_ns;
  /** The attributes of a new series, as a JSON object. */
  const char *attributes;
  /** Those of its time coordinate, such as its "units". */
  const char *time_attributes;
} kvikio_series_options;

/**
 * A field at one step, and this process's block of it. Each list has `rank` entries, and everything
 * is copied. The last five settings count only for a new field, and only those of process 0.
 */
typedef struct kvikio_field_spec {
  /** Set this to sizeof(kvikio_field_spec). */
  size_t struct_size;
  /** A KVIKIO_TYPE_ constant. There is no default. */
  int32_t element_type;
  /** Must be 0. */
  int32_t reserved;
  /** The number of dimensions, without time, up to 8; 0 for a scalar. */
  size_t rank;
  /** The shape of the whole field. */
  const uint64_t *shape;
  /** The index of the block's first element in the field. The default is 0. */
  const uint64_t *start;
  /** The shape of the block, which may be empty. The default is all, up to the field's edge. */
  const uint64_t *count;
  /** How many elements the buffer has before the block. The default is 0. */
  const uint64_t *halo;
  /** The shape of the buffer. The default is the block with its halo on both sides. */
  const uint64_t *buffer_shape;
  /** The name of each dimension. An entry may be NULL. The last three are z, y and x by default. */
  const char *const *dimension_names;
  /** The attributes, as a JSON object. */
  const char *attributes;
  /** The shape of a chunk. By default it divides the largest block, and has up to 2 MiB. */
  const uint64_t *chunk_shape;
  /** A KVIKIO_COMPRESSION_ constant. The default is no compression. */
  int32_t compression;
  /** The compression level. The default depends on the compression. */
  int32_t level;
  /** KVIKIO_CREATE_SHUFFLE and KVIKIO_CREATE_CHECKSUM. */
  uint64_t flags;
} kvikio_field_spec;

/**
 * Opens a series, which is a Zarr group, or a NetCDF-4 file if the path ends in .nc. Mode a goes
 * on after the last whole step, or creates the series. Mode w starts it anew, and mode r only reads.
 *
 * In modes a and w, all processes must make this call, and it waits for all of them. They may be
 * more or fewer than those that wrote the series before. A folder that holds anything but a series
 * gives KVIKIO_ERROR_EXISTS.
 *
 * Errors: storage errors, DAMAGED.
 * Ownership: close `out` with kvikio_series_close.
 * Threads: any.
 */
kvikio_status kvikio_series_open(const char *path,
                                 const char *mode,
                                 const struct kvikio_series_options *options,
                                 struct kvikio_series **out);

/**
 * Declares a field, and this process's block of it. All processes declare the same fields, before
 * their first put. Elements that no process has are NaN, or else 0.
 *
 * Errors: EXISTS, NOT_FOUND, and any earlier failure of the series.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_add_field(struct kvikio_series *series,
                                      const char *name,
                                      const struct kvikio_field_spec *spec);

/**
 * Gets the number of steps, with those that have been ended and are not durable yet.
 *
 * Errors: any earlier failure of the series.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_step_count(const struct kvikio_series *series, uint64_t *out);

/**
 * Gets the time of a step. A negative step counts from the end, so -1 is the last.
 *
 * Errors: any earlier failure of the series.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_time(const struct kvikio_series *series, int64_t step, double *out);

/**
 * Reads this process's block of a field at a step, and leaves the halo as it is. The buffer and its
 * layout are as for kvikio_series_start_put, and the step as for kvikio_series_time. The call first
 * syncs the series.
 *
 * Errors: storage errors, DAMAGED, CUDA, CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_get(struct kvikio_series *series,
                                const char *name,
                                int64_t step,
                                void *buffer,
                                size_t size,
                                const struct kvikio_selection *layout);

/**
 * Drops the steps that are later than `time`, so that a restart from a checkpoint can write them
 * again. All processes make this call, before their first put.
 *
 * Errors: any earlier failure of the series.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_rewind(struct kvikio_series *series, double time);

/**
 * Saves this process's block of a field for the current step, from host or device memory. `size`
 * must be that of the block with its halo.
 *
 * This is a snapshot, as with KVIKIO_IO_SNAPSHOT: the buffer is free when the call returns or, with
 * KVIKIO_IO_ON_STREAM, for later work on the stream. A block that is larger than the budgets for
 * snapshots is written before the call returns. A put cannot be captured in a graph.
 *
 * Errors: CUDA, and any earlier failure of the series.
 * Ownership: on a stream, the memory is in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_series_put(struct kvikio_series *series,
                                const char *name,
                                const void *buffer,
                                size_t size,
                                const struct kvikio_io_options *options);

/**
 * Does what kvikio_series_put does for a buffer of any layout, and gets a future that completes once
 * the buffer is free. The series reports any later failure, and the future none.
 *
 * `layout` may be NULL, or give the buffer's `memory_stride`, an `element_type` to check, and as its
 * `count` the buffer's shape: that of the block with its halo, or without. With strides or a count,
 * `size` is only a limit.
 *
 * Errors: CUDA, and any earlier failure of the series.
 * Ownership: the request uses the memory until it completes. Free or detach `out`.
 * Threads: any.
 */
kvikio_status kvikio_series_start_put(struct kvikio_series *series,
                                      const char *name,
                                      const void *buffer,
                                      size_t size,
                                      const struct kvikio_selection *layout,
                                      const struct kvikio_io_options *options,
                                      struct kvikio_future **out);

/**
 * Ends the current step, which must have all fields, and a later time than the step before. The call
 * waits for nothing. The step appears once every process's part is durable.
 *
 * Errors: any earlier failure of the series, on any process.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_end_step(struct kvikio_series *series,
                                     double time);

/**
 * Waits until the steps that this process has ended are durable on all processes, and visible.
 *
 * Errors: storage errors, CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_series_sync(struct kvikio_series *series);

/**
 * Syncs the series, closes it and frees the handle, on failure too. All processes make this call. A
 * step that was not ended is discarded, and gives KVIKIO_ERROR_CANCELLED.
 *
 * Errors: storage errors, CUDA, CANCELLED.
 * Ownership: frees `series`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_series_close(struct kvikio_series *series);

/**
 * Closes the series and frees the handle, for a process that cannot go on. The others get an error,
 * and need not close first. The steps that were ended still appear, unless another process keeps
 * them waiting for 5 seconds.
 *
 * Errors: none.
 * Ownership: frees `series`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_series_abort(struct kvikio_series *series);

/* ---- Settings and counters ------------------------------------------------------------------- */

/**
 * Creates a context with the settings of the environment. The context starts threads, and pins
 * memory, only when a transfer needs them.
 *
 * Errors: common errors only.
 * Ownership: free `out` with kvikio_context_free.
 * Threads: any.
 */
kvikio_status kvikio_context_create(struct kvikio_context **out);

/**
 * Frees the context's handle. The context itself lasts until its last file is closed.
 *
 * Errors: none.
 * Ownership: frees `context`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_context_free(struct kvikio_context *context);

/**
 * Returns the environment variable of the setting at `index`, or NULL past the last. The text is
 * static.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
const char *kvikio_setting_name(size_t index);

/**
 * Changes a setting for later requests. This is safe at any time. `name` is the setting's
 * environment variable, in any case, with or without "KVIKIO_". `value` is written as in the
 * environment, and empty text restores the default. docs/settings.md lists the settings.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_set_text(struct kvikio_context *context,
                                      const char *name,
                                      const char *value);

/**
 * Changes a setting to a number: bytes, a count, 0 or 1, or a KVIKIO_COMPAT_ constant. The rules
 * of kvikio_context_set_text apply.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_set_number(struct kvikio_context *context,
                                        const char *name,
                                        uint64_t value);

/**
 * Writes a setting's value to `buffer`, as text with a final NUL. Fails if `capacity` is too
 * small. `length`, unless NULL, gets the length without the NUL, after that failure too.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_get_text(const struct kvikio_context *context,
                                      const char *name,
                                      char *buffer,
                                      size_t capacity,
                                      size_t *length);

/**
 * Gets a setting as kvikio_context_set_number takes it. Fails for a path, a name or a list.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_get_number(const struct kvikio_context *context,
                                        const char *name,
                                        uint64_t *out);

/**
 * Returns the name of the counter at `index`, or NULL past the last. The text is static.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
const char *kvikio_counter_name(size_t index);

/**
 * Reads a counter, such as "read.bounce.bytes", "pinned.bytes" or "queue.depth".
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_get_counter(const struct kvikio_context *context,
                                         const char *name,
                                         uint64_t *out);

/**
 * Frees the bounce buffers, and the memory for decoding and for snapshots, that are unused. The driver makes this call wait for running kernels.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_trim(struct kvikio_context *context);

/**
 * Allocates the memory for KVIKIO_IO_SNAPSHOT ahead of time, so that no snapshot waits for that:
 * `size` bytes of SNAPSHOT_BUDGET, and all of SNAPSHOT_DEVICE_BUDGET. The device is the current one,
 * and without one the call only allocates host memory.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_reserve_snapshots(struct kvikio_context *context,
                                               size_t size);

/**
 * Loads the kernels, and pins the memory, that KVIKIO_IO_ON_STREAM needs on the stream's device.
 * This waits for all running kernels. Without it, so may the first request that needs the stream
 * kernel, such as one for an array.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_context_prepare_stream(struct kvikio_context *context, void *stream);

/* ---- Devices --------------------------------------------------------------------------------- */

/**
 * As a device number: the device of the thread's CUDA context. For a thread without a context,
 * this is the device that the process selected last, or else the first device on which the library
 * created something, or else device 0.
 */
#define KVIKIO_DEVICE_CURRENT -1

/** The main properties of a GPU. */
typedef struct kvikio_device_properties {
  /** Set this to sizeof(kvikio_device_properties) before the call. */
  size_t struct_size;
  /** The model's name, such as "NVIDIA H200". */
  char name[256];
  /** The device's UUID, which is the same however each process numbers the devices. */
  uint8_t uuid[16];
  /** The size of the device's memory, in bytes. */
  size_t total_memory;
  /** The compute capability, as 10 * major + minor. */
  int32_t capability;
  /** The number of multiprocessors. */
  int32_t multiprocessors;
  /** The number of threads in a warp. */
  int32_t warp_size;
  /**
   * The most threads in a block. A kernel may allow fewer: see
   * KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK.
   */
  int32_t max_threads_per_block;
  /** The most threads that run on one multiprocessor at a time. */
  int32_t max_threads_per_multiprocessor;
  /** The most shared memory for a block, static and dynamic together. */
  int32_t max_shared_bytes_per_block;
} kvikio_device_properties;

/**
 * Gets the newest CUDA version that the driver supports, as 1000 * major + 10 * minor. Does not
 * start CUDA. Fails with KVIKIO_ERROR_UNAVAILABLE if there is no driver.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_driver_version(int32_t *out);

/**
 * Starts CUDA, and gets the number of visible GPUs. If there is no GPU, stores 0 and fails with
 * KVIKIO_ERROR_UNAVAILABLE and the reason: no driver, too old a driver, or no visible device.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_count(int32_t *out);

/**
 * Gets the device that KVIKIO_DEVICE_CURRENT means on this thread. Starts no CUDA context.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_current_device(int32_t *out);

/**
 * Makes the device's primary context the thread's current one, as cudaSetDevice does. The device
 * also becomes the current device of all threads that have no CUDA context.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_select(int32_t device);

/**
 * Gets this process's rank on its node, from the launcher's environment variables. The rank is 0
 * if no such variable is set. Needs neither MPI nor a GPU.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_local_rank(int32_t *out);

/**
 * Selects the device whose number is kvikio_local_rank modulo kvikio_device_count. No other device
 * is touched. `device`, unless NULL, gets the number.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_select_by_rank(int32_t *device);

/**
 * Gets the device's name, memory size and limits. Starts no CUDA context.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_get_properties(int32_t device, struct kvikio_device_properties *out);

/**
 * Gets any property of the device, by its CUdevice_attribute number. Starts no CUDA context.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_get_attribute(int32_t device, int32_t attribute, int32_t *out);

/**
 * Gets the device's free memory: the bytes that no process has allocated. Starts the device's CUDA
 * context.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_available_bytes(int32_t device, size_t *out);

/**
 * Waits for all of this process's work on the device. This invalidates any graph capture there.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_device_synchronize(int32_t device);

/**
 * Gets the CUcontext that the library uses for the device. This is the primary context, or for
 * KVIKIO_DEVICE_CURRENT the thread's current context if it has one. Do not release the context.
 *
 * Errors: CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_device_handle(int32_t device, void **out);

/* ---- Memory ---------------------------------------------------------------------------------- */

/** Ordinary host memory, which CUDA does not know. */
#define KVIKIO_MEMORY_PAGEABLE 1

/** Host memory that CUDA has pinned. */
#define KVIKIO_MEMORY_PINNED 2

/** Device memory, including that of a stream-ordered pool. */
#define KVIKIO_MEMORY_DEVICE 3

/** Managed memory. */
#define KVIKIO_MEMORY_MANAGED 4

/**
 * Order the call on the options' `stream`, and do not wait for the work. This is the same bit as
 * KVIKIO_IO_ON_STREAM.
 */
#define KVIKIO_MEMORY_ON_STREAM 131072

/** A description of the allocation that a pointer lies in. */
typedef struct kvikio_memory_info {
  /** Set this to sizeof(kvikio_memory_info) before the call. */
  size_t struct_size;
  /** A KVIKIO_MEMORY_ constant. */
  int32_t kind;
  /** The device's number; -1 for pageable memory. */
  int32_t device;
  /** The CUcontext that the library uses for the memory; NULL for pageable memory. */
  void *cuda_context;
  /** The start of the allocation; NULL if it is not known, as for pageable memory. */
  void *base;
  /** The size of the allocation, in bytes; 0 if `base` is NULL. */
  size_t size;
} kvikio_memory_info;

/** Options for allocating, freeing, copying and filling. One value can serve all four. */
typedef struct kvikio_memory_options {
  /** Set this to sizeof(kvikio_memory_options). */
  size_t struct_size;
  /** KVIKIO_MEMORY_ON_STREAM, or 0. */
  uint64_t flags;
  /** The context whose counters and allocators are used. */
  struct kvikio_context *context;
  /** With KVIKIO_MEMORY_ON_STREAM: the stream. Without that flag, this must be NULL. */
  void *stream;
  /** The pool to allocate from. The other calls ignore it. */
  struct kvikio_pool *pool;
} kvikio_memory_options;

/**
 * Gets the kind of memory that `pointer` points to: KVIKIO_MEMORY_PAGEABLE, _PINNED, _DEVICE or _MANAGED.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_memory_kind(const void *pointer,
                                 int32_t *out);

/**
 * Gets the kind, the device and the allocation of any pointer, whoever allocated the memory.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_memory_get_info(const void *pointer, struct kvikio_memory_info *out);

/**
 * Allocates memory of a KVIKIO_MEMORY_ kind. A size of 0 gives a pointer too. Pageable memory
 * needs no GPU, and ignores `device`. With a stream or a pool, KVIKIO_DEVICE_CURRENT means the
 * device of that stream or pool.
 *
 * On a stream, only later work on that stream may use the memory, until the stream has been waited
 * for. Device memory then comes from the device's own pool, unless the options name another.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_memory_free.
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
 * Ownership: frees `pointer`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_memory_free(void *pointer, const struct kvikio_memory_options *options);

/**
 * Copies between any two kinds of memory, whoever allocated them. Ranges that overlap are refused.
 *
 * Without a stream, the copy runs after earlier work on the default stream, and the call waits for
 * it. On a stream, the call waits only if a range is pageable, or if the driver waits, as it may
 * between two pinned ranges.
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
 * Fills any kind of memory with `count` copies of a pattern. The pattern is 1 to 32 bytes of host
 * memory, and is read during the call. The fill is ordered, and waits, as kvikio_memory_copy does.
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
  /** Set this to sizeof(kvikio_pool_options). */
  size_t struct_size;
  /** The most bytes that may be in use, as for kvikio_pool_set_limit. */
  size_t limit;
} kvikio_pool_options;

/** A pool's memory use. */
typedef struct kvikio_pool_usage {
  /** Set this to sizeof(kvikio_pool_usage) before the call. */
  size_t struct_size;
  /** The bytes that have been requested, and not yet freed. */
  size_t used;
  /** The bytes that the pool holds, in use or not. The driver reserves memory in large steps. */
  size_t total;
  /** The limit on `used`; 0 for no limit. */
  size_t limit;
} kvikio_pool_usage;

/**
 * Creates a pool of KVIKIO_MEMORY_DEVICE or KVIKIO_MEMORY_PINNED memory, for one device.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_pool_free.
 * Threads: any.
 */
kvikio_status kvikio_pool_create(int32_t kind,
                                 int32_t device,
                                 const struct kvikio_pool_options *options,
                                 struct kvikio_pool **out);

/**
 * Gets the pool's used bytes, total bytes and limit.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_pool_get_usage(const struct kvikio_pool *pool, struct kvikio_pool_usage *out);

/**
 * Sets the most bytes that may be in use, or 0 for no limit. An allocation past the limit fails
 * with KVIKIO_ERROR_OUT_OF_MEMORY. A wait for a stream releases unused memory past the limit.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_pool_set_limit(struct kvikio_pool *pool, size_t limit);

/**
 * Releases the pool's unused memory, down to a total of `keep` bytes. Memory that was freed on a
 * stream counts as unused once that stream has been waited for.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_pool_trim(struct kvikio_pool *pool, size_t keep);

/**
 * Gets the pool's CUmemoryPool, which lasts as long as the pool. Memory that is allocated through
 * this handle counts in `total`, but neither in `used` nor against the limit.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_pool_handle(const struct kvikio_pool *pool, void **out);

/**
 * Frees the pool's handle. The pool itself lasts until its last allocation is freed.
 *
 * Errors: none.
 * Ownership: frees `pool`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_pool_free(struct kvikio_pool *pool);

/**
 * The application's own allocator. The two functions may be called on any thread, with a CUDA
 * context of `device` current. They may call this library, but must not allocate through the same
 * allocator. If the stream is being captured, the memory must last as long as the graph.
 */
typedef struct kvikio_allocator {
  /** Set this to sizeof(kvikio_allocator). */
  size_t struct_size;
  /** The first argument of both functions. */
  void *user;
  /**
   * Returns memory that later work on the stream can use, aligned to at least 64 bytes, or NULL.
   * `size` is never 0.
   */
  void *(*alloc)(void *user, size_t size, int32_t device, void *stream);
  /** Frees memory from `alloc`. Work that is queued on the stream may still be using the memory. */
  void (*release)(void *user, void *pointer, size_t size, int32_t device, void *stream);
} kvikio_allocator;

/**
 * Makes kvikio_memory_alloc use `allocator` for device, managed or pinned memory. A pool in the
 * options takes precedence. Reductions take their scratch memory from the allocator for device
 * memory, except in a graph. NULL restores the driver's allocator.
 *
 * The struct is copied, and memory always goes back to the allocator that it came from.
 *
 * Errors: common errors only.
 * Ownership: keeps `user` until the allocator is replaced and all its memory is freed.
 * Threads: any.
 */
kvikio_status kvikio_context_set_allocator(struct kvikio_context *context,
                                           int32_t kind,
                                           const struct kvikio_allocator *allocator);

/* ---- Streams and events ---------------------------------------------------------------------- */

/**
 * The stream and the default stream do not wait for each other. Calls without a stream then do not
 * wait for this stream either.
 */
#define KVIKIO_STREAM_NON_BLOCKING 1048576

/** Options for a new stream. */
typedef struct kvikio_stream_options {
  /** Set this to sizeof(kvikio_stream_options). */
  size_t struct_size;
  /** KVIKIO_STREAM_ flags. */
  uint64_t flags;
  /** As in CUDA: a lower number runs sooner. The number is clamped to the device's range. */
  int64_t priority;
} kvikio_stream_options;

/**
 * Creates a stream. The result is a CUstream and a cudaStream_t, which any other library can use.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_stream_free.
 * Threads: any.
 */
kvikio_status kvikio_stream_create(int32_t device,
                                   const struct kvikio_stream_options *options,
                                   void **out);

/**
 * Gets the stream's device.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_stream_device(void *stream, int32_t *out);

/**
 * Returns KVIKIO_OK if all work on the stream has ended, and otherwise KVIKIO_NOT_READY.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_stream_query(void *stream);

/**
 * Waits for the work on the stream. Fails if a kernel on the stream's device has faulted.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_stream_synchronize(void *stream);

/**
 * Queues `callback(user)`, which runs after the earlier work on the stream, even if that work
 * failed. Later work waits until the callback returns. In a graph, the callback runs at each
 * replay, but not after a failure.
 *
 * The callback runs on a thread of the driver, and may call neither CUDA nor this library. For the
 * default stream of a process that uses no device, it runs during this call.
 *
 * Errors: CUDA.
 * Ownership: keeps `user` until the last call of `callback`.
 * Threads: any.
 */
kvikio_status kvikio_stream_notify(void *stream, kvikio_callback callback, void *user);

/**
 * Frees a stream from kvikio_stream_create, and refuses any other. Queued work still runs.
 *
 * Errors: CUDA.
 * Ownership: frees `stream`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_stream_free(void *stream);

/** The event records no time, which makes it cheaper. */
#define KVIKIO_EVENT_NO_TIMING 2097152

/** A thread that waits for the event sleeps, and does not spin. */
#define KVIKIO_EVENT_BLOCKING_SYNC 4194304

/** Options for a new event. */
typedef struct kvikio_event_options {
  /** Set this to sizeof(kvikio_event_options). */
  size_t struct_size;
  /** KVIKIO_EVENT_ flags. */
  uint64_t flags;
} kvikio_event_options;

/**
 * Creates an event. The result is a CUevent and a cudaEvent_t. The other calls take any such
 * event, whoever created it.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_event_free.
 * Threads: any.
 */
kvikio_status kvikio_event_create(int32_t device,
                                  const struct kvikio_event_options *options,
                                  void **out);

/**
 * Records the event on a stream, so that it completes with the work queued there so far. The
 * stream and the event must belong to one device.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_event_record(void *event, void *stream);

/**
 * Makes later work on the stream wait for the event as last recorded, on any device.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_stream_wait_event(void *stream, void *event);

/**
 * Returns KVIKIO_OK if the event has completed or was never recorded, or else KVIKIO_NOT_READY.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_event_query(void *event);

/**
 * Waits until the event has completed.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_event_synchronize(void *event);

/**
 * Gets the seconds from one recorded event to another, to about a microsecond. Returns
 * KVIKIO_NOT_READY until both events have completed.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_event_elapsed_seconds(void *start, void *end, double *out);

/**
 * Frees an event from kvikio_event_create, and refuses any other. Queued waits for it still work.
 *
 * Errors: CUDA.
 * Ownership: frees `event`.
 * Threads: any, after all other calls with the handle have returned.
 */
kvikio_status kvikio_event_free(void *event);

/* ---- Kernels and graphs ---------------------------------------------------------------------- */

/** The kernel gets a copy of the elements at `data`, which must be host memory. */
#define KVIKIO_ARGUMENT_VALUE 101

/** The kernel gets the pointer `data` itself. */
#define KVIKIO_ARGUMENT_ARRAY 102

/** One argument of a launch. Describe a struct, or an array of structs, as bytes. */
typedef struct kvikio_argument {
  /** A KVIKIO_ARGUMENT_ constant. */
  int32_t kind;
  /** A KVIKIO_TYPE_ constant. */
  int32_t element_type;
  /** The address of the first element. */
  const void *data;
  /** The number of elements. For a value, 0 means 1. */
  size_t count;
} kvikio_argument;

/** Options for one launch. */
typedef struct kvikio_launch_options {
  /** Set this to sizeof(kvikio_launch_options). */
  size_t struct_size;
  /** Must be 0: no flags are defined yet. */
  uint64_t flags;
  /** The context whose settings, counters and allocators are used. */
  struct kvikio_context *context;
  /** The stream, which also decides the device. */
  void *stream;
} kvikio_launch_options;

/**
 * The application's CPU version of a kernel, which runs on the launching thread. It gets one
 * argument for each parameter, with values converted to their declared types, and the number of
 * elements in `length`. Any result but 0 fails the launch with KVIKIO_ERROR_CALLBACK.
 */
typedef int32_t (*kvikio_host_function)(void *user,
                                        const struct kvikio_argument *arguments,
                                        size_t length);

/** Options for a new kernel. */
typedef struct kvikio_kernel_options {
  /** Set this to sizeof(kvikio_kernel_options). */
  size_t struct_size;
  /** The kernel's name in messages and profilers, which must be a C identifier. */
  const char *name;
  /** CUDA C++ that comes before the expressions, such as __device__ functions. */
  const char *preamble;
  /**
   * For a reduction: the C++ type of `a` and `b`, of up to 64 bytes. The default is the type of
   * the first output.
   */
  const char *accumulator;
  /** NVRTC's arguments, as in kvikio_compile_options. */
  const char *const *compiler_arguments;
  /** The number of `compiler_arguments`. */
  size_t compiler_argument_count;
  /** A function to run instead of the GPU code when every array is in pageable or pinned memory. */
  kvikio_host_function host_function;
  /** The first argument of `host_function`. It must stay valid until the kernel is freed. */
  void *user;
} kvikio_kernel_options;

/**
 * Creates a kernel that runs the statements in `operation` for each element. The statements see
 * the element's index as `i`, and the number of elements as `n`. This call needs no GPU, and
 * copies all texts.
 *
 * `inputs` and `outputs` list up to 128 parameters, as in "float32 x, T y, raw int32 table". A
 * capital letter stands for a type that the arguments choose. A raw parameter is a pointer.
 *
 * Errors: common errors only.
 * Ownership: free `out` with kvikio_kernel_free.
 * Threads: any.
 */
kvikio_status kvikio_kernel_create_elementwise(const char *inputs,
                                               const char *outputs,
                                               const char *operation,
                                               const struct kvikio_kernel_options *options,
                                               struct kvikio_kernel **out);

/**
 * Creates a kernel that reduces arrays to outputs of one element each. The parameters are as for
 * kvikio_kernel_create_elementwise.
 *
 * `map` is an expression for one element's term; NULL means the first input. `reduce` combines two
 * terms `a` and `b`, in any order, and `identity` is the neutral term. The statements in `post`
 * set the outputs from the result `a`; NULL assigns `a` to the first output.
 *
 * Errors: common errors only.
 * Ownership: free `out` with kvikio_kernel_free.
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
 * Compiles the kernel into the context's cache, for arguments of these kinds and types. The
 * arguments' `data` is not used. `architecture` is as in kvikio_compile_options. This call is
 * optional, since a launch compiles if needed.
 *
 * Errors: COMPILE, CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_kernel_compile(const struct kvikio_kernel *kernel,
                                    const struct kvikio_context *context,
                                    const char *architecture,
                                    const struct kvikio_argument *arguments,
                                    size_t count);

/**
 * Queues the kernel on the options' stream. The arguments are the inputs, then the outputs. An
 * input that is not raw may be a value, which is converted to its declared type, and refused if it
 * does not fit. Arrays must have their declared types, and are checked as by
 * kvikio_function_launch.
 *
 * A host function runs during this call, after a wait for the stream.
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
 * Frees the kernel. Its code is unloaded as by kvikio_module_free.
 *
 * Errors: none.
 * Ownership: frees `kernel`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_kernel_free(struct kvikio_kernel *kernel);

/** Neither read from the kernel cache nor add to it. */
#define KVIKIO_COMPILE_NO_CACHE 16777216

/** A header in memory. It takes precedence over any file of the same name. */
typedef struct kvikio_compile_header {
  /** The name, as the #include spells it. */
  const char *name;
  /** The header's contents. */
  const char *text;
} kvikio_compile_header;

/** Options for one compile. Each list may have up to 65536 entries. */
typedef struct kvikio_compile_options {
  /** Set this to sizeof(kvikio_compile_options). */
  size_t struct_size;
  /** KVIKIO_COMPILE_ flags. */
  uint64_t flags;
  /** The context whose settings and counters are used. */
  struct kvikio_context *context;
  /**
   * The architecture to compile for, such as "sm_90" for a cubin, or "compute_80" for PTX. The
   * default is the current device's.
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
   * The C++ names of the kernels and variables that will be looked up, such as "scale<float>" or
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
 * Gets the version of the NVRTC that the context compiles with, as 1000 * major + 10 * minor. If
 * NVRTC is not found, fails with KVIKIO_ERROR_UNAVAILABLE and the reason.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_nvrtc_version(const struct kvikio_context *context, int32_t *out);

/**
 * Compiles CUDA C++ into a module with NVRTC, or takes the code from the kernel cache. If the
 * options name an architecture, no GPU is needed.
 *
 * If the source has errors, the status is KVIKIO_ERROR_COMPILE, and kvikio_last_error() ends with
 * the compiler's whole log. The module keeps no pointer to the source or the options.
 *
 * Errors: COMPILE, CUDA.
 * Ownership: free `out` with kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_compile(const char *source,
                                    const struct kvikio_compile_options *options,
                                    struct kvikio_module **out);

/**
 * Creates a module from PTX, a cubin or a fatbin of up to 2 GiB, and loads it on the device. The
 * image is copied.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_load(const void *image,
                                 size_t size,
                                 int32_t device,
                                 struct kvikio_module **out);

/**
 * Creates and loads a module like kvikio_module_load, from a file.
 *
 * Errors: storage errors, CUDA.
 * Ownership: free `out` with kvikio_module_free.
 * Threads: any.
 */
kvikio_status kvikio_module_load_file(const char *path, int32_t device, struct kvikio_module **out);

/**
 * Gets the module's cubin, PTX or fatbin, which lasts as long as the module. `size`, unless NULL,
 * gets the image's size. A NUL follows the image, so PTX is a C string.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_module_image(const struct kvikio_module *module,
                                  const void **out,
                                  size_t *size);

/**
 * Gets the compiler's warnings, or empty text. The text lasts as long as the module.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_module_log(const struct kvikio_module *module, const char **out);

/**
 * Gets the mangled name that one of the compile options' `instances` has in the image. The text
 * lasts as long as the module. Any other name fails with KVIKIO_ERROR_NOT_FOUND.
 *
 * Errors: NOT_FOUND.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_module_symbol(const struct kvikio_module *module,
                                   const char *instance,
                                   const char **out);

/**
 * Gets the address that a __device__, __constant__ or __managed__ variable has on a device. The
 * address can be used in kvikio_memory_copy or a file transfer, and lasts as long as the module or
 * any of its functions. `name` is as for kvikio_function_create. `size`, unless NULL, gets the
 * variable's size.
 *
 * Errors: NOT_FOUND, CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_module_global(const struct kvikio_module *module,
                                   const char *name,
                                   int32_t device,
                                   void **out,
                                   size_t *size);

/**
 * Gets the module's CUmodule on a device, which lasts as long as the module or any of its
 * functions.
 *
 * Errors: CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_module_handle(const struct kvikio_module *module, int32_t device, void **out);

/**
 * Frees the module's handle. Once the module's functions are freed too, the code is unloaded,
 * which waits for the running kernels. Code that has been captured into a graph stays loaded.
 *
 * Errors: none.
 * Ownership: frees `module`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_module_free(struct kvikio_module *module);

/** The most threads that a block of the function can have. */
#define KVIKIO_FUNCTION_MAX_THREADS_PER_BLOCK 0

/** The bytes of shared memory that the function declares. */
#define KVIKIO_FUNCTION_SHARED_BYTES 1

/** The bytes of constant memory that the function uses. */
#define KVIKIO_FUNCTION_CONSTANT_BYTES 2

/** The bytes of local memory for each thread. */
#define KVIKIO_FUNCTION_LOCAL_BYTES 3

/** The registers for each thread. */
#define KVIKIO_FUNCTION_REGISTERS 4

/** The virtual architecture that the function was compiled for, as 10 * major + minor. */
#define KVIKIO_FUNCTION_PTX_VERSION 5

/** The architecture of the function's machine code, as 10 * major + minor. */
#define KVIKIO_FUNCTION_BINARY_VERSION 6

/**
 * A launch's grid, block and shared memory, as between <<< and >>> in CUDA C++. In `grid` and
 * `block`, 0 means 1 for y and z.
 */
typedef struct kvikio_geometry {
  /** The number of blocks along x, y and z. */
  uint32_t grid[3];
  /** The number of threads in a block along x, y and z. */
  uint32_t block[3];
  /** The bytes of dynamic shared memory for each block, up to all that the device has. */
  size_t shared_bytes;
} kvikio_geometry;

/**
 * Finds a function in a module, and loads the module on the device. `name` is one of the compile
 * options' `instances`, the name of an extern "C" function, or a mangled name. Any other name
 * fails with KVIKIO_ERROR_NOT_FOUND.
 *
 * Errors: NOT_FOUND, CUDA.
 * Ownership: free `out` with kvikio_function_free.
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
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_function_get_attribute(const struct kvikio_function *function,
                                            int32_t device,
                                            int32_t attribute,
                                            int32_t *out);

/**
 * Gets the function's CUfunction on a device. The handle lasts as long as the function.
 *
 * Errors: CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_function_handle(const struct kvikio_function *function,
                                     int32_t device,
                                     void **out);

/**
 * Queues the function on the options' stream. Values are read during the call.
 *
 * The call refuses an array that is pageable, misaligned, longer than its allocation, or out of
 * the device's reach. With a driver for CUDA 12.4 or later, it also refuses a wrong number or size
 * of arguments. The message gives the argument's position. An empty array may be NULL. To pass a
 * pointer without any check, describe it as a value of KVIKIO_TYPE_UINT64.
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
 * Ownership: frees `function`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_function_free(struct kvikio_function *function);

/**
 * Starts capturing the stream into a graph. Work that any library then queues on the stream is
 * recorded, and does not run. Any thread may end the capture. The legacy default stream cannot be
 * captured.
 *
 * Errors: CUDA.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_stream_begin_capture(void *stream);

/**
 * Ends the stream's capture, and gets the graph. An invalidated capture ends with a failure.
 *
 * Errors: CUDA.
 * Ownership: free `out` with kvikio_graph_free.
 * Threads: any.
 */
kvikio_status kvikio_stream_end_capture(void *stream, struct kvikio_graph **out);

/**
 * Gets the graph's CUgraph, which lasts as long as the graph. A change to the CUgraph takes effect
 * only if it is made before the graph is instantiated.
 *
 * Errors: CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_graph_handle(const struct kvikio_graph *graph, void **out);

/**
 * Prepares the graph for launching. Without this call, the first launch does so. `executable`,
 * unless NULL, gets the CUgraphExec, which lasts as long as the graph.
 *
 * Errors: CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_graph_instantiate(struct kvikio_graph *graph, void **executable);

/**
 * Queues the graph's work on the options' stream. Launches of one graph run one after another.
 *
 * Errors: CUDA.
 * Ownership: the arrays are in use until the work has ended.
 * Threads: any.
 */
kvikio_status kvikio_graph_launch(struct kvikio_graph *graph,
                                  const struct kvikio_launch_options *options);

/**
 * Frees the graph. Launches that are queued still run.
 *
 * Errors: none.
 * Ownership: frees `graph`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_graph_free(struct kvikio_graph *graph);

/* ---- Mappings and the page cache ------------------------------------------------------------- */

/** Read the range from the disk at once. */
#define KVIKIO_MAP_POPULATE 33554432

/**
 * Pin the range, and register it with the current device now, as the setting MMAP_REGISTER would
 * at the first read to a device. If that fails, the call fails, but the file stays mapped.
 */
#define KVIKIO_MAP_REGISTER 67108864

/** Options for mapping a file. */
typedef struct kvikio_map_options {
  /** Set this to sizeof(kvikio_map_options). */
  size_t struct_size;
  /** KVIKIO_MAP_ flags. */
  uint64_t flags;
} kvikio_map_options;

/**
 * Maps a range of a readable file, until the file is closed or published. A file can be mapped
 * only once. A `size` of 0 means the rest of the file. `address`, unless NULL, gets the address at
 * which the range can be read.
 *
 * Once the mapping is registered, and until the file changes, a single read from the range to
 * device memory is one copy from the page cache, with no work for the CPU. Closing the file then
 * waits for all running kernels. If the file shrinks, the library's reads are safe, but the
 * caller's own reads through `address` get SIGBUS.
 *
 * Errors: storage errors, CUDA.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_file_map(struct kvikio_file *file,
                              uint64_t offset,
                              size_t size,
                              const struct kvikio_map_options *options,
                              const void **address);

/** Write dirty pages to the disk first, since dirty pages cannot be dropped. */
#define KVIKIO_DROP_SYNC_FIRST 1

/** For the whole system: also drop cached folders and inodes. */
#define KVIKIO_DROP_INODES 2

/** A whole disk, or an NVMe drive's controller. */
typedef struct kvikio_block_device {
  /** Set this to sizeof(kvikio_block_device) before the call. */
  size_t struct_size;
  /** The device's name, such as "sda", "dm-0" or "nvme0". */
  char name[64];
  /** The device's dev_t. */
  uint64_t id;
  /** The major part of `id`. */
  uint32_t major_number;
  /** The minor part of `id`. */
  uint32_t minor_number;
} kvikio_block_device;

/**
 * Counts the pages in a range of a readable file, and how many of them are in the page cache. A
 * `size` of 0 means the rest of the file, and either output may be NULL. Linux reports all pages
 * as cached if the process neither owns the file nor may write it.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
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
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_page_cache_drop(int32_t fd, uint64_t offset, uint64_t size, uint64_t flags);

/**
 * Empties the page cache of the whole system. Only root can do this. `flags` are KVIKIO_DROP_
 * flags.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_page_cache_drop_all(uint64_t flags);

/**
 * Finds the disk that a path is on. RAID and LVM volumes count as disks. Fails with
 * KVIKIO_ERROR_NOT_FOUND on a file system without a disk, such as tmpfs or NFS.
 *
 * Errors: storage errors.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_path_get_block_device(const char *path, struct kvikio_block_device *out);

/* ---- Monitors -------------------------------------------------------------------------------- */

/** Write JSON instead of a table. */
#define KVIKIO_REPORT_JSON 1

/** In a table, also write the rows for what was not used. */
#define KVIKIO_REPORT_ALL_ROWS 2

/** Write only the totals of remote files. */
#define KVIKIO_REPORT_REMOTE_ONLY 4

/** The totals of all requests. */
typedef struct kvikio_totals {
  /** Requests that have ended. */
  uint64_t requests;
  /** The requests that were reads. */
  uint64_t reads;
  /** The requests that were writes. */
  uint64_t writes;
  /** The bytes that the requests asked for. */
  uint64_t bytes_requested;
  /** The bytes that the requests moved. */
  uint64_t bytes;
  /** The bytes that the reads moved. */
  uint64_t bytes_read;
  /** The bytes that the writes moved. */
  uint64_t bytes_written;
  /** Requests that failed or were cancelled. */
  uint64_t failures;
  /** The sum of the requests' durations. */
  uint64_t duration_ns;
  /** The time in which any request was in flight. */
  uint64_t busy_ns;
} kvikio_totals;

/** The totals of one backend's requests. */
typedef struct kvikio_backend_totals {
  /** Requests that have ended. */
  uint64_t requests;
  /** The bytes that the requests moved. */
  uint64_t bytes;
  /** The sum of the requests' durations. */
  uint64_t duration_ns;
  /** Requests that failed or were cancelled. */
  uint64_t failures;
} kvikio_backend_totals;

/** The overhead of remote files: size probes, connections and retries. */
typedef struct kvikio_remote_totals {
  /** Requests for a file's size. */
  uint64_t size_probes;
  /** The time spent in requests for a file's size. */
  uint64_t size_probe_ns;
  /** New connections. */
  uint64_t connections;
  /** The time spent looking up names. */
  uint64_t dns_ns;
  /** The time spent making plain connections, with their lookups. */
  uint64_t tcp_ns;
  /** The time spent making TLS connections, with their lookups and handshakes. */
  uint64_t tls_ns;
  /** Requests that were repeated. */
  uint64_t retries;
  /** The time spent waiting before retries. */
  uint64_t backoff_ns;
} kvikio_remote_totals;

/** A monitor's totals over a span of time. */
typedef struct kvikio_summary {
  /** Set this to sizeof(kvikio_summary) before any call. */
  size_t struct_size;
  /** The start of the span, on CLOCK_MONOTONIC. */
  int64_t start_ns;
  /** The end of the span, on CLOCK_MONOTONIC. */
  int64_t end_ns;
  /** When the monitor was created, on CLOCK_MONOTONIC. */
  int64_t anchor_ns;
  /** The same moment as `anchor_ns`, in nanoseconds since 1970. */
  int64_t anchor_unix_ns;
  /** The totals of all backends together. */
  struct kvikio_totals all;
  /** The totals of each backend, indexed by KVIKIO_BACKEND_ constant. Unused entries are zero. */
  struct kvikio_backend_totals backends[8];
  /** The overhead of all remote files. */
  struct kvikio_remote_totals remote;
} kvikio_summary;

/**
 * Gets the overhead of remote files since the process began, which needs no monitor. Only the
 * summary's `remote` is filled, and the rest is zero.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_process_get_summary(struct kvikio_summary *out);

/**
 * Computes the totals between two summaries of one monitor. The monitor must not have been reset
 * between the two. `out` may be the same struct as either input.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_summary_since(const struct kvikio_summary *summary,
                                   const struct kvikio_summary *earlier,
                                   struct kvikio_summary *out);

/**
 * Writes a summary to `buffer`, as a table or as JSON. `flags` are KVIKIO_REPORT_ flags. The last
 * three arguments are as for kvikio_context_get_text, and 4096 bytes are always enough.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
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

/**
 * One request, as a monitor sees it. A batch is one request, with the path of its first file and
 * an offset of 0.
 */
typedef struct kvikio_observation {
  /** The size of this struct in the library's version. */
  size_t struct_size;
  /** A number that is unique in the process. */
  uint64_t id;
  /** The file's path or URL. */
  const char *path;
  /** The offset in the file. */
  uint64_t offset;
  /** The bytes that were asked for. */
  size_t size;
  /** The bytes that the request moved; 0 at the start. */
  size_t done;
  /** When the application made the request, on CLOCK_MONOTONIC. */
  int64_t start_ns;
  /** When the request ended; 0 at the start. */
  int64_t end_ns;
  /** The request's status; KVIKIO_OK at the start. */
  kvikio_status status;
  /** A KVIKIO_BACKEND_ constant. */
  int32_t backend;
  /** 1 for a write, and 0 for a read. */
  int32_t is_write;
  /** 1 if any of the request's memory is device or managed memory. */
  int32_t is_on_device;
} kvikio_observation;

/**
 * The application's function that a monitor calls with a request, on any thread. The observation
 * is valid only during the call. The function should be quick, must not wait for a request or call
 * CUDA, and cannot start or stop a monitor.
 */
typedef void (*kvikio_observer)(void *user, const struct kvikio_observation *observation);

/** Options for a new monitor. */
typedef struct kvikio_monitor_options {
  /** Set this to sizeof(kvikio_monitor_options). */
  size_t struct_size;
  /** Called when a request starts. */
  kvikio_observer on_start;
  /**
   * Called once for each request that has started, before a wait for the request returns. For a
   * request on a stream, the call comes later, with the future's callbacks.
   */
  kvikio_observer on_finish;
  /** The first argument of both functions. */
  void *user;
} kvikio_monitor_options;

/**
 * Starts a monitor. Any number of monitors can run at once. A forked child can free its parent's
 * monitors, but not use them.
 *
 * Errors: common errors only.
 * Ownership: free `out` with kvikio_monitor_free.
 * Threads: any.
 */
kvikio_status kvikio_monitor_create(const struct kvikio_monitor_options *options,
                                    struct kvikio_monitor **out);

/**
 * Gets the totals since the monitor's start or last reset. The totals include every request whose
 * wait has returned.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_monitor_get_summary(const struct kvikio_monitor *monitor,
                                         struct kvikio_summary *out);

/**
 * Sets the monitor's totals to zero, and starts a new span of time.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_monitor_reset(struct kvikio_monitor *monitor);

/**
 * Stops the monitor permanently, and waits for its running observers. The totals stay readable.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_monitor_stop(struct kvikio_monitor *monitor);

/**
 * Stops the monitor, and frees it. Does nothing if it is called from an observer.
 *
 * Errors: none.
 * Ownership: frees `monitor`.
 * Threads: any, after all other calls with the handle have returned.
 */
void kvikio_monitor_free(struct kvikio_monitor *monitor);

/* ---- cuFile ---------------------------------------------------------------------------------- */

/**
 * Gets libcufile's version, as 1000 * major + 10 * minor. Loads libcufile, in any compat mode.
 *
 * Errors: common errors only.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_version(int32_t *out);

/**
 * Opens cuFile's driver, in any compat mode, unless it is open. The driver is never closed.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_open(void);

/**
 * Returns KVIKIO_OK if this machine has GPUDirect Storage, and otherwise fails with the reason.
 * Opens cuFile's driver only if every other check has passed.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_check_gds(void);

/**
 * Gets the file's CUfileHandle_t, which lasts until the file is closed or published. Fails with
 * KVIKIO_ERROR_UNAVAILABLE unless the file's route is KVIKIO_ROUTE_CUFILE.
 *
 * Errors: common errors only.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
kvikio_status kvikio_file_cufile_handle(const struct kvikio_file *file, void **out);

/**
 * Returns the name of the cuFile property at `index`, or NULL past the last. The text is static.
 *
 * Errors: none.
 * Ownership: the library owns the result; do not free it.
 * Threads: any.
 */
const char *kvikio_cufile_property_name(size_t index);

/**
 * Gets a property of cuFile's driver. Sizes are in bytes. Opens the driver, in any compat mode.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_get_property(const char *name, uint64_t *out);

/**
 * Sets a property of cuFile's driver. `name` is poll_mode, poll_threshold, max_direct_io_size,
 * max_device_cache_size or max_pinned_memory_size. Call this before any other use of cuFile:
 * cuFile 1.14 and later refuse changes once the driver is open.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_set_property(const char *name, uint64_t value);

/**
 * Registers device memory that will be used often, so that GDS can reach it without a copy.
 * `flags` go to cuFileBufRegister. Does nothing if the context's compat mode avoids cuFile.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_register_buffer(const struct kvikio_context *context,
                                            const void *buffer,
                                            size_t size,
                                            int32_t flags);

/**
 * Undoes kvikio_cufile_register_buffer. Call this before freeing the memory. Does nothing for a
 * buffer that is not registered.
 *
 * Errors: CUFILE.
 * Ownership: unchanged.
 * Threads: any.
 */
kvikio_status kvikio_cufile_deregister_buffer(const void *buffer);

#ifdef __cplusplus
}
#endif

#endif
