"""
A simulation's output or checkpoint, from [`open_series`](@ref). Its `length` is its number of steps. It has
[`add_field!`](@ref), `put!`, [`end_step!`](@ref), `read!`, [`sync`](@ref) and `close`.
"""
mutable struct Series <: SharedHandle
    handle::Ptr{Raw.kvikio_series}
    active_calls::Int
    const condition::Threads.Condition
    const requests::Base.IdSet{Request}
end

display_name(::Series) = "the series"
Base.show(io::IO, series::Series) = print(io, "KvikIO.Series(", isopen(series) ? "open" : "closed", ")")
Base.close(series::Series) = close_with(handle -> check(Raw.kvikio_series_close(handle)), series)
Base.length(series::Series) = Int(with_handle(handle -> produce(UInt64, Raw.kvikio_series_step_count, handle), series))
sync(series::Series) = after_requests(Raw.kvikio_series_sync, series)

"""
    open_series([f,] path, mode="a"; rank=0, ranks=1, keep_last=0, timeout=600, attributes="", time_attributes="")

Opens a Zarr group, or a NetCDF-4 file, on each of the `ranks` that write it together. `rank` counts from 0, as in MPI.
Mode `"a"` goes on after the last whole step, `"w"` starts anew, and `"r"` only reads. With `keep_last`, it is a
checkpoint of so many steps. A wait of `timeout` seconds for another rank is an error. If `f` throws, the series is
aborted.
"""
function open_series(path::AbstractString, mode::AbstractString="a"; rank::Integer=0, ranks::Integer=1, keep_last::Integer=0,
                     timeout::Real=600, attributes::AbstractString="", time_attributes::AbstractString="")
    timeout > 0 || throw(ArgumentError("`timeout` must be more than 0"))
    texts = c_text.((attributes, time_attributes))
    options = Raw.kvikio_series_options(; process_rank=rank, process_count=ranks, keep_last,
                                        timeout_ns=timeout < 1e9 ? ceil(Int64, timeout * 1e9) : Raw.KVIKIO_FOREVER,
                                        attributes=pointer(texts[1]), time_attributes=pointer(texts[2]))
    handle = GC.@preserve texts produce(Ptr{Raw.kvikio_series}, Raw.kvikio_series_open, path, mode, Ref(options))
    # The library closes a series at exit itself, with little patience for the other ranks.
    return release_when_collected(close, Series(handle, 0, Threads.Condition(), Base.IdSet{Request}()))
end

open_series(f::Function, arguments...; keywords...) = close_after(f, open_series(arguments...; keywords...), Raw.kvikio_series_abort)

"""
    abort(series)

Closes the series without waiting for the other ranks to, and gives those an error.
"""
abort(series::Series) = close_with(Raw.kvikio_series_abort, series)

"""
    add_field!(series, name, T, size, ranges...; halo=0, keywords...)

Declares a field by its whole size at one step, and this rank's block by a range for each dimension. The keywords are
`chunk_size`, `compression`, `level`, `shuffle`, `checksum`, `dimension_names` and `attributes`, as for
[`create_array`](@ref).
"""
function add_field!(series::Series, name::AbstractString, ::Type{T}, dims, ranges::AbstractUnitRange...; halo=0,
                    chunk_size=nothing, compression=nothing, level=0, shuffle=false, checksum=false,
                    dimension_names=nothing, attributes="") where {T}
    rank, block = length(dims), isempty(ranges) ? map(length -> 1:length, dims) : ranges
    lists = (c_shape(first.(block) .- 1, rank, "ranges"), c_shape(length.(block), rank, "ranges"),
             c_shape(halo isa Integer ? fill(halo, rank) : halo, rank, "halo"))
    with_spec(T, dims; chunk_size, compression, level, shuffle, checksum, dimension_names, attributes) do whole
        shared = (:element_type, :rank, :shape, :dimension_names, :attributes, :chunk_shape, :compression, :level, :flags)
        spec = Raw.kvikio_field_spec(; start=pointer(lists[1]), count=pointer(lists[2]), halo=pointer(lists[3]),
                                     (member => getfield(whole[], member) for member in shared)...)
        GC.@preserve lists with_handle(handle -> check(Raw.kvikio_series_add_field(handle, name, Ref(spec))), series)
    end
    return series
end

step_index(series::Series, step::Integer) = step in 1:length(series) ? step - 1 : throw(BoundsError(series, step))

"""
    step_time(series, step=length(series))

Returns the time of a step.
"""
function step_time(series::Series, step::Integer=length(series))
    return with_handle(handle -> produce(Float64, Raw.kvikio_series_time, handle, step_index(series, step)), series)
end

"""
    read!(series, name, array; step=length(series))

Fills an array, which is as for `put!`, with this rank's block of a step.
"""
function Base.read!(series::Series, name::AbstractString, array::AbstractArray; step::Integer=length(series))
    check_writable(array)
    stream_of(array) === nothing || synchronize(stream_of(array))
    with_layout(array, choice(ELEMENT_TYPES, eltype(array))) do address, layout
        after_requests(Raw.kvikio_series_get, series, name, step_index(series, step), address, typemax(Int), layout)
    end
    return array
end

"""
    put!(series, name, array; stream)

Saves this rank's block of the current step, with or without its halo. This is a snapshot, so the array is free on
return, or for later work on its stream.
"""
function Base.put!(series::Series, name::AbstractString, array::AbstractArray; stream=stream_of(array))
    with_handle(series) do handle
        with_layout(array, choice(ELEMENT_TYPES, eltype(array))) do address, layout
            start_request(stream === nothing ? nothing : (roots(array), stream), [series.requests], 0) do out
                Raw.kvikio_series_start_put(handle, name, address, typemax(Int), layout, io_options(stream, true), out)
            end
        end
    end
    return series
end

Base.put!(series::Series, name::AbstractString, number::Number) = put!(series, name, fill(number))

"""
    end_step!(series, time)

Ends the current step without any wait. It appears once every rank's part is durable.
"""
end_step!(series::Series, time::Real) = (with_handle(handle -> check(Raw.kvikio_series_end_step(handle, time)), series); series)

"""
    rewind!(series, time)

Drops the steps that are later than `time`, before the first put of a restart.
"""
rewind!(series::Series, time::Real) = after_requests(Raw.kvikio_series_rewind, series, time)
