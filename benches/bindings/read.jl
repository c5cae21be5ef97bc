# Reads the file of read.f90 in Julia and in C by turns. Usage: julia read.jl LIBRARY_OF_IN_C
using KvikIO

const IN_C = abspath(ARGS[1])

peak_mib() = @ccall IN_C.peak_mib()::Int64
median(values) = sort(values)[(end + 1) ÷ 2]
in_julia(file, array) = read!(file, array; offset=0)

function in_c(file, array)
    address, bytes = pointer(array), sizeof(array)
    done = GC.@preserve array @ccall IN_C.read_in_c(file.handle::Ptr{Cvoid}, address::Ptr{Cvoid}, bytes::Csize_t)::Csize_t
    done == bytes || error("the read has failed")
end

function rate(read, file, array)
    fill!(array, 0)
    seconds = @elapsed read(file, array)
    (array === HOST ? HOST : copyto!(HOST, array))[end] == size(array, 2) || error("the bytes are wrong")
    return sizeof(array) / seconds / 1e9
end

const HOST = zeros(Int64, 2^13, 2^14)

KvikIO.open("bindings.bin") do file
    on_gpu = KvikIO.device_count() > 0
    array = on_gpu ? KvikIO.Buffer(HOST) : HOST
    # These calls compile the code first, so that the compiler's memory is not counted.
    in_c(file, array)
    foreach(part -> in_julia(file, part), (view(array, 2:3, :), similar(HOST, 1, 1)))
    peak = peak_mib()
    rates = [rate(read, file, array) for read in (in_c, in_julia), _ in 1:31]
    in_julia(file, view(array, 2:2^13, :))
    c, julia = median.(eachrow(rates))
    shown(number) = round(number; digits=3)
    println("Julia $VERSION, $(on_gpu ? "device" : "host") memory: $(shown(julia)) GB/s, C $(shown(c)) GB/s, ",
            "ratio $(shown(julia / c)); with a view's read, it added $(peak_mib() - peak) MiB")
end
