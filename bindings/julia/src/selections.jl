const Index = Union{Integer,AbstractVector{<:Integer},Colon}

# Checks the indices, and returns a range or a list for each dimension.
function ranges_of(stored::StoredArray{T,N}, indices::Tuple) where {T,N}
    isempty(indices) && return map(length -> 1:1:length, size(stored))
    length(indices) == N || throw(DimensionMismatch("the array needs $N indices"))
    return map(indices, size(stored)) do index, length
        range = index isa Colon ? (1:1:length) : index isa Integer ? (index:1:index) : index
        checkindex(Bool, 1:length, range) || throw(BoundsError(stored, indices))
        range = eltype(range) == Bool ? findall(range) : range
        isempty(range) ? (1:1:0) : range
    end
end

# Returns whether the buffer has this dimension. An index that is a single number drops its dimension.
is_kept(indices::Tuple, axis::Int) = isempty(indices) || !(indices[axis] isa Integer)

function selected_size(stored::StoredArray, indices::Tuple)
    return Tuple(length(range) for (axis, range) in enumerate(ranges_of(stored, indices)) if is_kept(indices, axis))
end

function element_type_in(stored::StoredArray, ::Type{U}) where {U}
    is_opaque = stored.info.element_type == Raw.KVIKIO_TYPE_OPAQUE && isbitstype(U) && sizeof(U) == stored.info.element_size
    is_opaque && return Raw.KVIKIO_TYPE_OPAQUE
    return get(() -> throw(ArgumentError("the stored array has no elements of the type $U")), ELEMENT_TYPES, U)
end

# Returns the array's address, and a vector of one kvikio_selection. Adds all that it points to to `kept`.
function selection_of(stored::StoredArray{T,N}, array::AbstractArray, indices::Tuple, flags, kept::Vector{Any}) where {T,N}
    wanted, ranges = selected_size(stored, indices), ranges_of(stored, indices)
    size(array) == wanted || throw(DimensionMismatch("the selection has the size $wanted, and the array $(size(array))"))
    element_type = element_type_in(stored, eltype(array))
    address, own_strides = address_and_strides(array)
    strides = zeros(Int64, N)
    strides[filter(axis -> is_kept(indices, axis), 1:N)] .= own_strides
    listed = c_order(Vector{UInt64}, map(range -> range isa AbstractRange && step(range) != 0 ? UInt64[] : UInt64.(collect(range) .- 1), ranges))
    lists = (c_order(UInt64, first.(ranges) .- 1), c_order(UInt64, length.(ranges)),
             c_order(Int64, map(range -> range isa AbstractRange ? step(range) : 1, ranges)), reverse!(strides),
             Ptr{UInt64}[isempty(list) ? C_NULL : pointer(list) for list in listed])
    start, count, steps, memory_stride, by_dimension = pointer.(lists)
    selection = [Raw.kvikio_selection(; flags, rank=N, start, count, step=steps, memory_stride, element_type, indices=by_dimension)]
    push!(kept, listed, lists, selection)
    return address, selection
end

# Calls `use` with the array's address, and a kvikio_selection with its size, strides and type for the library to check.
# The array may lack a dimension of length 1.
function with_layout(use::F, array::AbstractArray, element_type::Integer, lacking=nothing) where {F}
    address, strides = address_and_strides(array)
    whole(list, entry) = lacking === nothing ? list : (list[1:lacking-1]..., entry, list[lacking:end]...)
    # The spare entry keeps a scalar's lists from being NULL.
    lists = (push!(c_order(UInt64, whole(size(array), 1)), 0), push!(c_order(Int64, whole(strides, 0)), 0))
    count, memory_stride = pointer.(lists)
    layout = Raw.kvikio_selection(; rank=length(lists[1]) - 1, count, memory_stride, element_type)
    return GC.@preserve array lists use(address, Ref(layout))
end

# Starts one request for items of `(stored, array, indices...)`, through the C function `submit`.
function transfer(submit::F, items, flags, stream, snapshot::Bool=false) where {F}
    handles = IdDict{StoredArray,Ptr{Raw.kvikio_array}}()
    arrays, kept, described, bytes = Any[stream], Any[], Raw.kvikio_array_item[], 0
    try
        for (stored, array, indices...) in items
            push!(arrays, roots(array))
            address, selection = selection_of(stored, array, indices, flags, kept)
            handle = get!(() -> acquire_handle(stored), handles, stored)
            push!(described, Raw.kvikio_array_item(handle, address, typemax(Int), pointer(selection)))
            bytes += length(array) * sizeof(eltype(array))
        end
        return start_request(arrays, Base.IdSet{Request}[stored.requests for stored in keys(handles)], bytes) do out
            GC.@preserve kept submit(described, length(described), io_options(stream, snapshot), out)
        end
    finally
        foreach(release_handle, keys(handles))
    end
end

"""
    read_many!(items; unpack=false, saturate=false, stream)::Future

Starts one request for a vector of `(stored, array, indices...)`, each as for [`read_async!`](@ref).
Each chunk is read and decoded once.
"""
function read_many!(items::AbstractVector; unpack::Bool=false, saturate::Bool=false, stream=first_stream(item[2] for item in items))
    foreach(item -> check_writable(item[2]), items)
    flags = unpack * Raw.KVIKIO_SELECT_UNPACK | saturate * Raw.KVIKIO_SELECT_SATURATE
    return transfer(Raw.kvikio_array_pread_many, items, flags, stream)
end

"""
    write_many(items; stream, snapshot=false)::Future

Starts one request that writes a vector of `(stored, array, indices...)`.
"""
function write_many(items::AbstractVector; stream=first_stream(item[2] for item in items), snapshot::Bool=false)
    return transfer(Raw.kvikio_array_pwrite_many, items, 0, stream, snapshot)
end

"""
    read_async!(stored, array, indices...; unpack=false, saturate=false, stream)::Future

Starts reading a selection into host or device memory, converted to the type of `array`. Without indices, it
reads the whole stored array. `unpack` applies `scale_factor`, `add_offset` and `_FillValue`. A number that does
not fit is an error, unless `saturate` is set. `read!` does the same, and waits.
"""
function read_async!(stored::StoredArray, array::AbstractArray, indices::Index...; stream=stream_of(array), keywords...)
    return read_many!([(stored, array, indices...)]; stream, keywords...)
end

"""
    write_async(stored, array, indices...; stream, snapshot=false)::Future

Starts writing a selection from an array of the same type. `write` also waits.
"""
function write_async(stored::StoredArray, array::AbstractArray, indices::Index...; stream=stream_of(array), snapshot::Bool=false)
    return write_many([(stored, array, indices...)]; stream, snapshot)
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
