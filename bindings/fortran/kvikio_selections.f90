! Moves Fortran arrays to and from selections of stored arrays. Each array of characters is a C descriptor.
module kvikio_selections
  use, intrinsic :: iso_c_binding
  use kvikio_arrays, only: get_info
  use kvikio_errors
  use kvikio_futures, only: check_idle, detach, wait_and_free
  use kvikio_raw
  use kvikio_transfers, only: io_options
  use kvikio_types
  use kvikio_views
  implicit none
  private
  public :: start_selection, part_of, read_parts, write_parts, read_parts_async, write_parts_async
  public :: start_parts, snapshot_parts, owned_layout, fill_layout, is_true

  !> A kvikio_selection that describes a buffer, with the lists that it points to.
  type :: owned_layout
    type(kvikio_selection) :: raw
    integer(c_int64_t) :: counts(max_rank), strides(max_rank)
  end type

contains

  !> Describes `values` as a buffer of the rank `rank`. Dimensions that it lacks are its last, and have the length 1.
  type(outcome) function fill_layout(layout, descriptor, rank) result(result)
    type(owned_layout), intent(out), target :: layout
    character(kind=c_char), intent(in) :: descriptor(*)
    integer, intent(in) :: rank
    type(view) :: values
    values = view_of(descriptor)
    if (is_assumed_size(values)) result = bad_argument("the size of `values` is unknown: pass a section, such as a(:, 1:n)")
    if (values%rank > rank .or. rank > max_rank) result = bad_argument("`values` has more dimensions than the stored array")
    if (element_type_of(descriptor) == 0) result = bad_argument("`values` must be numbers, or logical(c_bool)")
    if (result%status /= KVIKIO_OK) return
    layout%counts(rank:1:-1) = max(values%extent(:rank), 0_c_int64_t)
    layout%strides(rank:1:-1) = values%stride(:rank)
    layout%raw = kvikio_selection(rank=rank, count=c_loc(layout%counts), memory_stride=c_loc(layout%strides), &
                                  element_type=element_type_of(descriptor))
  end function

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

  !> Describes a selection. Wrong arguments are noted in the part, and reported when it is moved.
  type(kvikio_array_part) function part_of(array, descriptor, start, step, unpack, saturate) result(part)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), intent(in) :: descriptor(*)
    character(kind=c_char), intent(in), optional :: start(*), step(*), unpack(*), saturate(*)
    character(len=size(part%problem)) :: problem
    type(kvikio_array_info) :: info
    type(outcome) :: found
    type(view) :: values
    integer :: rank

    values = view_of(descriptor)
    found = get_info(array, info)
    rank = int(info%rank)
    part = kvikio_array_part(array%handle, values%address, info%rank, element_type=element_type_of(descriptor))
    if (info%element_type == KVIKIO_TYPE_OPAQUE .and. values%element_size == info%element_size) then
      part%element_type = KVIKIO_TYPE_OPAQUE
    end if
    problem = ""
    if (found%status /= KVIKIO_OK) then
      problem = "the array is not open"
    else if (part%element_type == 0) then
      problem = "`values` must be numbers, logical(c_bool), or of the size of the stored array's opaque elements"
    else if (is_assumed_size(values)) then
      problem = "the size of `values` is unknown: pass a section, such as a(:, 1:n)"
    else if (values%rank > rank) then
      problem = "`values` has more dimensions than the stored array"
    else
      part%counts(rank:rank + 1 - values%rank:-1) = max(values%extent(:values%rank), 0_c_int64_t)
      part%strides(rank:rank + 1 - values%rank:-1) = values%stride(:values%rank)
      part%bytes = bytes_in(values)
      if (.not. all([read_integer_list(start, part%starts(rank:1:-1)), read_integer_list(step, part%steps(rank:1:-1))]) &
          .or. any(part%starts < 1)) then
        problem = "`start` and `step` each need an integer for each stored dimension, and indices start at 1"
      else if (.not. (present(start) .or. present(step)) .and. any(part%counts(:rank) /= info%shape(:rank))) then
        problem = "`values` does not have the stored array's shape: give `start` for a part of that"
      end if
    end if
    part%problem = transfer(problem, part%problem)
    part%starts = part%starts - 1
    if (is_true(unpack)) part%flags = KVIKIO_SELECT_UNPACK
    if (is_true(saturate)) part%flags = ior(part%flags, KVIKIO_SELECT_SATURATE)
  end function

  !> Starts reading or writing the parts, as one request.
  type(outcome) function start_parts(is_write, parts, future, stream, is_snapshot) result(result)
    logical, intent(in) :: is_write
    type(kvikio_array_part), intent(in), target :: parts(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    logical, intent(in), optional :: is_snapshot
    type(kvikio_selection), allocatable, target :: selections(:)
    type(kvikio_array_item), allocatable :: items(:)
    procedure(kvikio_array_pread_many), pointer :: submit
    character(len=size(parts(1)%problem)) :: problem
    character(len=20) :: which
    integer :: at

    result = check_idle(future)
    if (result%status /= KVIKIO_OK) return
    allocate (selections(size(parts)), items(size(parts)))
    do at = 1, size(parts)
      problem = transfer(parts(at)%problem, problem)
      if (problem /= "") then
        write (which, "(a, i0, a)") "parts(", at, "):"
        if (size(parts) == 1) which = ""
        result = bad_argument(trim(adjustl(trim(which)//" "//problem)))
        return
      end if
      selections(at) = kvikio_selection(flags=parts(at)%flags, rank=parts(at)%rank, start=c_loc(parts(at)%starts), &
                                        count=c_loc(parts(at)%counts), step=c_loc(parts(at)%steps), &
                                        memory_stride=c_loc(parts(at)%strides), element_type=parts(at)%element_type)
      ! No size limit is needed, since the counts are the buffer's own shape.
      items(at) = kvikio_array_item(parts(at)%array, parts(at)%address, huge(0_c_size_t), c_loc(selections(at)))
    end do
    submit => kvikio_array_pread_many
    if (is_write) submit => kvikio_array_pwrite_many
    result = checked(submit(items, size(parts, kind=c_size_t), io_options(stream, is_snapshot), future%handle))
    if (result%status == KVIKIO_OK) future%bytes = sum(parts%bytes)
  end function

  !> Checks the arguments, and starts the read or write of one selection.
  type(outcome) function start_selection(is_write, array, descriptor, future, start, step, unpack, stream, saturate)
    logical, intent(in) :: is_write
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), intent(in) :: descriptor(*)
    type(kvikio_future), intent(inout) :: future
    character(kind=c_char), intent(in), optional :: start(*), step(*), unpack(*), saturate(*)
    type(kvikio_stream), intent(in), optional :: stream
    start_selection = start_parts(is_write, [part_of(array, descriptor, start, step, unpack, saturate)], future, stream)
  end function

  type(outcome) function run_parts(is_write, parts) result(result)
    logical, intent(in) :: is_write
    type(kvikio_array_part), intent(in) :: parts(:)
    type(kvikio_future) :: future
    result = start_parts(is_write, parts, future)
    if (result%status == KVIKIO_OK) result = wait_and_free(future)
  end function

  !> Reads all parts as one request, and waits.
  subroutine read_parts(parts, stat, errmsg)
    type(kvikio_array_part), intent(in) :: parts(:)
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(run_parts(.false., parts), stat, errmsg)
  end subroutine

  !> Starts reading all parts as one request.
  subroutine read_parts_async(parts, future, stream, stat, errmsg)
    type(kvikio_array_part), intent(in) :: parts(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(start_parts(.false., parts, future, stream), stat, errmsg)
  end subroutine

  !> Writes all parts as one request, and waits.
  subroutine write_parts(parts, stat, errmsg)
    type(kvikio_array_part), intent(in) :: parts(:)
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(run_parts(.true., parts), stat, errmsg)
  end subroutine

  !> Starts writing all parts as one request.
  subroutine write_parts_async(parts, future, stream, stat, errmsg)
    type(kvikio_array_part), intent(in) :: parts(:)
    type(kvikio_future), intent(inout) :: future
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(start_parts(.true., parts, future, stream), stat, errmsg)
  end subroutine

  !> Copies all parts, and writes the copies in the background.
  subroutine snapshot_parts(parts, stream, stat, errmsg)
    type(kvikio_array_part), intent(in) :: parts(:)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_future) :: future
    call report(start_parts(.true., parts, future, stream, .true.), stat, errmsg)
    call detach(future)
  end subroutine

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
