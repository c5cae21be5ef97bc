const Name = Union{AbstractString,Symbol}

"""
    setting(name)::String
    setting(Int, name)::Int

Returns a setting, by the name of its environment variable, in any case, with or without `KVIKIO_`.
"""
function setting(name::Name)
    buffer, needed = Vector{UInt8}(undef, 4096), Ref{Csize_t}(0)
    while (status = Raw.kvikio_context_get_text(C_NULL, name, buffer, length(buffer), needed)) != Raw.KVIKIO_OK
        needed[] < length(buffer) && check(status)
        resize!(buffer, needed[] + 1)
    end
    return String(resize!(buffer, needed[]))
end

setting(::Type{Int}, name::Name) = Int(produce(UInt64, Raw.kvikio_context_get_number, C_NULL, name))

"""
    setting!(name, value)

Changes a setting for later requests. Text is read as in the environment, and `""` restores the default.
"""
setting!(name::Name, value::Name) = check(Raw.kvikio_context_set_text(C_NULL, name, value))

function setting!(name::Name, value::Integer)
    value < 0 && throw(ArgumentError("the setting $name cannot be negative"))
    return check(Raw.kvikio_context_set_number(C_NULL, name, value))
end

"""
    counter(name)::Int

Returns one of the library's counters, such as `"read.bounce.bytes"`.
"""
counter(name::Name) = Int(produce(UInt64, Raw.kvikio_context_get_counter, C_NULL, name))

"""
    reserve_snapshots(bytes)

Allocates memory for snapshots ahead of time: so much on the host, and the device's budget.
"""
reserve_snapshots(bytes::Integer) = check(Raw.kvikio_context_reserve_snapshots(C_NULL, bytes))
