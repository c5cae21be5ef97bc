# A file, a stored array or a series, which tasks may share. Each subtype has a C `handle`, the number of `active_calls` that
# are using the handle, a `condition` that guards both, and its `requests` in flight.
abstract type SharedHandle end

# The files and arrays that the exit hook closes.
const OPEN_FILES = WeakKeyDict{SharedHandle,Nothing}()

Base.isopen(file::SharedHandle) = file.handle != C_NULL

# Returns the C handle, and holds off a close until `release_handle`. Throws if the file is closed.
function acquire_handle(file::SharedHandle)
    @lock file.condition begin
        isopen(file) || throw(ArgumentError("$(display_name(file)) is closed"))
        file.active_calls += 1
        return file.handle
    end
end

release_handle(file::SharedHandle) = @lock file.condition (file.active_calls -= 1) == 0 && notify(file.condition)

# Calls `use` with the C handle, and keeps other tasks from closing the file meanwhile.
function with_handle(use::F, file::SharedHandle) where {F}
    handle = acquire_handle(file)
    try
        return use(handle)
    finally
        release_handle(file)
    end
end

# Waits for the file's requests and calls, marks it closed, and passes its C handle to `closing`.
function close_with(closing::F, file::SharedHandle) where {F}
    wait_for_all(file.requests)
    handle = @lock file.condition begin
        taken, file.handle = file.handle, C_NULL
        while file.active_calls > 0
            wait(file.condition)
        end
        taken
    end
    closing(handle)
    return nothing
end

# Waits for the file's requests, and then makes a C call on its handle. The library would wait for them too, but
# would hold up this thread's other tasks.
function after_requests(call::F, file::SharedHandle, arguments...) where {F}
    wait_for_all(file.requests)
    with_handle(handle -> check(call(handle, arguments...)), file)
    return file
end

# Starts a sync or a publish, through a C function that takes the handle and the place for a future.
function start_on(call::F, file::SharedHandle) where {F}
    return with_handle(handle -> start_request(out -> call(handle, out), nothing, [file.requests], 0), file)
end
