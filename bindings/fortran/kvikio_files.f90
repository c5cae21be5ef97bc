! Opens, syncs, publishes and closes files.
module kvikio_files
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_futures, only: check_idle
  use kvikio_raw
  use kvikio_types, only: kvikio_file, kvikio_future
  implicit none
  private
  public :: open_file, kvikio_size, sync_file, kvikio_publish, close_file, sync_file_async, kvikio_publish_async

  !> Gives an atomic file its path, or renames a temporary file to `path`, in one step.
  interface kvikio_publish
    module procedure publish_file, publish_path
  end interface

contains

  !> Does what `checked` does, with a clearer message if the file is not open.
  type(outcome) function checked_on_file(file, status)
    type(kvikio_file), intent(in) :: file
    integer(c_int32_t), intent(in) :: status
    checked_on_file = checked(status)
    if (.not. c_associated(file%handle)) checked_on_file = not_open()
  end function

  !> Opens a path or a URL. `mode` is as for C's fopen, and "r" by default.
  subroutine open_file(file, path, mode, atomic, truncate, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    character(len=*), intent(in) :: path
    character(len=*), intent(in), optional :: mode
    logical, intent(in), optional :: atomic, truncate
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:, kind=c_char), allocatable :: c_mode
    type(kvikio_file_options) :: options
    if (c_associated(file%handle)) then
      call report(bad_argument("open "//trim(path)//": `file` is open already"), stat, errmsg)
      return
    end if
    if (present(atomic)) then
      if (atomic) options%flags = KVIKIO_OPEN_ATOMIC
    end if
    if (present(truncate)) then
      if (.not. truncate) options%flags = ior(options%flags, KVIKIO_OPEN_NO_TRUNCATE)
    end if
    file%position = 0
    call c_string_or(mode, "r", c_mode)
    call kvikio_check(kvikio_file_open(c_string(path), c_mode, options, file%handle), stat, errmsg)
  end subroutine

  !> Gives the file's current size in bytes.
  subroutine kvikio_size(file, bytes, stat, errmsg)
    type(kvikio_file), intent(in) :: file
    integer(c_int64_t), intent(out) :: bytes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    bytes = 0
    call report(checked_on_file(file, kvikio_file_size(file%handle, bytes)), stat, errmsg)
  end subroutine

  !> Waits for the file's writes, and makes them durable.
  subroutine sync_file(file, stat, errmsg)
    type(kvikio_file), intent(in) :: file
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(checked_on_file(file, kvikio_file_sync(file%handle)), stat, errmsg)
  end subroutine

  !> Starts what kvikio_sync does.
  subroutine sync_file_async(file, future, stat, errmsg)
    type(kvikio_file), intent(in) :: file
    type(kvikio_future), intent(inout) :: future
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    result = check_idle(future)
    if (result%status == KVIKIO_OK) result = checked_on_file(file, kvikio_file_start_sync(file%handle, future%handle))
    call report(result, stat, errmsg)
  end subroutine

  !> Starts what kvikio_publish does.
  subroutine kvikio_publish_async(file, future, stat, errmsg)
    type(kvikio_file), intent(in) :: file
    type(kvikio_future), intent(inout) :: future
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    result = check_idle(future)
    if (result%status == KVIKIO_OK) result = checked_on_file(file, kvikio_file_start_publish(file%handle, future%handle))
    call report(result, stat, errmsg)
  end subroutine

  subroutine publish_file(file, stat, errmsg)
    type(kvikio_file), intent(in) :: file
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(checked_on_file(file, kvikio_file_publish(file%handle)), stat, errmsg)
  end subroutine

  subroutine publish_path(temporary, path, stat, errmsg)
    character(len=*), intent(in) :: temporary, path
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_path_publish(c_string(temporary), c_string(path)), stat, errmsg)
  end subroutine

  !> Closes the file, and resets the variable even after a failure.
  subroutine close_file(file, stat, errmsg)
    type(kvikio_file), intent(inout) :: file
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_file_close(file%handle), stat, errmsg)
    file = kvikio_file()
  end subroutine

end module
