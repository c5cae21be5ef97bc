"""
A Zarr or HDF5 array from [`open_array`](@ref) or [`create_array`](@ref). Its dimensions are the reverse
of those that C and Python see, so its first varies fastest. It has `size`, `eltype`, indexing with numbers
and ranges, `read!`, `write` and `close`. It is not an `AbstractArray`, since each access is a request.
"""
mutable struct StoredArray{T,N} <: SharedHandle
    handle::Ptr{Raw.kvikio_array}
    const info::Raw.kvikio_array_info
    active_calls::Int
    const condition::Threads.Condition
    const requests::Base.IdSet{Request}
end

display_name(::StoredArray) = "the array"
close_handle(stored::StoredArray) = close_with(handle -> check(Raw.kvikio_array_close(handle)), stored)
Base.close(stored::StoredArray) = close_handle(stored)
sync(stored::StoredArray) = after_requests(Raw.kvikio_array_sync, stored)

# Makes a StoredArray that owns the C handle.
function wrap_array(handle::Ptr{Raw.kvikio_array})
    info = Ref(Raw.kvikio_array_info())
    check(Raw.kvikio_array_get_info(handle, info))
    T = findfirst(==(info[].element_type), ELEMENT_TYPES)
    T === nothing && (Raw.kvikio_array_close(handle); throw(ArgumentError("Julia has no bfloat16")))
    stored = StoredArray{T,Int(info[].rank)}(handle, info[], 0, Threads.Condition(), Base.IdSet{Request}())
    OPEN_FILES[release_when_collected(close_handle, stored)] = nothing
    return stored
end

# Calls `f`, and then closes the array. A failure of `f` takes precedence over one of the close.
function close_after(f::Function, stored::StoredArray)
    result = try
        f(stored)
    catch
        close_with(Raw.kvikio_array_close, stored)
        rethrow()
    end
    close(stored)
    return result
end

"""
    open_array([f,] path, name=""; mode="r", sparse=false)::StoredArray

Opens a Zarr array, or a dataset in an HDF5 or NetCDF-4 file. The other mode is `"r+"`. With
`sparse`, a missing tile of a virtual dataset reads as the fill value, and is no error.
"""
function open_array(path::AbstractString, name::AbstractString=""; mode::AbstractString="r", sparse::Bool=false)
    options = Ref(Raw.kvikio_file_options(; flags=sparse * Raw.KVIKIO_OPEN_SPARSE))
    return wrap_array(produce(Ptr{Raw.kvikio_array}, Raw.kvikio_array_open, path, name, mode, options))
end

open_array(f::Function, arguments...; keywords...) = close_after(f, open_array(arguments...; keywords...))

# These two reverse a list of dimensions, from C's order to Julia's and back.
julia_order(list::Tuple, ::StoredArray{T,N}) where {T,N} = ntuple(axis -> Int(list[N + 1 - axis]), Val(N))
c_order(::Type{T}, list) where {T} = reverse!(collect(T, list))

# Checks a size, and returns it in C's order. `what` names the argument in the error.
function c_shape(list, rank::Int, what::String)
    length(list) == rank && all(>=(0), list) || throw(DimensionMismatch("`$what` needs $rank numbers, none below 0"))
    return c_order(UInt64, list)
end

Base.eltype(::Type{<:StoredArray{T}}) where {T} = T
Base.ndims(::StoredArray{T,N}) where {T,N} = N
Base.size(stored::StoredArray) = julia_order(stored.info.shape, stored)
Base.size(stored::StoredArray, axis::Integer) = get(size(stored), axis, 1)
Base.length(stored::StoredArray) = prod(size(stored))
Base.lastindex(stored::StoredArray, axis::Integer=1) = size(stored, axis)
Base.firstindex(::StoredArray, ::Integer=1) = 1
Base.show(io::IO, stored::StoredArray) = print(io, "KvikIO.StoredArray{", eltype(stored), "}", size(stored))

"""
    chunk_size(stored)

Returns the size of a chunk, the unit in which the array is compressed and stored.
"""
chunk_size(stored::StoredArray) = julia_order(stored.info.chunk_shape, stored)

"""
    shard_size(stored)

Returns the size of a shard, a file of several chunks. Without shards, this is the chunk size.
"""
shard_size(stored::StoredArray) = julia_order(stored.info.shard_shape, stored)

"""
    fill_value(stored)

Returns the value of the elements that were never written.
"""
fill_value(stored::StoredArray{T}) where {T} = reinterpret(T, collect(stored.info.fill_value))[1]

# Returns a copy of the string that a C function stores in its last parameter.
text_from(call::F, handle::Ptr, arguments...) where {F} = unsafe_string(produce(Cstring, call, handle, arguments...))

"""
    attributes(stored)::String

Returns the array's attributes as a JSON object.
"""
attributes(stored::StoredArray) = with_handle(handle -> text_from(Raw.kvikio_array_attributes, handle), stored)

"""
    dimension_names(stored)

Returns a tuple with the name of each dimension, which is empty for an unnamed one.
"""
function dimension_names(stored::StoredArray{T,N}) where {T,N}
    return with_handle(handle -> ntuple(axis -> text_from(Raw.kvikio_array_dimension_name, handle, N - axis), N), stored)
