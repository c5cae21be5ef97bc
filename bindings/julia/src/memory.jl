"""
    device_count()::Int

Returns the number of visible GPUs, which is 0 where there is no driver.
"""
function device_count()
    count = Ref{Int32}(0)
    status = Raw.kvikio_device_count(count)
    status == Raw.KVIKIO_ERROR_UNAVAILABLE || check(status)
    return Int(count[])
end

"""
    select_device([number])::Int

Chooses the process's GPU, counting from 0. Without a number, the rank on the node decides. Call it
before other threads use a GPU, since a task may move to any of them.
"""
select_device() = Int(produce(Int32, Raw.kvikio_device_select_by_rank))
select_device(number::Integer) = (check(Raw.kvikio_device_select(number)); Int(number))

const MEMORY_KINDS = (device=Raw.KVIKIO_MEMORY_DEVICE, managed=Raw.KVIKIO_MEMORY_MANAGED,
                      pinned=Raw.KVIKIO_MEMORY_PINNED, pageable=Raw.KVIKIO_MEMORY_PAGEABLE)

"""
    Buffer{T}(undef, dims...; memory=:device)
    Buffer(array; memory=:device)

An array in `:device`, `:managed`, `:pinned` or `:pageable` memory. It has views, `copyto!`, `fill!` and
`Array`. The elements of device memory cannot be indexed.
"""
mutable struct Buffer{T,N} <: AbstractArray{T,N} # Not a DenseArray, which would be handed to BLAS.
    @atomic address::Ptr{Cvoid}
    const dims::Dims{N}
    const memory::Symbol

    function Buffer{T}(::UndefInitializer, dims::Dims{N}; memory::Symbol=:device) where {T,N}
        isbitstype(T) || throw(ArgumentError("elements of the type $T are not plain bytes"))
        haskey(MEMORY_KINDS, memory) || throw(ArgumentError("`memory` is one of $(keys(MEMORY_KINDS))"))
        all(>=(0), dims) || throw(ArgumentError("no array has the size $dims"))
        address = allocate(MEMORY_KINDS[memory], foldl(Base.checked_mul, dims; init=element_size(T)))
        return release_when_collected(unsafe_free!, new{T,N}(address, dims, memory))
    end
end

Buffer{T}(::UndefInitializer, dims::Integer...; keywords...) where {T} = Buffer{T}(undef, Dims(dims); keywords...)

Buffer{T,N}(::UndefInitializer, dims...; keywords...) where {T,N} = Buffer{T}(undef, dims...; keywords...)::Buffer{T,N}

function Buffer(array::AbstractArray{T}; keywords...) where {T}
    return copyto!(Buffer{T}(undef, size(array); keywords...), array isa Union{Array,Buffer} ? array : Array(array))
end

const BYTES_SINCE_COLLECTION = Threads.Atomic{Int}(0)

function allocate(kind::Int32, bytes::Int)
    # Host memory gives no error to retry after, since the process is killed first. So collect garbage in good time.
    if kind != Raw.KVIKIO_MEMORY_DEVICE && Threads.atomic_add!(BYTES_SINCE_COLLECTION, bytes) > 256 << 20
        BYTES_SINCE_COLLECTION[] = bytes
        GC.gc(false)
        yield()
    end
    return retry_after_gc(failure -> failure.status == Raw.KVIKIO_ERROR_OUT_OF_MEMORY) do
        produce(Ptr{Cvoid}, Raw.kvikio_memory_alloc, kind, Raw.KVIKIO_DEVICE_CURRENT, bytes, C_NULL)
    end
end

"""
    unsafe_free!(buffer)

Frees the buffer now, and not when it is collected. No request, and no other task, may be using it.
"""
unsafe_free!(buffer::Buffer) = check(Raw.kvikio_memory_free((@atomicswap buffer.address = C_NULL), C_NULL))

function Base.unsafe_convert(::Type{Ptr{T}}, buffer::Buffer{T}) where {T}
    address = @atomic buffer.address
    address == C_NULL && throw(ArgumentError("the buffer has been freed"))
    return Ptr{T}(address)
end

Base.size(buffer::Buffer) = buffer.dims
Base.strides(buffer::Buffer) = Base.size_to_strides(1, size(buffer)...)
Base.elsize(::Type{<:Buffer{T}}) where {T} = element_size(T)
Base.sizeof(buffer::Buffer) = length(buffer) * Base.elsize(buffer)
Base.IndexStyle(::Type{<:Buffer}) = IndexLinear()

function host_pointer(buffer::Buffer, index::Int)
    checkbounds(buffer, index)
    buffer.memory == :device && throw(ArgumentError("device memory cannot be indexed: copy the whole buffer with Array"))
    return pointer(buffer)
end

Base.getindex(buffer::Buffer, index::Int) = GC.@preserve buffer unsafe_load(host_pointer(buffer, index), index)

function Base.setindex!(buffer::Buffer, value, index::Int)
    GC.@preserve buffer unsafe_store!(host_pointer(buffer, index), value, index)
    return buffer
end

Base.show(io::IO, buffer::Buffer) = print(io, summary(buffer), " in ", buffer.memory, " memory")
Base.show(io::IO, ::MIME"text/plain", buffer::Buffer) = show(io, buffer)

function copy_bytes!(to::AbstractArray{T}, from::AbstractArray{T}) where {T}
    length(from) <= length(to) || throw(BoundsError(to, 1:length(from)))
    to === from && return to
    GC.@preserve to from check(Raw.kvikio_memory_copy(pointer(to), pointer(from), sizeof(from), C_NULL))
    return to
end

Base.copyto!(to::Buffer{T}, from::Union{Array{T},Buffer{T}}) where {T} = copy_bytes!(to, from)
Base.copyto!(to::Array{T}, from::Buffer{T}) where {T} = copy_bytes!(to, from)
Base.copy(buffer::Buffer) = Buffer(buffer; buffer.memory)
Base.deepcopy_internal(buffer::Buffer, copies::IdDict) = get!(() -> copy(buffer), copies, buffer)

function Base.fill!(buffer::Buffer{T}, value) where {T}
    pattern = T[value]
    GC.@preserve buffer check(Raw.kvikio_memory_fill(pointer(buffer), pattern, sizeof(pattern), length(buffer), C_NULL))
    return buffer
end
