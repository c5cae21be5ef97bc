using CUDA, KvikIO, Test

include("faults.jl")

@testset "a CuArray's transfer is ordered on the task's stream" begin
    stream, memory = KvikIO.Stream(non_blocking=true), KvikIO.Buffer([1 2; 3 4])
    task_local_storage(:stream, CUDA.CuStream(stream.handle))
    array = CUDA.CuArray{Int,2}(UInt(pointer(memory)), (2, 2))
    kernel = KvikIO.elementwise("", "int64 x", "x += 0")
    @test KvikIO.stream_of(view(array, :, 1)) === CUDA.stream()
    KvikIO.open("ordered", "w") do file
        # This loads the stream kernel, which would otherwise wait for the one that is held.
        KvikIO.open(other -> wait(KvikIO.write_async(other, transpose(array))), "first", "w")
        future = holding("running kernel") do
            kernel(array)
            future = KvikIO.write_async(file, transpose(array))
            sleep(0.1)
            @test !isready(future) && !isready(stream)
            future
        end
        wait(future)
    end
    @test reinterpret(Int, read("ordered")) == [1, 2, 3, 4]
    GC.@preserve stream memory KvikIO.synchronize(CUDA.stream())
end