end

"""
    blocks(stored, block_size=shard_size(stored))

Iterates over blocks that together cover the array. Each block is a tuple of ranges, clipped at the array's edges.
"""
function blocks(stored::StoredArray{T,N}, block_size=shard_size(stored)) where {T,N}
    shape = c_shape(block_size, N, "block_size")
    return Iterators.map(1:with_handle(handle -> produce(UInt64, Raw.kvikio_array_block_count, handle, shape), stored)) do number
        start, count = zeros(UInt64, N), zeros(UInt64, N)
        with_handle(handle -> check(Raw.kvikio_array_block(handle, shape, number - 1, start, count)), stored)
        ntuple(axis -> Int(start[N + 1 - axis]) .+ (1:Int(count[N + 1 - axis])), Val(N))
    end
end

const Index = Union{Integer,OrdinalRange{<:Integer},Colon}

# Checks the indices, and returns a range for each dimension.
function ranges_of(stored::StoredArray{T,N}, indices::Tuple) where {T,N}
    isempty(indices) && return map(length -> 1:1:length, size(stored))
    length(indices) == N || throw(DimensionMismatch("the array needs $N indices"))
    return map(indices, size(stored)) do index, length
        range = index isa Colon ? (1:1:length) : index isa Integer ? (index:1:index) : index
        checkindex(Bool, 1:length, range) || throw(BoundsError(stored, indices))
        isempty(range) ? (1:1:0) : range
    end
end

# Returns whether the buffer has this dimension. An index that is a single number drops its dimension.
is_kept(indices::Tuple, axis::Int) = isempty(indices) || !(indices[axis] isa Integer)

function selected_size(stored::StoredArray, indices::Tuple)
    return Tuple(length(range) for (axis, range) in enumerate(ranges_of(stored, indices)) if is_kept(indices, axis))
end

# Starts a read or a write of a selection, through the C function `submit`.
function transfer(submit::F, stored::StoredArray{T,N}, array::AbstractArray{U}, indices::Tuple, flags, stream) where {F,T,N,U}
    wanted, ranges = selected_size(stored, indices), ranges_of(stored, indices)
    size(array) == wanted || throw(DimensionMismatch("the selection has the size $wanted, and the array $(size(array))"))
    element_type = get(() -> throw(ArgumentError("no stored array has elements of the type $U")), ELEMENT_TYPES, U)
    address, own_strides = address_and_strides(array)
    strides = zeros(Int64, N)
    strides[filter(axis -> is_kept(indices, axis), 1:N)] .= own_strides
    lists = (c_order(UInt64, first.(ranges) .- 1), c_order(UInt64, length.(ranges)), c_order(Int64, step.(ranges)), reverse!(strides))
    start, count, steps, memory_stride = pointer.(lists)
    selection = Ref(Raw.kvikio_selection(; flags, rank=N, start, count, step=steps, memory_stride, element_type))
    return with_handle(stored) do handle
        start_request((roots(array), stream), [stored.requests], length(array) * sizeof(U)) do out
            GC.@preserve lists submit(handle, address, typemax(Int), selection, io_options(stream), out)
        end
    end
end

"""
    read_async!(stored, array, indices...; unpack=false, saturate=false, stream)::Future

Starts reading a selection into host or device memory, converted to the type of `array`. Without indices, it
reads the whole stored array. `unpack` applies `scale_factor`, `add_offset` and `_FillValue`. A number that does
not fit is an error, unless `saturate` is set. `read!` does the same, and waits.
"""
function read_async!(stored::StoredArray, array::AbstractArray, indices::Index...; unpack::Bool=false, saturate::Bool=false, stream=stream_of(array))
    check_writable(array)
    flags = unpack * Raw.KVIKIO_SELECT_UNPACK | saturate * Raw.KVIKIO_SELECT_SATURATE
    return transfer(Raw.kvikio_array_pread, stored, array, indices, flags, stream)
end

"""
    write_async(stored, array, indices...; stream)::Future

Starts writing a selection from an array of the same type. `write` also waits.
"""
function write_async(stored::StoredArray, array::AbstractArray, indices::Index...; stream=stream_of(array))
    return transfer(Raw.kvikio_array_pwrite, stored, array, indices, 0, stream)
end

function Base.read!(stored::StoredArray, array::AbstractArray, indices::Index...; keywords...)
    run_blocking(() -> read_async!(stored, array, indices...; keywords...))
    return array
end

function Base.write(stored::StoredArray, array::AbstractArray, indices::Index...; keywords...)
    return first(run_blocking(() -> write_async(stored, array, indices...; keywords...)))
end

Base.read(stored::StoredArray{T}) where {T} = read!(stored, Array{T}(undef, size(stored)))

function Base.getindex(stored::StoredArray{T}, indices::Index...) where {T}
    array = read!(stored, Array{T}(undef, selected_size(stored, indices)), indices...)
    return ndims(array) == 0 ? array[] : array
end

Base.setindex!(stored::StoredArray, array::AbstractArray, indices::Index...) = (write(stored, array, indices...); stored)
Base.setindex!(stored::StoredArray{T}, value::Number, indices::Index...) where {T} = setindex!(stored, fill(T(value)), indices...)
