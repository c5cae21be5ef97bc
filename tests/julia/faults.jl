# These functions come from the library of faults in tests/double, which is preloaded.
hold(call, skip=0) = @ccall fault_hold(call::Cstring, skip::Clong)::Cvoid
calls(call) = @ccall fault_calls(call::Cstring)::Clong

# Stalls the library's threads in a system or driver call.
function holding(f, call)
    hold(call)
    try
        return f()
    finally
        hold(call, -1)
    end
end
