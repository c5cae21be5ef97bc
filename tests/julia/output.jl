using KvikIO: add_field!, end_step!, open_series

@testset "snapshots" begin
    KvikIO.reserve_snapshots(1000)
    file, bytes, copies = KvikIO.open("snapshots", "w"; atomic=true), UInt8.(1:6), KvikIO.counter("snapshot.host.copies")
    KvikIO.write_async(file, view(bytes, 6:-2:1); snapshot=true)
    KvikIO.write_batch([(file, bytes, 3)]; snapshot=true)
    fill!(bytes, 0)
    @test fetch.([KvikIO.sync_async(file), KvikIO.publish_async(file)]) == [0, 0]
    close(file)
    @test (read("snapshots"), KvikIO.counter("snapshot.host.copies") - copies) == ([6, 4, 2, 1, 2, 3, 4, 5, 6], 2)
end

@testset "growing $store" for store in ("grows.zarr", "grows.h5")
    stored = KvikIO.create_array(store, "a", Int, (2, 1); unlimited=(1, 2), fill_value=-1)
    reader = KvikIO.open_array(store, "a"; mode="r+")
    KvikIO.write_async(stored, [1; 2;;]; snapshot=true)
    append!(stored, [3 5; 4 6])
    KvikIO.append_async!(stored, [7, 8, 9]; dims=1)
    @test_throws "the new elements have the shape" append!(stored, [1, 2])
    @test size(resize!(stored, 3, 4)) == (3, 4)
    KvikIO.update_attributes!(stored, """{"units":"K"}""")
    KvikIO.update_attributes!(store, "", """{"title":"x"}""")
    wait(KvikIO.sync_async(stored))
    @test read(KvikIO.refresh!(reader)) == [1 3 5 -1; 2 4 6 -1; 7 8 9 -1]
    @test (KvikIO.attributes(reader), KvikIO.list_group(store).attributes) == ("""{"units":"K"}""", """{"title":"x"}""")
    close.((stored, reader))
end

@testset "series" begin
    padded = reshape(1:12, 4, 3) |> collect
    @test_throws "diverged" open_series("series.zarr"; keep_last=3) do series
        add_field!(series, "u", Int, (3, 2), 2:3, 2:2; halo=1, compression=:zstd)
        add_field!(series, "count", Int, ())
        @test_throws "int64, and the buffer float64" put!(series, "u", float.(padded))
        for step in 1:4
            put!(series, "u", step < 3 ? padded : view(padded, 3:-1:2, 2:2))
            put!(series, "count", step)
            end_step!(series, step / 2)
        end
        error("diverged")
    end
    open_series("series.zarr") do series
        add_field!(add_field!(series, "u", Int, (3, 2)), "count", Int, ())
        KvikIO.rewind!(series, 1.75)
        @test (length(series), KvikIO.step_time(series), read!(series, "count", fill(0))[]) == (2, 1.5, 3)
        @test read!(series, "u", ones(Int, 3, 2)) == [0 0; 0 7; 0 6]
        @test read!(series, "u", ones(Int, 3, 2); step=1) == [0 0; 0 6; 0 7]
        @test_throws BoundsError KvikIO.step_time(series, 0)
        KvikIO.sync(series)
    end
end
