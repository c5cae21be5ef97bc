# Starts a read or a write, through the C function `contiguous` or `strided` as the array's layout needs.
function transfer(contiguous::P, strided::S, file::File, array::AbstractArray;
                  offset::Union{Nothing,Integer}=nothing, global_size=nothing, start=nothing,
                  stream=stream_of(array), snapshot::Bool=false) where {P,S}
    kept = (roots(array), stream)
    (; address, bytes, run, dimensions, skipped, span) = Layout(array, global_size, start)
    function start_at(origin::Int64)
        at = check_offset(Int128(origin) + span) - span + (bytes == 0 ? 0 : skipped)
        return with_handle(file) do handle
            start_request(kept, [file.requests], bytes) do out
                isempty(dimensions) && return contiguous(handle, address, bytes, at, io_options(stream, snapshot), out)
                strided(handle, address, run, at, dimensions, length(dimensions), io_options(stream, snapshot), out)
            end
        end
    end
    offset === nothing || return start_at(check_offset(offset))
    @lock file.condition begin
        future = start_at(file.position)
        file.position += span
        return future
    end
end

"""
    read_async!(file, array; offset, global_size, start, stream)::Future

Starts filling any array that has a pointer and strides, in host or device memory.

- `offset` counts bytes. Without it, the transfer starts at the file's position, and advances that.
- With `global_size` and `start`, the file holds a larger array there, and `array` is its block whose
  first indices are `start`. The position advances past the larger array.
- With `stream`, it runs after the earlier work there, and later work waits for it.

`read!(file, array; ...)` also waits, and throws an `EOFError` if the file ends first.
"""
function read_async!(file::File, array::AbstractArray; keywords...)
    check_writable(array)
    return transfer(Raw.kvikio_file_pread, Raw.kvikio_file_pread_strided, file, array; keywords...)
end

"""
    write_async(file, array; offset, global_size, start, stream, snapshot=false)::Future

Starts writing an array, a string or a number, as [`read_async!`](@ref) starts reading. `write(file, array; ...)`
also waits, and returns the number of bytes.

A `snapshot` copies the array first, which is then free on return, or for later work on its stream.
"""
function write_async(file::File, array::AbstractArray; keywords...)
    return transfer(Raw.kvikio_file_pwrite, Raw.kvikio_file_pwrite_strided, file, array; keywords...)
end

write_async(file::File, text::AbstractString; keywords...) = write_async(file, codeunits(String(text)); keywords...)
write_async(file::File, number::Number; keywords...) = write_async(file, fill(number); keywords...)

function Base.read!(file::File, array::AbstractArray; keywords...)
    done, wanted = run_blocking(() -> read_async!(file, array; keywords...))
    done == wanted || throw(EOFError())
    return array
end

Base.read(file::File, ::Type{T}; keywords...) where {T<:Number} = read!(file, Array{T}(undef); keywords...)[]

function Base.write(file::File, data::Union{AbstractArray,AbstractString,Number}; keywords...)
    return first(run_blocking(() -> write_async(file, data; keywords...)))
end
