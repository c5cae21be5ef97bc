const ELEMENT_TYPES = IdDict{Type,Int32}(
    Bool => Raw.KVIKIO_TYPE_BOOL, Int8 => Raw.KVIKIO_TYPE_INT8, Int16 => Raw.KVIKIO_TYPE_INT16,
    Int32 => Raw.KVIKIO_TYPE_INT32, Int64 => Raw.KVIKIO_TYPE_INT64, UInt8 => Raw.KVIKIO_TYPE_UINT8,
    UInt16 => Raw.KVIKIO_TYPE_UINT16, UInt32 => Raw.KVIKIO_TYPE_UINT32, UInt64 => Raw.KVIKIO_TYPE_UINT64,
    Float16 => Raw.KVIKIO_TYPE_FLOAT16, Float32 => Raw.KVIKIO_TYPE_FLOAT32, Float64 => Raw.KVIKIO_TYPE_FLOAT64,
    ComplexF32 => Raw.KVIKIO_TYPE_COMPLEX64, ComplexF64 => Raw.KVIKIO_TYPE_COMPLEX128)

# Returns the C description of a kernel argument. A type that the library does not know is described as bytes.
function describe(kind::Int32, ::Type{T}, address::Ptr, count::Int) where {T}
    haskey(ELEMENT_TYPES, T) && return Raw.kvikio_argument(kind, ELEMENT_TYPES[T], address, count)
    return Raw.kvikio_argument(kind, Raw.KVIKIO_TYPE_UINT8, address, count * element_size(T))
end

function describe(array::AbstractArray{T}) where {T}
    return describe(Raw.KVIKIO_ARGUMENT_ARRAY, T, dense_layout(array, "a kernel's array").address, length(array))
end

function describe(value::Base.RefValue{T}) where {T}
    isbitstype(T) && sizeof(T) > 0 || throw(ArgumentError("a kernel cannot take a $T"))
    return describe(Raw.KVIKIO_ARGUMENT_VALUE, T, Base.unsafe_convert(Ptr{T}, value), 1)
end

# Describes the arguments, and passes them to the C launch function `call`.
function launch(call::F, arguments::Tuple, stream) where {F}
    held = map(argument -> argument isa AbstractArray ? argument : Ref(argument), arguments)
    GC.@preserve held stream begin
        described = Raw.kvikio_argument[describe(argument) for argument in held]
        check(call(described, length(described), Ref(Raw.kvikio_launch_options(stream=stream_handle(stream)))))
    end
end

"""
A kernel from [`elementwise`](@ref) or [`reduction`](@ref). `kernel(inputs..., outputs...; stream)` queues it.
"""
mutable struct Kernel
    const handle::Ptr{Raw.kvikio_kernel}
    const host::Any
end

# This is the host function that the library calls. It only records the converted arguments. The user's function
# runs after the C call, where it may throw and yield.
function record_host_arguments(::Ptr{Cvoid}, described::Ptr{Raw.kvikio_argument}, ::Csize_t)
    recorded = task_local_storage(record_host_arguments)
    recorded[] = map(enumerate(recorded[])) do (at, given)
        (; kind, element_type, data) = unsafe_load(described, at)
        type = findfirst(==(element_type), ELEMENT_TYPES)
        kind == Raw.KVIKIO_ARGUMENT_VALUE && type !== nothing ? unsafe_load(Ptr{type}(data)) : given
    end
    return Int32(0)
end

function create_kernel(create::F, texts...; preamble::AbstractString="", host=nothing) where {F}
    text = Base.cconvert(Cstring, preamble)
    recorder = @cfunction(record_host_arguments, Int32, (Ptr{Cvoid}, Ptr{Raw.kvikio_argument}, Csize_t))
    GC.@preserve text begin
        options = Raw.kvikio_kernel_options(preamble=Base.unsafe_convert(Cstring, text),
                                            host_function=host === nothing ? C_NULL : recorder)
        handle = produce(Ptr{Raw.kvikio_kernel}, create, texts..., Ref(options))
    end
    return release_when_collected(garbage -> Raw.kvikio_kernel_free(garbage.handle), Kernel(handle, host))
end

"""
    elementwise(inputs, outputs, operation; preamble="", host=nothing)::Kernel

Makes a kernel that runs CUDA C++ for each element, as in `elementwise("T a, T x", "T y", "y += a * x")`. Where all
arrays are in pageable or pinned memory, the function `host` gets the arguments instead.
"""
function elementwise(inputs::AbstractString, outputs::AbstractString, operation::AbstractString; keywords...)
    return create_kernel(Raw.kvikio_kernel_create_elementwise, inputs, outputs, operation; keywords...)
end

"""
    reduction(inputs, outputs; map, reduce, post, identity, preamble="", host=nothing)::Kernel

Makes a kernel whose outputs each have one element, as in `reduction("T x", "T y"; reduce="a + b", identity="0")`.
`map` is the first input by default, and `post` assigns `a` to the first output.
"""
function reduction(inputs::AbstractString, outputs::AbstractString; map=C_NULL, reduce::AbstractString,
                   post=C_NULL, identity::AbstractString, keywords...)
    return create_kernel(Raw.kvikio_kernel_create_reduction, inputs, outputs, map, reduce, post, identity; keywords...)
end

function (kernel::Kernel)(arguments...; stream=first_stream(arguments))
    recorded = Ref{Any}(arguments)
    GC.@preserve kernel task_local_storage(record_host_arguments, recorded) do
        launch((rest...) -> Raw.kvikio_kernel_launch(kernel.handle, rest...), arguments, stream)
    end
    recorded[] isa Vector && kernel.host(recorded[]...)
    return nothing
end

"""
A function from [`compile`](@ref). `f(arguments...; grid, block, shared_bytes=0, stream)` queues it; `grid`
and `block` are each a number, or up to three.
"""
mutable struct DeviceFunction
    const handle::Ptr{Raw.kvikio_function}
end

"""
    compile(source, name)::DeviceFunction

Compiles CUDA C++, and finds a `__global__` function as C++ spells it, such as `"scale<float>"`.
"""
function compile(source::AbstractString, name::AbstractString)
    text = Base.cconvert(Cstring, name)
    instances = [Base.unsafe_convert(Cstring, text)]
    options = Ref(Raw.kvikio_compile_options(instances=pointer(instances), instance_count=1))
    code = GC.@preserve text instances produce(Ptr{Raw.kvikio_module}, Raw.kvikio_module_compile, source, options)
    try
        handle = produce(Ptr{Raw.kvikio_function}, Raw.kvikio_function_create, code, name, Raw.KVIKIO_DEVICE_CURRENT)
        return release_when_collected(garbage -> Raw.kvikio_function_free(garbage.handle), DeviceFunction(handle))
    finally
        Raw.kvikio_module_free(code)
    end
end

function extents(numbers)
    length(numbers) in 1:3 && all(in(1:typemax(UInt32)), numbers) && return (numbers..., 1, 1)[1:3]
    throw(ArgumentError("`grid` and `block` each have up to 3 numbers, which are positive"))
end

function (f::DeviceFunction)(arguments...; grid, block, shared_bytes::Integer=0, stream=first_stream(arguments))
    geometry = Ref(Raw.kvikio_geometry(extents(grid), extents(block), shared_bytes))
    GC.@preserve f launch((rest...) -> Raw.kvikio_function_launch(f.handle, geometry, rest...), arguments, stream)
end
