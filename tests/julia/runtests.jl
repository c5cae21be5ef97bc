using KvikIO, Random, Test
using KvikIO: Buffer, Raw, Stream

include("faults.jl")

bytes_of(array) = collect(reinterpret(UInt8, vec(collect(array))))
eventually(condition) = timedwait(condition, 20; pollint=0.005) == :ok

@testset "KvikIO" begin
    @testset "$part" for part in ("raw", "files", "arrays", "stored", "output", "tasks", "devices")
        include("$part.jl")
    end
end
