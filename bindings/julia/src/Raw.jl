"""
The C API, under its C names; kvikio.h documents it. Structs have keyword constructors, with zeros
and `struct_size` as defaults. The garbage collector can run during any call.
"""
module Raw

using Libdl: RTLD_LAZY, dlopen, dlsym

const SONAME = "libkvikio.so.1"
const LIBRARY = Ref(C_NULL)

# Returns the places where libkvikio may be, in the order to try them.
function library_paths()
    chosen = strip(get(ENV, "KVIKIO_LIBRARY", ""))
    isempty(chosen) || return [String(chosen)]
    paths = [SONAME]
    # CMake installs this file with the package.
    folder_file = joinpath(dirname(@__DIR__), "library_folder.txt")
    isfile(folder_file) && pushfirst!(paths, joinpath(dirname(folder_file), readchomp(folder_file), SONAME))
    command = Sys.which("kvikio")
    if command !== nothing
        prefix = dirname(dirname(realpath(command)))
        append!(paths, joinpath(prefix, folder, SONAME) for folder in ("lib", "lib64"))
    end
    return paths
end

# Returns the handle of libkvikio, which the first call loads.
function library()
    LIBRARY[] == C_NULL || return LIBRARY[]
    reasons = String[]
    for path in library_paths()
        try
            # Julia's default flags have RTLD_DEEPBIND, which would hide the library's I/O from preloaded profilers.
            return LIBRARY[] = dlopen(path, RTLD_LAZY)
        catch failure
            failure isa ErrorException || rethrow()
            push!(reasons, failure.msg)
        end
    end
    error("KvikIO cannot load its library: set KVIKIO_LIBRARY to the path of $SONAME\n", join(reasons, "\n"))
end

# Returns the expression for a C call during which the garbage collector may run.
function gc_safe_call(address, names, types, result)
    if VERSION >= v"1.12"
        arguments = map((name, type) -> :($name::$type), names, types)
        return :(@ccall gc_safe = true $(Expr(:$, address))($(arguments...))::$result)
    end
    # Nothing may allocate between entering and leaving, so the arguments are converted first.
    return quote
        $(map((name, type) -> :($name = Base.cconvert($type, $name)), names, types)...)
        GC.@preserve $(names...) begin
            plain = ($(map((name, type) -> :(Base.unsafe_convert($type, $name)), names, types)...),)
            state = ccall(:jl_gc_safe_enter, Int8, ())
            returned = ccall($address, $result, ($(types...),), $((:(plain[$at]) for at in eachindex(names))...))
            ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
            returned
        end
    end
end

# Defines a Julia function for a C function, whose symbol is looked up on the first call.
macro bind(declaration)
    call, result = declaration.args
    name, parameters... = call.args
    names = [parameter.args[1] for parameter in parameters]
    types = [parameter.args[2] for parameter in parameters]
    cache = Ref(C_NULL)
    return esc(quote
        function $name($(names...))
            $cache[] == C_NULL && ($cache[] = dlsym(library(), $(QuoteNode(name))))
            entry = $cache[]
            $(gc_safe_call(:entry, names, types, result))
        end
    end)
end

include("declarations.jl")

end
