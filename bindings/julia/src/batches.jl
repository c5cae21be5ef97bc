# Starts a batch through the C function `submit`, and keeps its files open during that call.
function start_batch(submit::F, items::AbstractVector, stream, snapshot::Bool=false) where {F}
    handles = IdDict{File,Ptr{Raw.kvikio_file}}()
    kept = Any[stream]
    ranges = Raw.kvikio_range[]
    try
        for (file, array, offset) in items
            push!(kept, roots(array))
            (; address, bytes) = dense_layout(array, "an item of a batch")
            push!(ranges, Raw.kvikio_range(get!(() -> acquire_handle(file), handles, file), address, bytes, check_offset(offset)))
        end
        request_sets = Base.IdSet{Request}[file.requests for file in keys(handles)]
        return start_request(kept, request_sets, Int(sum(range -> range.size, ranges; init=0)), length(ranges)) do out
            submit(ranges, length(ranges), io_options(stream, snapshot), out)
        end
    finally
        foreach(release_handle, keys(handles))
    end
end

"""
    read_batch!(items; stream)::Future

Starts one request for a vector of `(file, array, offset)`, with contiguous arrays. `fetch` gives the sum
of the counts, or throws the first failure; [`results`](@ref) gives each item's.
"""
function read_batch!(items::AbstractVector; stream=first_stream(item[2] for item in items))
    foreach(item -> check_writable(item[2]), items)
    return start_batch(Raw.kvikio_read_batch, items, stream)
end

"""
    write_batch(items; stream, snapshot=false)::Future

Starts one request that writes a vector of `(file, array, offset)`, as [`read_batch!`](@ref) reads them.
"""
function write_batch(items::AbstractVector; stream=first_stream(item[2] for item in items), snapshot::Bool=false)
    return start_batch(Raw.kvikio_write_batch, items, stream, snapshot)
end

"""
    results(future)::Vector{Union{Int,KvikIOError}}

Waits for a batch, and gives each item's count or failure.
"""
function results(future::Future)
    future.items === nothing && throw(ArgumentError("the future is not a batch's"))
    wait_until_ended(future.request)
    done = Ref{Csize_t}()
    function result(index::Int)
        status = GC.@preserve future Raw.kvikio_future_item(future.request.handle, index - 1, done)
        return status == Raw.KVIKIO_OK ? Int(done[]) : last_error(status)
    end
    return Union{Int,KvikIOError}[result(index) for index in 1:future.items]
end
