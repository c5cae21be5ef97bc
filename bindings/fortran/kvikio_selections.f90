! Moves a Fortran array to and from a selection of a stored array. Each array of characters is a C descriptor.
module kvikio_selections
  use, intrinsic :: iso_c_binding
  use kvikio_arrays, only: get_info
  use kvikio_errors
  use kvikio_raw
  use kvikio_transfers, only: check_idle, io_options
  use kvikio_types
  use kvikio_views
  implicit none
  private
  public :: start_selection

contains

  !> Copies a descriptor's integers to `list`, unless the descriptor is absent. Returns false if it is not a list of
  !> integers of the same length.
  logical function read_integer_list(descriptor, list) result(is_good)
    character(kind=c_char), intent(in), optional :: descriptor(*)
    integer(c_int64_t), intent(inout) :: list(:)
    type(view) :: found
    integer(c_int32_t), pointer :: short
    integer(c_int64_t), pointer :: long
    type(c_ptr) :: entry
    integer :: axis
    is_good = .true.
    if (.not. present(descriptor)) return
    found = view_of(descriptor)
    is_good = any(element_type_of(descriptor) == [KVIKIO_TYPE_INT32, KVIKIO_TYPE_INT64])
    is_good = is_good .and. found%rank == 1 .and. max(found%extent(1), 0_c_int64_t) == size(list)
    do axis = 1, merge(size(list), 0, is_good)
      entry = transfer(transfer(found%address, 0_c_intptr_t) + (axis - 1)*found%stride(1), entry)
      call c_f_pointer(entry, short)
      call c_f_pointer(entry, long)
      if (found%element_size == 4) list(axis) = short
      if (found%element_size == 8) list(axis) = long
    end do
  end function

  type(outcome) function check_values(descriptor, values, rank) result(error)
    character(kind=c_char), intent(in) :: descriptor(*)
    type(view), intent(in) :: values
    integer, intent(in) :: rank
    if (element_type_of(descriptor) == 0) then
      error = bad_argument("`values` must be numbers, or logical(c_bool)")
    else if (is_assumed_size(values)) then
      error = bad_argument("the size of `values` is unknown: pass a section, such as a(:, 1:n)")
    else if (values%rank > rank) then
      error = bad_argument("`values` has more dimensions than the stored array")
    end if
  end function

  !> Checks the arguments, and starts the read or write of a selection.
  type(outcome) function start_selection(is_write, array, descriptor, future, start, step, unpack, stream, saturate) &
    result(result)
    logical, intent(in) :: is_write
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), intent(in) :: descriptor(*)
    type(kvikio_future), intent(inout) :: future
    character(kind=c_char), intent(in), optional :: start(*), step(*), unpack(*), saturate(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(c_int64_t), dimension(KVIKIO_MAX_ARRAY_RANK), target :: starts, counts, steps, strides
    type(kvikio_array_info) :: info
    type(kvikio_selection) :: selection
    procedure(kvikio_array_pread), pointer :: submit
    type(view) :: values
    integer :: rank

    values = view_of(descriptor)
    result = get_info(array, info)
    rank = int(info%rank)
    if (result%status == KVIKIO_OK) result = check_idle(future)
    if (result%status == KVIKIO_OK) result = check_values(descriptor, values, rank)
    if (result%status /= KVIKIO_OK) return
    starts = 1
    steps = 1
    counts = 1
    strides = 0
    counts(rank:rank + 1 - values%rank:-1) = max(values%extent(:values%rank), 0_c_int64_t)
    strides(rank:rank + 1 - values%rank:-1) = values%stride(:values%rank)
    if (.not. all([read_integer_list(start, starts(rank:1:-1)), read_integer_list(step, steps(rank:1:-1))]) &
        .or. any(starts < 1)) then
      result = bad_argument("`start` and `step` each need an integer for each stored dimension, and indices start at 1")
    else if (.not. (present(start) .or. present(step)) .and. any(counts(:rank) /= info%shape(:rank))) then
      result = bad_argument("`values` does not have the stored array's shape: give `start` for a part of that")
    end if
    if (result%status /= KVIKIO_OK) return

    starts = starts - 1
    selection = kvikio_selection(rank=rank, start=c_loc(starts), count=c_loc(counts), step=c_loc(steps), &
                                 memory_stride=c_loc(strides), element_type=element_type_of(descriptor))
    if (is_true(unpack)) selection%flags = KVIKIO_SELECT_UNPACK
    if (is_true(saturate)) selection%flags = ior(selection%flags, KVIKIO_SELECT_SATURATE)
    submit => kvikio_array_pread
    if (is_write) submit => kvikio_array_pwrite
    ! No size limit is needed, since the counts are the buffer's own shape.
    result = checked(submit(array%handle, values%address, huge(0_c_size_t), selection, io_options(stream), future%handle))
    if (result%status == KVIKIO_OK) future%bytes = bytes_in(values)
  end function

  !> Returns the value of a logical of any kind, or false if it is absent.
  logical function is_true(descriptor)
    character(kind=c_char), intent(in), optional :: descriptor(*)
    integer(c_int8_t), pointer :: lowest
    type(view) :: found
    is_true = .false.
    if (.not. present(descriptor)) return
    found = view_of(descriptor)
    call c_f_pointer(found%address, lowest)
    is_true = btest(lowest, 0)
  end function

end module
