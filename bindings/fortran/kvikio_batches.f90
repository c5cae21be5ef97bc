! Batches, which move many arrays in one request.
module kvikio_batches
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_futures
  use kvikio_raw
  use kvikio_transfers
  use kvikio_types
  implicit none
  private
  public :: read_items, write_items, read_items_async, write_items_async, snapshot_items

contains

  !> Checks the items, and starts the batch through the C function `submit`.
  type(outcome) function start_batch(submit, items, future, stream, is_snapshot) result(result)
    procedure(kvikio_read_batch) :: submit
    type(kvikio_batch_item), intent(in) :: items(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    logical, intent(in), optional :: is_snapshot
    type(kvikio_range), allocatable :: ranges(:)
    character(len=100) :: message
    integer :: at
    result = check_idle(future)
    if (result%status /= KVIKIO_OK) return
    allocate (ranges(size(items)))
    do at = 1, size(items)
      ranges(at) = items(at)%raw
      if (items(at)%is_contiguous) cycle
      write (message, "(a, i0, a)") "items(", at, ") is not a contiguous array of known size"
      result = bad_argument(message)
      return
    end do
    result = checked(submit(ranges, size(items, kind=c_size_t), io_options(stream, is_snapshot), future%handle))
    if (result%status == KVIKIO_OK) future%bytes = sum(ranges%size)
  end function

  type(outcome) function run_batch(submit, items, done) result(result)
    procedure(kvikio_read_batch) :: submit
    type(kvikio_batch_item), intent(in) :: items(:)
    integer(c_size_t), intent(out), optional :: done
    type(kvikio_future) :: future
    if (present(done)) done = 0
    result = start_batch(submit, items, future)
    if (result%status == KVIKIO_OK) result = wait_and_free(future, done)
  end function

  !> Reads all items, and waits. `done` gets the sum of their bytes.
  subroutine read_items(items, done, stat, errmsg)
    type(kvikio_batch_item), intent(in) :: items(:)
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(run_batch(kvikio_read_batch, items, done), stat, errmsg)
  end subroutine

  !> Writes all items, and waits. `done` gets the sum of their bytes.
  subroutine write_items(items, done, stat, errmsg)
    type(kvikio_batch_item), intent(in) :: items(:)
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(run_batch(kvikio_write_batch, items, done), stat, errmsg)
  end subroutine

  !> Starts reading all items as one request.
  subroutine read_items_async(items, future, stream, stat, errmsg)
    type(kvikio_batch_item), intent(in) :: items(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(start_batch(kvikio_read_batch, items, future, stream), stat, errmsg)
  end subroutine

  !> Starts writing all items as one request.
  subroutine write_items_async(items, future, stream, stat, errmsg)
    type(kvikio_batch_item), intent(in) :: items(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(start_batch(kvikio_write_batch, items, future, stream), stat, errmsg)
  end subroutine

  !> Copies all items, and writes the copies in the background.
  subroutine snapshot_items(items, stream, stat, errmsg)
    type(kvikio_batch_item), intent(in) :: items(:)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_future) :: future
    call report(start_batch(kvikio_write_batch, items, future, stream, .true.), stat, errmsg)
    call detach(future)
  end subroutine

end module
