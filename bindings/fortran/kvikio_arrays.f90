! Opens and describes stored arrays and groups. Each list here is the reverse of C's, and indices start at 1.
module kvikio_arrays
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_futures, only: check_idle
  use kvikio_raw
  use kvikio_types, only: kvikio_array, kvikio_future
  implicit none
  private
  public :: open_array, sync_array, close_array, get_info, kvikio_inquire, kvikio_block_count, kvikio_block, kvikio_list
  public :: reversed_list, sync_array_async

contains

  !> Checks a list of 32-bit or 64-bit integers, and puts it in C's order. `reversed` stays unallocated if the list
  !> is absent or wrong, or if `error` holds a failure already.
  subroutine reversed_list(list, what, rank, reversed, error)
    class(*), intent(in), optional :: list(:)
    character(len=*), intent(in) :: what
    integer, intent(in) :: rank
    integer(c_int64_t), allocatable, intent(out) :: reversed(:)
    type(outcome), intent(inout) :: error
    if (.not. present(list) .or. error%status /= KVIKIO_OK) return
    select type (list)
    type is (integer(c_int32_t))
      reversed = list(size(list):1:-1)
    type is (integer(c_int64_t))
      reversed = list(size(list):1:-1)
    end select
    if (allocated(reversed)) then
      if (size(reversed) == rank .and. all(reversed >= 0)) return
      deallocate (reversed)
    end if
    error = bad_argument("`"//what//"` needs an integer for each dimension, and none below 0")
  end subroutine

  !> Gets the array's description from the library, and fails if the array is not open.
  type(outcome) function get_info(array, info)
    type(kvikio_array), intent(in) :: array
    type(kvikio_array_info), intent(out) :: info
    get_info = checked(kvikio_array_get_info(array%handle, info))
    if (.not. c_associated(array%handle)) get_info = bad_argument("the array is not open")
  end function

  !> Opens a stored array. `mode` is "r", the default, or "r+". With `sparse`, a missing tile reads as the fill
  !> value.
  subroutine open_array(array, path, name, mode, stat, errmsg, sparse)
    type(kvikio_array), intent(inout) :: array
    character(len=*), intent(in) :: path
    character(len=*), intent(in), optional :: name, mode
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    logical, intent(in), optional :: sparse
    character(len=:, kind=c_char), allocatable :: c_name, c_mode
    type(kvikio_file_options) :: options
    if (c_associated(array%handle)) then
      call report(bad_argument("`array` is open already"), stat, errmsg)
      return
    end if
    call c_string_or(name, "", c_name)
    call c_string_or(mode, "r", c_mode)
    if (present(sparse)) then
      if (sparse) options%flags = KVIKIO_OPEN_SPARSE
    end if
    call kvikio_check(kvikio_array_open(c_string(path), c_name, c_mode, options, array%handle), stat, errmsg)
  end subroutine

  !> Waits for the array's writes, and makes them durable.
  subroutine sync_array(array, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_array_sync(array%handle), stat, errmsg)
  end subroutine

  !> Starts what kvikio_sync does.
  subroutine sync_array_async(array, future, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    type(kvikio_future), intent(inout) :: future
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    result = check_idle(future)
    if (result%status == KVIKIO_OK) result = checked(kvikio_array_start_sync(array%handle, future%handle))
    call report(result, stat, errmsg)
  end subroutine

  !> Closes the array, and resets the variable even after a failure.
  subroutine close_array(array, stat, errmsg)
    type(kvikio_array), intent(inout) :: array
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_array_close(array%handle), stat, errmsg)
    array = kvikio_array()
  end subroutine

  !> Describes an open array. `fill_value` gets the bytes of one element, which `transfer` turns into a number.
  subroutine kvikio_inquire(array, shape, chunk_shape, shard_shape, element_type, fill_value, dimension_names, &
                            attributes, stat, errmsg, type_description)
    type(kvikio_array), intent(in) :: array
    integer(c_int64_t), allocatable, intent(out), optional :: shape(:), chunk_shape(:), shard_shape(:)
    integer(c_int32_t), intent(out), optional :: element_type
    integer(c_int8_t), allocatable, intent(out), optional :: fill_value(:)
    character(len=*), allocatable, intent(out), optional :: dimension_names(:)
    character(len=:), allocatable, intent(out), optional :: attributes, type_description
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int8_t), pointer :: fill_bytes(:)
    type(kvikio_array_info) :: info
    type(outcome) :: result
    type(c_ptr) :: text
    integer(c_size_t) :: axis
    result = get_info(array, info)
    call report(result, stat, errmsg)
    if (result%status /= KVIKIO_OK) return
    if (present(shape)) shape = info%shape(info%rank:1:-1)
    if (present(chunk_shape)) chunk_shape = info%chunk_shape(info%rank:1:-1)
    if (present(shard_shape)) shard_shape = info%shard_shape(info%rank:1:-1)
    if (present(element_type)) element_type = info%element_type
    if (present(fill_value)) then
      call kvikio_check(kvikio_array_fill_value(array%handle, text))
      call c_f_pointer(text, fill_bytes, [info%element_size])
      fill_value = fill_bytes
    end if
    if (present(type_description)) then
      call kvikio_check(kvikio_array_type_description(array%handle, text))
      type_description = kvikio_string(text)
    end if
    if (present(dimension_names)) then
      allocate (dimension_names(info%rank))
      do axis = 1, info%rank
        call kvikio_check(kvikio_array_dimension_name(array%handle, info%rank - axis, text))
        dimension_names(axis) = kvikio_string(text)
      end do
    end if
    if (.not. present(attributes)) return
    call kvikio_check(kvikio_array_attributes(array%handle, text))
    attributes = kvikio_string(text)
  end subroutine

  type(outcome) function block_shape_of(array, block_shape, shape) result(result)
    type(kvikio_array), intent(in) :: array
    class(*), intent(in), optional :: block_shape(:)
    integer(c_int64_t), allocatable, intent(out) :: shape(:)
    type(kvikio_array_info) :: info
    result = get_info(array, info)
    call reversed_list(block_shape, "block_shape", int(info%rank), shape, result)
    if (.not. allocated(shape)) shape = info%shard_shape(:info%rank)
  end function

  !> Counts the blocks of `block_shape` that cover the array. The default shape is that of its shards.
  subroutine kvikio_block_count(array, blocks, block_shape, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    integer(c_int64_t), intent(out) :: blocks
    class(*), intent(in), optional :: block_shape(:)
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable :: shape(:)
    type(outcome) :: result
    blocks = 0
    result = block_shape_of(array, block_shape, shape)
    if (result%status == KVIKIO_OK) result = checked(kvikio_array_block_count(array%handle, shape, blocks))
    call report(result, stat, errmsg)
  end subroutine

  !> Gives the first indices and the shape of one block. Blocks count from 1, with the first dimension varying
  !> fastest.
  subroutine kvikio_block(array, number, start, count, block_shape, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    integer(c_int64_t), intent(in) :: number
    integer(c_int64_t), allocatable, intent(out) :: start(:), count(:)
    class(*), intent(in), optional :: block_shape(:)
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable :: shape(:)
    integer(c_int64_t) :: starts(KVIKIO_MAX_ARRAY_RANK), counts(KVIKIO_MAX_ARRAY_RANK)
    type(outcome) :: result
    result = block_shape_of(array, block_shape, shape)
    if (number < 1) result = bad_argument("blocks are numbered from 1")
    if (result%status == KVIKIO_OK) result = checked(kvikio_array_block(array%handle, shape, number - 1, starts, counts))
    call report(result, stat, errmsg)
    if (result%status /= KVIKIO_OK) return
    start = starts(size(shape):1:-1) + 1
    count = counts(size(shape):1:-1)
  end subroutine

  !> Gives the names of a group's members in sorted order, which of them are groups, and the group's attributes.
  subroutine kvikio_list(path, name, members, is_group, attributes, stat, errmsg)
    character(len=*), intent(in) :: path
    character(len=*), intent(in), optional :: name
    character(len=*), allocatable, intent(out), optional :: members(:)
    logical, allocatable, intent(out), optional :: is_group(:)
    character(len=:), allocatable, intent(out), optional :: attributes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:, kind=c_char), allocatable :: c_name
    type(outcome) :: result
    type(c_ptr) :: group, text
    integer(c_size_t) :: count, member
    integer(c_int32_t) :: kind
    count = 0
    call c_string_or(name, "", c_name)
    result = checked(kvikio_group_list(c_string(path), c_name, kvikio_file_options(), group))
    if (result%status == KVIKIO_OK .and. present(attributes)) then
      call kvikio_check(kvikio_group_attributes(group, text))
      attributes = kvikio_string(text)
    end if
    if (result%status == KVIKIO_OK .and. (present(members) .or. present(is_group))) then
      result = checked(kvikio_group_member_count(group, count))
    end if
    if (present(members)) allocate (members(count))
    if (present(is_group)) allocate (is_group(count))
    do member = 1, count
      call kvikio_check(kvikio_group_member(group, member - 1, text, kind))
      if (present(is_group)) is_group(member) = kind == KVIKIO_MEMBER_GROUP
      if (.not. present(members)) cycle
      members(member) = kvikio_string(text)
      if (len(kvikio_string(text)) > len(members)) result = bad_argument("`members` is too short for "//kvikio_string(text))
    end do
    call kvikio_group_free(group)
    call report(result, stat, errmsg)
  end subroutine

end module
