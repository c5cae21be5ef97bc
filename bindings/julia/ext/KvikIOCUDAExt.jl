# Puts the transfers and kernels of a CuArray on CUDA.jl's current stream.
module KvikIOCUDAExt

using CUDA: CUDA, CuArray, CuStream
using KvikIO: KvikIO

# Taking an array's pointer hands the array over to the task's stream.
KvikIO.stream_of(::CuArray) = CUDA.stream()
KvikIO.stream_handle(stream::CuStream) = Ptr{Cvoid}(stream.handle)

end
