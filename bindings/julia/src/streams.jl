"""
    Stream(; non_blocking=false)

A CUDA stream on the current device. The keyword `stream` of other functions takes one, or any raw
`CUstream` as a `Ptr`; `C_NULL` is the default stream.
"""
mutable struct Stream
    const handle::Ptr{Cvoid}

    function Stream(; non_blocking::Bool=false)
        options = Raw.kvikio_stream_options(flags=non_blocking ? Raw.KVIKIO_STREAM_NON_BLOCKING : 0)
        handle = produce(Ptr{Cvoid}, Raw.kvikio_stream_create, Raw.KVIKIO_DEVICE_CURRENT, Ref(options))
        return release_when_collected(garbage -> check(Raw.kvikio_stream_free(garbage.handle)), new(handle))
    end
end

"""
    stream_handle(stream)::Ptr{Cvoid}

Returns the stream's `CUstream`. Add a method to use another package's streams.
"""
stream_handle(stream::Stream) = stream.handle == C_NULL ? error("a Stream cannot be precompiled") : stream.handle
stream_handle(stream::Ptr) = Ptr{Cvoid}(stream)
stream_handle(::Nothing) = C_NULL

"""
    stream_of(array)

Returns the stream on which an array's work is queued, or `nothing`. This is the default of the keyword
`stream`. Add a method for another package's arrays.
"""
stream_of(array::AbstractArray) = parent(array) === array ? nothing : stream_of(parent(array))
stream_of(_) = nothing

# Returns the stream of the first object that has one, or `nothing`.
function first_stream(objects)
    for object in objects
        stream = stream_of(object)
        stream === nothing || return stream
    end
    return nothing
end

function Base.isready(stream::Stream)
    status = GC.@preserve stream Raw.kvikio_stream_query(stream.handle)
    status == Raw.KVIKIO_NOT_READY && return false
    check(status)
    return true
end

"""
    synchronize(stream=C_NULL)

Waits for the work on a stream. It spins, as CUDA does, but lets other tasks run.
"""
function synchronize(stream=C_NULL)
    GC.@preserve stream begin
        while (status = Raw.kvikio_stream_query(stream_handle(stream))) == Raw.KVIKIO_NOT_READY
            yield()
        end
        check(status)
        check(Raw.kvikio_stream_synchronize(stream_handle(stream)))
    end
end

# Returns the C options for a transfer on `stream`, or for one on no stream if that is `nothing`.
function io_options(stream, snapshot::Bool)
    flags = (stream === nothing ? 0 : Raw.KVIKIO_IO_ON_STREAM) | snapshot * Raw.KVIKIO_IO_SNAPSHOT
    return Ref(Raw.kvikio_io_options(; flags, stream=stream_handle(stream)))
end
