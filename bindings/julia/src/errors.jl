"""
A failure of the library. `status` is a `Raw.KVIKIO_ERROR_` constant. `code` is the errno, CUDA, cuFile
or NVRTC code, and `source` a `Raw.KVIKIO_SOURCE_` constant that says which.
"""
struct KvikIOError <: Exception
    status::Int32
    source::Int32
    code::Int32
    message::String
end

Base.showerror(io::IO, failure::KvikIOError) = print(io, "KvikIOError: ", failure.message)

# Builds the error of the C call that has just failed. The details belong to the thread, so the task must not yield
# in between.
function last_error(status::Int32)
    message = unsafe_string(Raw.kvikio_last_error())
    return KvikIOError(status, Raw.kvikio_last_error_source(), Raw.kvikio_last_error_code(), message)
end

"""
    check(status)

Throws the [`KvikIOError`](@ref) of a call of `Raw` that has just failed.
"""
check(status::Int32) = status == Raw.KVIKIO_OK ? nothing : throw(last_error(status))

# Calls a C function whose last parameter is an output of type `T`, and returns that output or throws.
function produce(::Type{T}, call::F, arguments::Vararg{Any,N}) where {T,F,N}
    out = Ref{T}()
    check(call(arguments..., out))
    return out[]
end
