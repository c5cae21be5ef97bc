@testset "every export is bound" begin
    symbols = [Symbol(split(line)[2]) for line in eachline(joinpath(@__DIR__, "../abi/baseline.txt")) if startswith(line, "function")]
    @test filter(name -> !isdefined(Raw, name), symbols) == []
    @test unsafe_string(Raw.kvikio_version()) == Raw.KVIKIO_RS_VERSION == string(pkgversion(KvikIO))
end

@testset "structs are laid out as in C" begin
    lines = split.(readlines("layouts.txt"))
    @test length(lines) > 100
    for (name, member, offset, size) in lines
        type = getfield(Raw, Symbol(name))
        @test (fieldoffset(type, Base.fieldindex(type, Symbol(member))), sizeof(type)) == parse.(Int, (offset, size))
        member == "struct_size" && @test type().struct_size == sizeof(type)
    end
end

@testset "settings" begin
    KvikIO.setting!(:task_size, "2M")
    @test KvikIO.setting(Int, "KVIKIO_TASK_SIZE") == 2 << 20
    KvikIO.setting!(:task_size, "")
    KvikIO.setting!(:mmap_register, true)
    @test KvikIO.setting(:mmap_register) == "ON"
    @test_throws "colour" KvikIO.setting(:colour)
    @test_throws "negative" KvikIO.setting!(:gds_threshold, -1)
end
