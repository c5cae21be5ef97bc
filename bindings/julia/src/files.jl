"""
A file from [`KvikIO.open`](@ref). It has `read!`, `write`, `filesize`, `truncate`, `position`, `seek`,
`eof`, `isopen` and `close`. Tasks may share it. It is not an `IO`.
"""
mutable struct File <: SharedHandle
    handle::Ptr{Raw.kvikio_file}
    const path::String
    # The offset at which the next transfer without an `offset` starts.
    position::Int64
    # The number of calls that are using the handle.
    active_calls::Int
    const condition::Threads.Condition
    const requests::Base.IdSet{Request}
    # An upload is opened as an atomic file, so that only `close`, and no finalizer, makes its object appear.
    publishes_at_close::Bool
end

display_name(file::File) = file.path

"""
    open(path, mode="r"; atomic=false, truncate=true)::File
    open(f, path, mode="r"; ...)

Opens a file or a URL, with a mode as for C's `fopen`. With `truncate=false`, mode `"w"` keeps the contents.
With `atomic=true`, the path changes only in [`publish`](@ref), which the second form calls if `f` returns.
"""
function open(path::AbstractString, mode::AbstractString="r"; atomic::Bool=false, truncate::Bool=true)
    endpoint = produce(UInt32, Raw.kvikio_path_endpoint, path, C_NULL)
    is_upload = endpoint != Raw.KVIKIO_ENDPOINT_LOCAL && startswith(mode, "w") && truncate
    flags = (atomic || is_upload ? Raw.KVIKIO_OPEN_ATOMIC : 0) | (truncate ? 0 : Raw.KVIKIO_OPEN_NO_TRUNCATE)
    handle = retry_after_gc(failure -> (failure.source, failure.code) == (Raw.KVIKIO_SOURCE_ERRNO, Libc.EMFILE)) do
        produce(Ptr{Raw.kvikio_file}, Raw.kvikio_file_open, path, mode, Ref(Raw.kvikio_file_options(; flags)))
    end
    # A URL may hold secrets.
    name = endpoint == Raw.KVIKIO_ENDPOINT_LOCAL ? path : "a remote file"
    file = File(handle, name, 0, 0, Threads.Condition(), Base.IdSet{Request}(), is_upload && !atomic)
    startswith(mode, "a") && seekend(file)
    OPEN_FILES[release_when_collected(close_handle, file)] = nothing
    return file
end

function open(f::Function, path::AbstractString, mode::AbstractString="r"; atomic::Bool=false, truncate::Bool=true)
    file = open(path, mode; atomic, truncate)
    result = try
        returned = f(file)
        atomic && publish(file)
        returned
    catch
        # The first failure is the one to report.
        close_with(Raw.kvikio_file_close, file)
        rethrow()
    end
    close(file)
    return result
end

# Closes without publishing. Throws the failure of any write that nothing has waited for.
close_handle(file::File) = close_with(handle -> check(Raw.kvikio_file_close(handle)), file)

function Base.close(file::File)
    try
        isopen(file) && file.publishes_at_close && publish(file)
    finally
        close_handle(file)
    end
    return nothing
end

Base.show(io::IO, file::File) = print(io, "KvikIO.File(", repr(file.path), isopen(file) ? ")" : ", closed)")
Base.filesize(file::File) = Int64(with_handle(handle -> produce(UInt64, Raw.kvikio_file_size, handle), file))
Base.position(file::File) = @lock file.condition file.position
Base.eof(file::File) = position(file) >= filesize(file)
Base.seekstart(file::File) = seek(file, 0)
Base.seekend(file::File) = seek(file, filesize(file))
Base.skip(file::File, bytes::Integer) = @lock file.condition seek(file, file.position + bytes)

# Returns the offset as an Int64, or throws if it is negative or too large.
function check_offset(offset::Integer)
    0 <= offset <= typemax(Int64) || throw(ArgumentError("no file has the offset $offset"))
    return Int64(offset)
end

function Base.seek(file::File, offset::Integer)
    @lock file.condition file.position = check_offset(offset)
    return file
end

Base.truncate(file::File, bytes::Integer) = after_requests(Raw.kvikio_file_truncate, file, check_offset(bytes))

"""
    sync(file)

Waits for the file's requests, and makes its data durable.
"""
sync(file::File) = after_requests(Raw.kvikio_file_sync, file)

"""
    sync_async(file)::Future

Starts what [`sync`](@ref) does, for a file or a stored array.
"""
sync_async(file::File) = start_on(Raw.kvikio_file_start_sync, file)

"""
    publish_async(file)::Future

Starts what [`publish`](@ref) does. The file takes no more requests.
"""
function publish_async(file::File)
    file.publishes_at_close = false
    return start_on(Raw.kvikio_file_start_publish, file)
end

"""
    publish(file)
    publish(temporary, path)

Gives an atomic file its path, or renames one that several processes have written, synced and closed.
A process that is killed at any moment leaves the old file or the new one.
"""
function publish(file::File)
    file.publishes_at_close = false
    return after_requests(Raw.kvikio_file_publish, file)
end

publish(temporary::AbstractString, path::AbstractString) = check(Raw.kvikio_path_publish(temporary, path))
