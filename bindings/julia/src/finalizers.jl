# Finalizers do nothing once the exit hook has set this.
const IS_EXITING = Threads.Atomic{Bool}(false)
const RELEASES_UNDER_WAY = Threads.Atomic{Int}(0)

# Calls `release`, and logs a failure, since there is no caller to throw it to.
function release_or_log(release::F, object) where {F}
    try
        release(object)
    catch failure
        @error "KvikIO: a failure that nothing has reported" exception = failure
    end
end

# Gives the object a finalizer that calls `release` in a new task. A finalizer itself may neither wait nor replace
# its thread's last error.
function release_when_collected(release::F, object) where {F}
    return finalizer(object) do garbage
        IS_EXITING[] && return
        Threads.atomic_add!(RELEASES_UNDER_WAY, 1)
        Threads.@spawn try
            release_or_log(release, garbage)
        finally
            Threads.atomic_sub!(RELEASES_UNDER_WAY, 1)
        end
    end
end

# Calls `attempt`, and after a shortage collects garbage and tries once more. The collector knows nothing of file
# descriptors or of a buffer's size, so garbage may be what has used them up.
function retry_after_gc(attempt::F, is_shortage::S) where {F,S}
    try
        return attempt()
    catch failure
        failure isa KvikIOError && is_shortage(failure) || rethrow()
    end
    for _ in 1:2
        GC.gc()
        # The wait has a limit, since a release may itself wait for a stream.
        timedwait(() -> RELEASES_UNDER_WAY[] == 0, 2; pollint=0.001)
    end
    return attempt()
end
