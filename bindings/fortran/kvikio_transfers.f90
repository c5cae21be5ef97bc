! Runs planned transfers, and holds the forms of kvikio_read and kvikio_write that take a c_ptr.
module kvikio_transfers
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_futures
  use kvikio_plans
  use kvikio_raw
  use kvikio_types
  implicit none
  private
  public :: run_transfer, start_transfer, io_options
  public :: read_pointer, write_pointer, read_pointer_async, write_pointer_async, snapshot_pointer

  !> These are the values of an argument `is_write`.
  logical, parameter, public :: reading = .false., writing = .true.

contains

  !> Returns the C options for a transfer, which is on `stream` if that is present.
  type(kvikio_io_options) function io_options(stream, is_snapshot)
    type(kvikio_stream), intent(in), optional :: stream
    logical, intent(in), optional :: is_snapshot
    io_options = kvikio_io_options()
    if (present(stream)) io_options = kvikio_io_options(flags=KVIKIO_IO_ON_STREAM, stream=stream%handle)
    if (.not. present(is_snapshot)) return
    if (is_snapshot) io_options%flags = ior(io_options%flags, KVIKIO_IO_SNAPSHOT)
  end function

  !> Starts a planned transfer, stores it in `future`, and advances the file's position.
  type(outcome) function start_transfer(is_write, file, planned, future, stream, is_snapshot) result(result)
    logical, intent(in) :: is_write
    type(kvikio_file), intent(inout) :: file
    type(plan), intent(in) :: planned
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    logical, intent(in), optional :: is_snapshot
    procedure(kvikio_file_pread), pointer :: contiguous_call
    procedure(kvikio_file_pread_strided), pointer :: strided_call
    result = planned%error
    if (result%status == KVIKIO_OK) result = check_idle(future)
    if (result%status /= KVIKIO_OK) return
    contiguous_call => kvikio_file_pread
    strided_call => kvikio_file_pread_strided
    if (is_write) contiguous_call => kvikio_file_pwrite
    if (is_write) strided_call => kvikio_file_pwrite_strided
    if (planned%rank == 0) then
      result = checked(contiguous_call(file%handle, planned%address, planned%bytes, planned%offset, &
                                       io_options(stream, is_snapshot), future%handle))
    else
      result = checked(strided_call(file%handle, planned%address, planned%run, planned%offset, planned%dimensions, &
                                    planned%rank, io_options(stream, is_snapshot), future%handle))
    end if
    if (result%status /= KVIKIO_OK) return
    future%bytes = planned%bytes
    if (planned%next_position >= 0) file%position = planned%next_position
  end function

  !> Runs a planned transfer to its end, and advances the file's position.
  type(outcome) function run_transfer(is_write, file, planned, done) result(result)
    logical, intent(in) :: is_write
    type(kvikio_file), intent(inout) :: file
    type(plan), intent(in) :: planned
    integer(c_size_t), intent(out), optional :: done
    type(kvikio_future) :: future
    integer(c_size_t) :: moved
    integer(c_int32_t) :: status
    if (present(done)) done = 0
    if (planned%error%status /= KVIKIO_OK .or. planned%rank > 0) then
      result = start_transfer(is_write, file, planned, future)
      if (result%status == KVIKIO_OK) result = wait_and_free(future, done)
      return
    end if
    moved = 0
    if (is_write) then
      status = kvikio_file_write(file%handle, planned%address, planned%bytes, planned%offset, moved)
    else
      status = kvikio_file_read(file%handle, planned%address, planned%bytes, planned%offset, moved)
    end if
    result = check_count(status, moved, planned%bytes, done)
    if (status /= KVIKIO_ERROR_INVALID_ARGUMENT .and. planned%next_position >= 0) file%position = planned%next_position
  end function

  !> Reads `bytes` bytes to a host or device address, and waits.
  subroutine read_pointer(file, pointer, bytes, offset, done, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    type(c_ptr), intent(in) :: pointer
    integer(c_size_t), intent(in) :: bytes
    integer(c_int64_t), intent(in), optional :: offset
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(plan) :: planned
    planned = plan_range(file, pointer, bytes, offset)
    call report(run_transfer(reading, file, planned, done), stat, errmsg)
  end subroutine

  !> Writes `bytes` bytes from a host or device address, and waits.
  subroutine write_pointer(file, pointer, bytes, offset, done, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    type(c_ptr), intent(in) :: pointer
    integer(c_size_t), intent(in) :: bytes
    integer(c_int64_t), intent(in), optional :: offset
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(plan) :: planned
    planned = plan_range(file, pointer, bytes, offset)
    call report(run_transfer(writing, file, planned, done), stat, errmsg)
  end subroutine

  !> Starts reading `bytes` bytes to a host or device address.
  subroutine read_pointer_async(file, pointer, bytes, future, offset, stream, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    type(c_ptr), intent(in) :: pointer
    integer(c_size_t), intent(in) :: bytes
    type(kvikio_future), intent(inout) :: future
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(plan) :: planned
    planned = plan_range(file, pointer, bytes, offset)
    call report(start_transfer(reading, file, planned, future, stream), stat, errmsg)
  end subroutine

  !> Starts writing `bytes` bytes from a host or device address.
  subroutine write_pointer_async(file, pointer, bytes, future, offset, stream, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    type(c_ptr), intent(in) :: pointer
    integer(c_size_t), intent(in) :: bytes
    type(kvikio_future), intent(inout) :: future
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(plan) :: planned
    planned = plan_range(file, pointer, bytes, offset)
    call report(start_transfer(writing, file, planned, future, stream), stat, errmsg)
  end subroutine

  !> Copies `bytes` bytes from a host or device address, and writes the copy in the background.
  subroutine snapshot_pointer(file, pointer, bytes, offset, stream, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    type(c_ptr), intent(in) :: pointer
    integer(c_size_t), intent(in) :: bytes
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_future) :: future
    type(plan) :: planned
    planned = plan_range(file, pointer, bytes, offset)
    call report(start_transfer(writing, file, planned, future, stream, .true.), stat, errmsg)
    call detach(future)
  end subroutine

end module
