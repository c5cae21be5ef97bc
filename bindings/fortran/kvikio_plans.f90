! Works out where an array's bytes lie, in memory and in the file.
module kvikio_plans
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_raw, only: KVIKIO_OK, kvikio_dimension
  use kvikio_types, only: kvikio_file
  use kvikio_views
  implicit none
  private
  public :: plan, plan_range, plan_array

  !> The checked arguments of one transfer. It is contiguous if `rank` is 0, and otherwise strided.
  type :: plan
    !> If this holds a failure, the other components have no meaning.
    type(outcome) :: error
    type(c_ptr) :: address = c_null_ptr
    integer(c_size_t) :: bytes = 0
    integer(c_int64_t) :: offset = 0
    !> The file's position after the transfer, or -1 to leave it unchanged.
    integer(c_int64_t) :: next_position = -1
    !> The number of bytes that are consecutive in both memory and the file. `dimensions` repeat such runs.
    integer(c_size_t) :: run = 0
    integer(c_size_t) :: rank = 0
    type(kvikio_dimension) :: dimensions(max_rank)
  end type

  integer(c_int64_t), parameter :: largest = huge(0_c_int64_t)

contains

  !> Plans a contiguous transfer at `offset`, or at the file's position if that is absent.
  type(plan) function plan_range(file, address, bytes, offset) result(planned)
    type(kvikio_file), intent(in) :: file
    type(c_ptr), intent(in) :: address
    integer(c_size_t), intent(in) :: bytes
    integer(c_int64_t), intent(in), optional :: offset
    character(len=100) :: message
    planned%address = address
    planned%bytes = bytes
    planned%offset = file%position
    if (present(offset)) planned%offset = offset
    if (.not. c_associated(file%handle)) then
      planned%error = not_open()
    else if (min(bytes, planned%offset) < 0 .or. bytes > largest - max(planned%offset, 0_c_int64_t)) then
      write (message, "(a, i0, a, i0)") "no file has ", bytes, " bytes at offset ", planned%offset
      planned%error = bad_argument(message)
    else if (.not. present(offset)) then
      planned%next_position = planned%offset + bytes
    end if
  end function

  !> Plans the transfer of an array or section, which may be the block at `start` of a global array.
  type(plan) function plan_array(file, descriptor, global_shape, start, offset) result(planned)
    type(kvikio_file), intent(in) :: file
    character(kind=c_char), intent(in) :: descriptor(*)
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    type(view) :: array
    integer(c_int64_t) :: whole(max_rank), skipped(max_rank), stride(max_rank + 1)
    integer :: axis

    array = view_of(descriptor)
    if (is_c_ptr(descriptor)) then
      planned%error = bad_argument("a c_ptr needs the argument `bytes`")
    else if (.not. c_associated(array%address) .and. all(array%extent > 0)) then
      planned%error = bad_argument("the array is not allocated or associated")
    else if (is_assumed_size(array)) then
      planned%error = bad_argument("the array's size is unknown: pass a section, such as a(:, 1:n); &
                                   &if it may be empty, end it at max(last, first - 1)")
    else if (any(array%extent > 1 .and. abs(array%stride) < array%element_size)) then
      planned%error = bad_argument("the array's elements overlap: if it is polymorphic, pass it inside a select type")
    else if (present(global_shape) .neqv. present(start)) then
      planned%error = bad_argument("`global_shape` and `start` go together")
    else if (present(global_shape)) then
      planned%error = check_block(array, global_shape, start)
    end if
    if (planned%error%status /= KVIKIO_OK) return

    whole = max(array%extent, 0_c_int64_t)
    skipped = 0
    if (present(global_shape)) then
      whole(:array%rank) = global_shape
      skipped(:array%rank) = start - 1
    end if
    stride(1) = array%element_size
    do axis = 1, max_rank
      if (stride(axis) > largest/max(whole(axis), 1_c_int64_t)) then
        planned%error = bad_argument("`global_shape` has more bytes than any file")
        return
      end if
      stride(axis + 1) = stride(axis)*whole(axis)
    end do

    planned = plan_range(file, array%address, stride(max_rank + 1), offset)
    planned%bytes = bytes_in(array)
    if (planned%error%status /= KVIKIO_OK .or. planned%bytes == 0) return
    planned%offset = planned%offset + sum(skipped*stride(:max_rank))
    planned%run = array%element_size
    do axis = 1, array%rank
      call add_dimension(planned, kvikio_dimension(array%extent(axis), array%stride(axis), stride(axis)))
    end do
  end function

  type(outcome) function check_block(array, global_shape, start) result(error)
    type(view), intent(in) :: array
    integer(default_int), intent(in) :: global_shape(:), start(:)
    character(len=160) :: message
    integer(c_int64_t) :: last
    integer :: axis
    if (size(global_shape) /= array%rank .or. size(start) /= array%rank) then
      write (message, "(3(a, i0))") "the array has rank ", array%rank, ", `global_shape` has size ", &
        size(global_shape), " and `start` has size ", size(start)
      error = bad_argument(message)
      return
    end if
    do axis = 1, array%rank
      last = start(axis) + max(array%extent(axis), 0_c_int64_t) - 1
      if (start(axis) >= 1 .and. last <= global_shape(axis)) cycle
      write (message, "(4(a, i0))") "in dimension ", axis, ", the block ", start(axis), ":", last, &
        " leaves the global array's 1:", global_shape(axis)
      error = bad_argument(message)
      return
    end do
  end function

  !> Appends a dimension, merged with the previous one if possible, since a transfer allows fewer than Fortran.
  subroutine add_dimension(planned, next)
    type(plan), intent(inout) :: planned
    type(kvikio_dimension), intent(in) :: next
    if (next%count == 1) return
    if (planned%rank == 0) then
      if (next%memory_stride == planned%run .and. next%file_stride == planned%run) then
        planned%run = planned%run*next%count
        return
      end if
    else
      associate (last => planned%dimensions(planned%rank))
        if (next%memory_stride == last%count*last%memory_stride &
            .and. next%file_stride == last%count*last%file_stride) then
          last%count = last%count*next%count
          return
        end if
      end associate
    end if
    planned%rank = planned%rank + 1
    planned%dimensions(planned%rank) = next
  end subroutine

end module
