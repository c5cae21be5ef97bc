# Calls `change` with the C handle, takes over the new shape, and returns the result.
function changing(change::F, stored::StoredArray) where {F}
    return with_handle(stored) do handle
        result, info = change(handle), Ref(Raw.kvikio_array_info())
        @lock stored.condition begin
            check(Raw.kvikio_array_get_info(handle, info))
            stored.info = info[]
        end
        result
    end
end

"""
    refresh!(stored)

Picks up the size and the attributes that are stored now.
"""
refresh!(stored::StoredArray) = (changing(handle -> check(Raw.kvikio_array_refresh(handle)), stored); stored)

"""
    update_attributes!(stored, changes)
    update_attributes!(path, name, changes)

Sets the attributes in a JSON object, and removes those that are null in it, for an open array or for a group.
"""
function update_attributes!(stored::StoredArray, changes::AbstractString)
    changing(handle -> check(Raw.kvikio_array_update_attributes(handle, changes)), stored)
    return stored
end

function update_attributes!(path::AbstractString, name::AbstractString, changes::AbstractString)
    return check(Raw.kvikio_group_update_attributes(path, name, changes, C_NULL))
end

"""
    resize!(stored, size...)

Changes the size. New elements have the fill value, also where others were cut off.
"""
function Base.resize!(stored::StoredArray{T,N}, dims::Tuple) where {T,N}
    wait_for_all(stored.requests)
    changing(handle -> check(Raw.kvikio_array_resize(handle, c_shape(dims, N, "size"), N)), stored)
    return stored
end

Base.resize!(stored::StoredArray, dims::Integer...) = resize!(stored, dims)

# Calls `use` with the arguments that kvikio_array_append takes.
function appending(use::F, stored::StoredArray{T,N}, array::AbstractArray, dims::Integer) where {F,T,N}
    dims in 1:N && ndims(array) in N-1:N || throw(DimensionMismatch("the array has $N dimensions"))
    return changing(stored) do handle
        with_layout(array, element_type_in(stored, eltype(array)), ndims(array) < N ? dims : nothing) do address, layout
            use(handle, N - dims, ndims(array) < N ? 1 : size(array, dims), address, typemax(Int), layout)
        end
    end
end

"""
    append!(stored, array; dims=ndims(stored))

Makes a dimension longer by an array of the same type, which may lack that dimension. Readers see the new size once
all of the array is stored.
"""
function Base.append!(stored::StoredArray, array::AbstractArray; dims::Integer=ndims(stored))
    stream_of(array) === nothing || synchronize(stream_of(array))
    check_call(arguments...) = check(Raw.kvikio_array_append(arguments...))
    appending(check_call, stored, array, dims)
    return stored
end

"""
    append_async!(stored, array; dims=ndims(stored), stream)::Future

Starts an append as a snapshot. `stored` has its new size at once.
"""
function append_async!(stored::StoredArray, array::AbstractArray; dims::Integer=ndims(stored), stream=stream_of(array))
    return appending(stored, array, dims) do arguments...
        start_request((roots(array), stream), [stored.requests], length(array) * sizeof(eltype(array))) do out
            Raw.kvikio_array_pappend(arguments..., io_options(stream, true), out)
        end
    end
end
