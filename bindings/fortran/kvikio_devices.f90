! Allocates and copies memory, and manages streams.
module kvikio_devices
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_raw
  use kvikio_types, only: kvikio_stream
  use kvikio_views
  implicit none
  private
  public :: kvikio_allocate, kvikio_create_stream, kvikio_synchronize, free_memory, free_stream, copy_views

contains

  type(kvikio_memory_options) function memory_options(stream) result(options)
    type(kvikio_stream), intent(in), optional :: stream
    options = kvikio_memory_options()
    if (present(stream)) options = kvikio_memory_options(flags=KVIKIO_MEMORY_ON_STREAM, stream=stream%handle)
  end function

  !> Allocates memory of the kind `memory`, a KVIKIO_MEMORY_ constant. The default is KVIKIO_MEMORY_DEVICE.
  subroutine kvikio_allocate(pointer, bytes, memory, stream, stat, errmsg)
    type(c_ptr), intent(out) :: pointer
    integer(c_size_t), intent(in) :: bytes
    integer(c_int32_t), intent(in), optional :: memory
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: chosen
    pointer = c_null_ptr
    if (bytes < 0) then
      call report(bad_argument("`bytes` is negative"), stat, errmsg)
      return
    end if
    chosen = KVIKIO_MEMORY_DEVICE
    if (present(memory)) chosen = memory
    call kvikio_check(kvikio_memory_alloc(chosen, KVIKIO_DEVICE_CURRENT, bytes, memory_options(stream), pointer), &
                      stat, errmsg)
  end subroutine

  !> Frees memory from kvikio_allocate, in stream order if `stream` is present.
  subroutine free_memory(pointer, stream, stat, errmsg)
    type(c_ptr), intent(inout) :: pointer
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    result = checked(kvikio_memory_free(pointer, memory_options(stream)))
    if (result%status == KVIKIO_OK) pointer = c_null_ptr
    call report(result, stat, errmsg)
  end subroutine

  !> Copies one array to another. Fails unless both are contiguous, and agree in size and element size.
  type(outcome) function copy_views(to, from, stream) result(result)
    type(view), intent(in) :: to, from
    type(kvikio_stream), intent(in), optional :: stream
    character(len=160) :: message
    if (.not. (is_dense(to) .and. is_dense(from))) then
      result = bad_argument("a copy needs contiguous arrays of known size")
    else if (bytes_in(to) /= bytes_in(from) .or. to%element_size /= from%element_size) then
      write (message, "(4(a, i0))") "cannot copy ", bytes_in(from), " bytes in elements of ", from%element_size, &
        " to ", bytes_in(to), " bytes in elements of ", to%element_size
      result = bad_argument(message)
    else
      result = checked(kvikio_memory_copy(to%address, from%address, bytes_in(to), memory_options(stream)))
    end if
  end function

  !> Creates a stream on the current device. A non-blocking stream does not wait for the default stream.
  subroutine kvikio_create_stream(stream, non_blocking, stat, errmsg)
    type(kvikio_stream), intent(out) :: stream
    logical, intent(in), optional :: non_blocking
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_stream_options) :: options
    if (present(non_blocking)) then
      if (non_blocking) options%flags = KVIKIO_STREAM_NON_BLOCKING
    end if
    call kvikio_check(kvikio_stream_create(KVIKIO_DEVICE_CURRENT, options, stream%handle), stat, errmsg)
  end subroutine

  !> Waits for the work on `stream`, or on the default stream if that is absent.
  subroutine kvikio_synchronize(stream, stat, errmsg)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_stream) :: chosen
    if (present(stream)) chosen = stream
    call kvikio_check(kvikio_stream_synchronize(chosen%handle), stat, errmsg)
  end subroutine

  !> Destroys a stream from kvikio_create_stream.
  subroutine free_stream(stream, stat, errmsg)
    type(kvikio_stream), intent(inout) :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    result = checked(kvikio_stream_free(stream%handle))
    if (result%status == KVIKIO_OK) stream = kvikio_stream()
    call report(result, stat, errmsg)
  end subroutine

end module
