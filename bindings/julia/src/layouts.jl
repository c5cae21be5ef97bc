# Describes where an array's bytes lie, in memory and in the file.
struct Layout
    address::Ptr{Cvoid}
    bytes::Int
    # The number of bytes that are consecutive in both memory and the file. `dimensions` repeat such runs.
    run::Int
    dimensions::Vector{Raw.kvikio_dimension}
    # The bytes in the file from the start of the global array to this block, and to the global array's end.
    skipped::Int
    span::Int
end

element_size(::Type{T}) where {T} = Base.elsize(Array{T})

# Returns the array that holds the memory of a view or another wrapper.
owner(array::AbstractArray) = parent(array) === array ? array : owner(parent(array))

# Returns the objects that a request must keep alive. These include a vector's memory, which a resize would free.
roots(array::AbstractArray) = (array, owner(array) isa Array ? Base.cconvert(Ptr{Cvoid}, owner(array)) : nothing)

# Throws if the array is the bytes of a string, which a read must not fill.
function check_writable(array::AbstractArray)
    owner(array) isa Base.CodeUnits && throw(ArgumentError("a string cannot be changed"))
    return nothing
end

byte_strides(array::AbstractArray) = strides(array) .* Base.elsize(array)

function address_of(array::AbstractArray{T}) where {T}
    Base.cconvert(Ptr{T}, array) === Base.cconvert(Ptr{T}, array) || error("its pointer is to a copy")
    return Ptr{Cvoid}(UInt(pointer(array)))
end

# Base's wrappers give only a Ptr, which a GPU package's arrays refuse to become.
address_of(array::Union{PermutedDimsArray,Base.ReshapedArray,Base.ReinterpretArray}) = address_of(parent(array))
address_of(array::Union{Adjoint{<:Real},Transpose{<:Number}}) = address_of(parent(array))
address_of(::Union{Adjoint,Transpose}) = error("its elements are not those in memory")

function address_of(part::SubArray)
    whole = parent(part)
    skipped = first.(parentindices(part)) .- first.(axes(whole))
    return address_of(whole) + sum(skipped .* byte_strides(whole); init=0)
end

# Returns the first element's address and the strides in bytes. Throws ArgumentError if the array has none.
function address_and_strides(array::AbstractArray{T}) where {T}
    isbitstype(T) || throw(ArgumentError("elements of the type $T are not plain bytes"))
    try
        steps = byte_strides(array)
        return address_of(array), steps
    catch failure
        failure isa Union{MethodError,ErrorException} || rethrow()
        throw(ArgumentError("a $(typeof(array)) has no pointer and strides: copy it to an Array"))
    end
end

function check_block(block::Dims, global_size, start)
    if global_size === nothing || start === nothing
        throw(ArgumentError("`global_size` and `start` go together"))
    elseif length(global_size) != length(block) || length(start) != length(block)
        throw(DimensionMismatch("`global_size` and `start` each need $(length(block)) numbers"))
    elseif !all(1 .<= start .<= global_size .- block .+ 1) || any(global_size .< 0)
        throw(DimensionMismatch("a block of size $block at $start leaves the global array of size $global_size"))
    end
    return Dims(global_size), Dims(start)
end

function Layout(array::AbstractArray{T,N}, global_size=nothing, start=nothing) where {T,N}
    address, memory_strides = address_and_strides(array)
    is_whole = global_size === start === nothing
    whole::Dims{N}, first::Dims{N} =
        is_whole ? (size(array), map(one, size(array))) : check_block(size(array), global_size, start)
    run = file_stride = element_size(T)
    skipped = 0
    dimensions = Raw.kvikio_dimension[]
    for (count, memory_stride, extent, index) in zip(size(array), memory_strides, whole, first)
        if count == 1
        elseif isempty(dimensions) && memory_stride == file_stride == run
            run *= count
        else
            join_dimension!(dimensions, Raw.kvikio_dimension(count, memory_stride, file_stride))
        end
        skipped += (index - 1) * file_stride
        file_stride = Base.checked_mul(file_stride, extent)
    end
    bytes = length(array) * element_size(T)
    bytes == 0 && empty!(dimensions)
    return Layout(address, bytes, run, dimensions, skipped, file_stride)
end

# Appends a dimension, merged with the previous one if possible, since a transfer allows fewer dimensions than
# Julia.
function join_dimension!(dimensions::Vector{Raw.kvikio_dimension}, next::Raw.kvikio_dimension)
    if !isempty(dimensions)
        (; count, memory_stride, file_stride) = last(dimensions)
        if (next.memory_stride, next.file_stride) == Int(count) .* (memory_stride, file_stride)
            dimensions[end] = Raw.kvikio_dimension(count * next.count, memory_stride, file_stride)
            return dimensions
        end
    end
    return push!(dimensions, next)
end

# Returns the layout of a contiguous array. `what` names the array in the error for any other.
function dense_layout(array::AbstractArray, what::AbstractString)
    layout = Layout(array)
    isempty(layout.dimensions) || throw(ArgumentError("$what must be a contiguous array"))
    return layout
end
