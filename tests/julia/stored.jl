using KvikIO: create_array, open_array

@testset "$store" for store in ("store.zarr", "store.h5")
    model = reshape(Int16.(1:70), 7, 5, 2)
    KvikIO.create_group(store; attributes="""{"title":"runs"}""")
    @test size(create_array("file://" * joinpath(mktempdir(), "line.zarr"), "", Int8, 5; chunk_size=2, compression="ZSTD")) == (5,)
    create_array(store, "run/air", Int16, size(model); chunk_size=(4, 2, 1), compression=:gzip, fill_value=-1,
                 dimension_names=("x", "y", "time"), attributes="""{"scale_factor": 0.5}""") do stored
        @test stored[7, 5, 2] === Int16(-1)
        write(stored, model)
        stored[end:-1:1, 5, 2] = model[end:-1:1, 5, 2] = model[:, 1, 1]
        stored[1, 1, 1] = model[1, 1, 1] = 99
        @test_throws "takes int16" write(stored, float.(model))
        KvikIO.sync(stored)
    end
    # NumPy's order is the reverse.
    @test read(`$(joinpath(pkgdir(KvikIO), "../../../../bin/kvikio")) cat $store --dataset run/air --select 1,0`) == bytes_of(model[:, 1, 2])

    stored = open_array(store, "run/air")
    @test (size(stored), eltype(stored), KvikIO.chunk_size(stored)) == ((7, 5, 2), Int16, (4, 2, 1))
    @test (KvikIO.fill_value(stored), KvikIO.dimension_names(stored)) === (Int16(-1), ("x", "y", "time"))
    @test occursin("\"scale_factor\":0.5", KvikIO.attributes(stored))
    @test read(stored) == model
    for indices in ((:, 2, :), (7:-3:1, 2:2:4, 1), (3:2, :, 2), ([7, 1, 1], :, [false, true]), KvikIO.blocks(stored, (5, 5, 5))...)
        @test stored[indices...] == model[indices...]
    end
    @test collect(KvikIO.blocks(stored))[2] == (5:7, 1:2, 1:1)
    padded = zeros(9, 7)
    @test fetch(KvikIO.read_async!(stored, transpose(view(padded, 2:6, 1:7)), :, :, 2; unpack=true)) == 35 * 8
    @test padded[2:6, :] == model[:, :, 2]' / 2
    @test_throws BoundsError stored[8, 1, 1]
    @test_throws DimensionMismatch read!(stored, padded)
    close(stored)
    @test_throws "closed" read(stored)
    @test KvikIO.list_group(store) == (arrays=[], groups=["run"], attributes="""{"title":"runs"}""")
    @test_throws KvikIOError open_array(store, "absent")
end

@testset "tiles and scalars" begin
    foreach(rank -> close(create_array("$rank.h5", "tile", Float32, (3, 2); fill_value=rank)), 1:2)
    KvikIO.join_tiles("all.h5", "all", Float32, (3, 5), [("1.h5", "tile", (1, 1)), ("2.h5", "tile", (1, 4))]; fill_value=9)
    @test open_array(stored -> stored[2, :], "all.h5", "all") == [1, 1, 9, 2, 2]
    rm("2.h5")
    @test_throws "2.h5" open_array(read, "all.h5", "all")
    @test open_array(stored -> stored[2, :], "all.h5", "all"; sparse=true) == [1, 1, 9, 9, 9]
    create_array("large.nc", "large", Int16, (2,); fill_value=300, format=:netcdf4) do stored
        @test_throws "does not fit" read!(stored, zeros(Int8, 2))
        @test read!(stored, zeros(Int8, 2); saturate=true) == [127, 127]
    end
    @test create_array(stored -> (stored[] = 2im; stored[]), "scalar.zarr", "", ComplexF64, ()) === 2.0im
end

@testset "many selections, and types that Julia lacks" begin
    header = """{"b":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]},"i":{"dtype":"I8","shape":[2,2],"data_offsets":[4,8]}}"""
    write("model.safetensors", UInt64(sizeof(header)), header, UInt16[0x3fc0, 0xc000], Int8[1, 2, 3, 4])
    model, floats, row = KvikIO.open_arrays("model.safetensors"), zeros(Float32, 2), zeros(Int, 3)
    @test fetch(KvikIO.read_many!([(model["b"], floats), (model["i"], row, 2, [2, 1, 2])])) == 32
    @test (floats, row, model["b"][2]) == ([1.5, -2], [4, 2, 4], -2)

    header = "{'descr': [('a', '<i2'), ('b', '<i2')], 'fortran_order': False, 'shape': (2,)}"
    write("pairs.npy", 0x93, "NUMPY", 0x0001, UInt16(sizeof(header)), header, Int16[1, 2, 3, 4])
    open_array("pairs.npy"; mode="r+") do stored
        wait(KvikIO.write_many([(stored, [(Int16(5), Int16(6))], [1])]))
        @test read!(stored, Vector{NTuple{2,Int16}}(undef, 2)) == [(5, 6), (3, 4)]
        @test stored[2] === (0x03, 0x00, 0x04, 0x00) && KvikIO.fill_value(stored) === (0x00, 0x00, 0x00, 0x00)
        @test occursin("itemsize", KvikIO.type_description(stored))
    end
end
