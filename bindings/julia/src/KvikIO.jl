# SPDX-License-Identifier: Apache-2.0
"""
File I/O to and from GPU and host memory, through libkvikio. Start with [`KvikIO.open`](@ref).
[`KvikIO.Raw`](@ref) has the whole C API.
"""
module KvikIO

using LinearAlgebra: Adjoint, Transpose

export KvikIOError

include("Raw.jl")
include("errors.jl")
include("finalizers.jl")
include("layouts.jl")
include("streams.jl")
include("futures.jl")
include("shared.jl")
include("files.jl")
include("transfers.jl")
include("batches.jl")
include("settings.jl")
include("memory.jl")
include("kernels.jl")
include("arrays.jl")
include("selections.jl")
include("groups.jl")
include("resizing.jl")
include("series.jl")

# `deepcopy` returns these objects themselves, since a copy would outlive the C handle.
Base.deepcopy_internal(shared::Union{SharedHandle,Future,Stream,Kernel,DeviceFunction}, ::IdDict) = shared

function __init__()
    atexit() do
        wait_for_all(IN_FLIGHT)
        foreach(file -> release_or_log(close_handle, file), collect(keys(OPEN_FILES)))
        IS_EXITING[] = true
    end
end

end
