! Waits for, polls and cancels requests.
module kvikio_futures
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: iostat_end
  use kvikio_errors
  use kvikio_raw
  use kvikio_types, only: kvikio_future
  implicit none
  private
  public :: kvikio_wait, kvikio_is_ready, kvikio_cancel, check_count, wait_and_free, detach, check_idle

contains

  !> Returns the outcome of a transfer. A short count is a failure, unless the caller takes the count in `done`.
  type(outcome) function check_count(status, moved, wanted, done) result(result)
    integer(c_int32_t), intent(in) :: status
    integer(c_size_t), intent(in) :: moved, wanted
    integer(c_size_t), intent(out), optional :: done
    character(len=100) :: message
    result = checked(status)
    if (present(done)) then
      done = moved
    else if (status == KVIKIO_OK .and. moved < wanted) then
      write (message, "(a, i0, a, i0, a)") "a read met the end of its file after ", moved, " of ", wanted, " bytes"
      result%status = iostat_end
      result%message = trim(message)
    end if
  end function

  !> Waits for the request, frees it, and resets the future.
  type(outcome) function wait_and_free(future, done) result(result)
    type(kvikio_future), intent(inout) :: future
    integer(c_size_t), intent(out), optional :: done
    integer(c_size_t) :: moved
    integer(c_int32_t) :: status
    moved = 0
    status = KVIKIO_OK
    if (c_associated(future%handle)) status = kvikio_future_wait(future%handle, moved)
    result = check_count(status, moved, future%bytes, done)
    call kvikio_future_free(future%handle)
    future = kvikio_future()
  end function

  !> Fails if the future still holds a request.
  type(outcome) function check_idle(future)
    type(kvikio_future), intent(in) :: future
    check_idle = outcome()
    if (c_associated(future%handle)) check_idle = bad_argument("the future has a request: call kvikio_wait first")
  end function

  !> Lets a request go on without its future, so that the next sync or the close reports any failure.
  subroutine detach(future)
    type(kvikio_future), intent(inout) :: future
    call kvikio_future_detach(future%handle)
    future = kvikio_future()
  end subroutine

  !> Waits, and frees the future for another request. A future without a request returns at once.
  subroutine kvikio_wait(future, done, stat, errmsg)
    type(kvikio_future), intent(inout) :: future
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(wait_and_free(future, done), stat, errmsg)
  end subroutine

  !> Returns whether kvikio_wait would return at once.
  logical function kvikio_is_ready(future)
    type(kvikio_future), intent(in) :: future
    integer(c_size_t) :: which
    kvikio_is_ready = .true.
    if (.not. c_associated(future%handle)) return
    ! A poll would count a failed write as reported.
    kvikio_is_ready = kvikio_future_wait_any([future%handle], 1_c_size_t, 0_c_int64_t, which) /= KVIKIO_NOT_READY
  end function

  !> Drops the work that has not started. The future must still be waited for.
  subroutine kvikio_cancel(future)
    type(kvikio_future), intent(in) :: future
    if (c_associated(future%handle)) call kvikio_check(kvikio_future_cancel(future%handle))
  end subroutine

end module
