# A C future, with the Julia objects that must stay alive until it ends.
mutable struct Request
    const handle::Ptr{Raw.kvikio_future}
    # The arrays and the stream that the library uses until the request ends.
    roots::Any
    # The sets that hold the request until it ends: IN_FLIGHT, and one for each of its files.
    const request_sets::Vector{Base.IdSet{Request}}
    @atomic has_released::Bool
end

# Keeps each running request reachable. A finalizer alone would not do: the arrays' own finalizers would run in the
# same collection.
const IN_FLIGHT = Base.IdSet{Request}()
const REQUEST_SETS_LOCK = ReentrantLock()
# A wait blocks this long before it yields, since a short request ends sooner than the event loop could report it.
const SPIN_NS = 100_000

function has_ended(request::Request, timeout_ns::Integer)
    status = GC.@preserve request Raw.kvikio_future_wait_any(Ref(request.handle), 1, timeout_ns, Ref{Csize_t}())
    return status != Raw.KVIKIO_NOT_READY
end

function wait_for_signal(request::Request)
    # Julia code on one of the library's threads could deadlock, so libuv gets the call.
    signal = Base.AsyncCondition()
    try
        check(Raw.kvikio_future_notify(request.handle, cglobal(:uv_async_send), signal.handle))
        wait(signal)
    catch
        # The library will still send the signal, so it must stay open until then.
        @async (wait(signal); close(signal))
        rethrow()
    end
    close(signal)
end

# Waits for the end of a request, and releases its arrays. A failure is left for `fetch` or `close` to report.
function wait_until_ended(request::Request)
    (@atomic request.has_released) && return
    while !has_ended(request, SPIN_NS)
        # Only thread 1 runs the event loop, and a task that could run elsewhere must not depend on it.
        current_task().sticky && Threads.threadid() == 1 ? wait_for_signal(request) : yield()
    end
    @lock REQUEST_SETS_LOCK foreach(request_set -> delete!(request_set, request), request.request_sets)
    request.roots = nothing
    @atomic request.has_released = true
    return nothing
end

# Waits for the requests that are in the set now.
wait_for_all(request_set::Base.IdSet{Request}) = foreach(wait_until_ended, @lock REQUEST_SETS_LOCK collect(request_set))

"""
A transfer that has been started. `wait` and `fetch` let other tasks run, and throw its failure. `fetch`
gives the number of bytes, which is short if a read met the end of the file. `isready` does not wait.

Its arrays are kept until it ends, even if the future is dropped. Leave them alone until then.
"""
mutable struct Future
    const request::Request
    # The number of bytes that were asked for.
    const bytes::Int
    # The number of items, if the request is a batch.
    const items::Union{Nothing,Int}
end

# Calls `submit(out)`, which stores a C future in `out`, and returns the Future. `roots` stay alive until it ends.
function start_request(submit::F, roots, request_sets::Vector{Base.IdSet{Request}}, bytes::Int, items=nothing) where {F}
    return disable_sigint() do
        handle = GC.@preserve roots produce(Ptr{Raw.kvikio_future}, submit)
        request = Request(handle, roots, push!(request_sets, IN_FLIGHT), false)
        finalizer(garbage -> IS_EXITING[] || Raw.kvikio_future_detach(garbage.handle), request)
        @lock REQUEST_SETS_LOCK foreach(request_set -> push!(request_set, request), request_sets)
        finalizer(Future(request, bytes, items)) do garbage
            (@atomic garbage.request.has_released) || IS_EXITING[] || Threads.@spawn wait_until_ended(garbage.request)
        end
    end
end

function Base.fetch(future::Future)
    wait_until_ended(future.request)
    return Int(GC.@preserve future produce(Csize_t, Raw.kvikio_future_wait, future.request.handle))
end

Base.wait(future::Future) = (fetch(future); future)
Base.isready(future::Future) = has_ended(future.request, 0)

function Base.show(io::IO, future::Future)
    print(io, "KvikIO.Future(", future.bytes, " bytes, ", isready(future) ? "ended" : "running", ")")
end

"""
    cancel(future)

Drops the work that has not started. Wait for the future before you use its arrays.
"""
cancel(future::Future) = GC.@preserve future check(Raw.kvikio_future_cancel(future.request.handle))

# Starts a transfer, waits, and returns the bytes moved and the bytes asked for. After an interrupt it cancels and
# waits, so that the array is the caller's again.
function run_blocking(start::F) where {F}
    started = Ref{Future}()
    try
        disable_sigint(() -> started[] = start())
        return fetch(started[]), started[].bytes
    catch
        isassigned(started) && (cancel(started[]); wait_until_ended(started[].request))
        rethrow()
    end
end
