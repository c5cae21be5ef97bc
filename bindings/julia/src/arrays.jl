"""
A stored array from [`open_array`](@ref) or [`create_array`](@ref). Its dimensions are the reverse
of those that C and Python see, so its first varies fastest. It has `size`, `eltype`, indexing with numbers,
ranges and vectors, `read!`, `write` and `close`. It is not an `AbstractArray`, since each access is a request.
"""
mutable struct StoredArray{T,N} <: SharedHandle
    handle::Ptr{Raw.kvikio_array}
    info::Raw.kvikio_array_info
    active_calls::Int
    const condition::Threads.Condition
    const requests::Base.IdSet{Request}
end

display_name(::StoredArray) = "the array"
close_handle(stored::StoredArray) = close_with(handle -> check(Raw.kvikio_array_close(handle)), stored)
Base.close(stored::StoredArray) = close_handle(stored)
sync(stored::StoredArray) = after_requests(Raw.kvikio_array_sync, stored)
sync_async(stored::StoredArray) = start_on(Raw.kvikio_array_start_sync, stored)

# Makes a StoredArray that owns the C handle.
function wrap_array(handle::Ptr{Raw.kvikio_array})
    info = Ref(Raw.kvikio_array_info())
    check(Raw.kvikio_array_get_info(handle, info))
    # Julia lacks the smaller floats, so they are read as Float32.
    lacking = info[].element_type == Raw.KVIKIO_TYPE_OPAQUE ? NTuple{Int(info[].element_size),UInt8} : Float32
    T = something(findfirst(==(info[].element_type), ELEMENT_TYPES), lacking)
    stored = StoredArray{T,Int(info[].rank)}(handle, info[], 0, Threads.Condition(), Base.IdSet{Request}())
    OPEN_FILES[release_when_collected(close_handle, stored)] = nothing
    return stored
end

# Calls `f`, and then closes the array or the series. After a failure of `f`, the C function `give_up` does that.
function close_after(f::Function, stored::SharedHandle, give_up::Function=Raw.kvikio_array_close)
    result = try
        f(stored)
    catch
        close_with(give_up, stored)
        rethrow()
    end
    close(stored)
    return result
end

"""
    open_array([f,] path, name=""; mode="r", sparse=false)::StoredArray

Opens an array in any of the formats. The other mode is `"r+"`. With
`sparse`, a missing tile of a virtual dataset reads as the fill value, and is no error.
"""
function open_array(path::AbstractString, name::AbstractString=""; mode::AbstractString="r", sparse::Bool=false)
    options = Ref(Raw.kvikio_file_options(; flags=sparse * Raw.KVIKIO_OPEN_SPARSE))
    return wrap_array(produce(Ptr{Raw.kvikio_array}, Raw.kvikio_array_open, path, name, mode, options))
end

open_array(f::Function, arguments...; keywords...) = close_after(f, open_array(arguments...; keywords...))

# These two reverse a list of dimensions, from C's order to Julia's and back.
julia_order(list::Tuple, ::StoredArray{T,N}) where {T,N} = ntuple(axis -> Int(list[N + 1 - axis]), Val(N))
c_order(::Type{T}, list) where {T} = reverse!(vec(collect(T, list)))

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

Returns the value of the elements that were never written. For a float that Julia lacks, it returns the bytes.
"""
function fill_value(stored::StoredArray{T}) where {T}
    size = Int(stored.info.element_size)
    size <= length(stored.info.fill_value) || return with_handle(stored) do handle
        unsafe_load(Ptr{T}(produce(Ptr{Cvoid}, Raw.kvikio_array_fill_value, handle)))
    end
    bytes = collect(stored.info.fill_value[1:size])
    return sizeof(T) == size ? reinterpret(T, bytes)[1] : bytes
end

# Returns a copy of the string that a C function stores in its last parameter.
text_from(call::F, handle::Ptr, arguments...) where {F} = unsafe_string(produce(Cstring, call, handle, arguments...))

"""
    attributes(stored)::String

Returns the array's attributes as a JSON object.
"""
function attributes(stored::StoredArray)
    # Another task's call could free the text.
    return with_handle(handle -> (@lock stored.condition text_from(Raw.kvikio_array_attributes, handle)), stored)
end

"""
    type_description(stored)::String

Returns the type of the stored elements as JSON, in NumPy's terms.
"""
type_description(stored::StoredArray) = with_handle(handle -> text_from(Raw.kvikio_array_type_description, handle), stored)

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
