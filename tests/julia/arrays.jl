struct Padded
    wide::Float64
    narrow::UInt8
end

# This type's pointer is to a temporary copy, as a static array's is.
struct Immutable <: DenseVector{Int} end
Base.size(::Immutable) = (1,)
Base.elsize(::Type{Immutable}) = 8
Base.cconvert(::Type{Ptr{Int}}, ::Immutable) = Ref(1)

@testset "random views of random blocks, in $memory memory" for memory in (:julia, :device)
    random = Xoshiro(1)
    place(array) = memory == :julia ? copy(array) : Buffer(array)
    values, whole = rand(random, Int32, 9, 9, 9), zeros(Int32, 11, 10, 12)
    source = place(values)
    KvikIO.open("blocks", "w+") do file
        write(file, whole; offset=3)
        for _ in 1:100
            ranges = ntuple(3) do _
                low, high = rand(random, 1:9, 2)
                rand(random, 1:3) == 1 ? (1:1:9) : low:flipsign(rand(random, 1:3), high - low):high
            end
            start = map((range, extent) -> rand(random, 1:extent - length(range) + 1), ranges, size(whole))
            block = map((range, first) -> first:first + length(range) - 1, ranges, start)
            write(file, view(source, ranges...); offset=3, global_size=size(whole), start)
            whole[block...] = values[ranges...]
            @test read("blocks")[4:end] == bytes_of(whole)

            wanted = fill(Int32(-1), size(values))
            target = place(wanted)
            read!(seek(file, 3), view(target, ranges...); global_size=size(whole), start)
            wanted[ranges...] = whole[block...]
            @test Array(target) == wanted && eof(file)
        end
    end
end

@testset "$(summary(array))" for array in Any[
    transpose(rand(3, 4)), rand(3, 4)', PermutedDimsArray(rand(2, 3, 4), (3, 1, 2)), fill(1.5), zeros(0, 3),
    view(reinterpret(Float32, rand(ComplexF32, 6)), 2:2:12), reshape(view(rand(12), 1:12), 3, 4),
    view(view(rand(9), 8:-2:2)', :, 2:3), view(fill(2.5)), view(rand(3, 4), 3:2:11), view(rand(3, 4), 2, :, 1),
    view(rand(3, 4), 2, :), view(rand(UInt8, ntuple(_ -> 3, 10)), 2:3, ntuple(_ -> :, 9)...),
]
    wanted = collect(array)
    KvikIO.open("kinds", "w+") do file
        @test write(file, array) == sizeof(wanted) && read("kinds") == bytes_of(wanted)
        @test read!(seekstart(file), fill!(array, 0)) == wanted
    end
end

@testset "refusals" begin
    KvikIO.open("refused", "w+") do file
        for array in (1:3, Immutable(), trues(3), view(rand(3), [1, 3]), rand(ComplexF64, 2, 2)', Any[1], ["text"])
            @test_throws ArgumentError write(file, array)
        end
        @test_throws "string" read!(file, view(codeunits("text"), 1:2))
        @test_throws "string" KvikIO.read_batch!([(file, codeunits("text"), 0)])
        @test_throws "leaves the global" write(file, zeros(4, 4); global_size=(8, 8), start=(1, 6))
        @test_throws "leaves the global" write(file, zeros(4, 4); global_size=(8, 8), start=(0, 1))
        @test_throws "each need 2" write(file, zeros(4, 4); global_size=(8,), start=(1,))
        @test_throws "together" write(file, zeros(4); start=(1,))
        @test_throws OverflowError write(file, zeros(1, 1); global_size=(1 << 40, 1 << 40), start=(1, 1))
        @test (filesize(file), position(file)) == (0, 0)
        write(file, view(Padded.(1:3, 4:6), 3:-1:1))
        @test read!(seekstart(file), Vector{Padded}(undef, 3)) == Padded.(3:-1:1, 6:-1:4)
    end
end
