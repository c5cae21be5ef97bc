! Changes the shape and the attributes of stored arrays.
module kvikio_resizing
  use, intrinsic :: iso_c_binding
  use kvikio_arrays, only: get_info, reversed_list
  use kvikio_errors
  use kvikio_futures, only: detach
  use kvikio_raw
  use kvikio_selections, only: owned_layout, fill_layout
  use kvikio_transfers, only: io_options
  use kvikio_types
  use kvikio_views
  implicit none
  private
  public :: kvikio_resize, kvikio_refresh, kvikio_update_attributes, append_values

  !> Sets the attributes in a JSON object, and removes those that are null, for an open array or for a group.
  interface kvikio_update_attributes
    module procedure update_array, update_group
  end interface

contains

  !> Changes the shape. New elements have the fill value.
  subroutine kvikio_resize(array, shape, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    class(*), intent(in) :: shape(:)
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable :: reversed(:)
    type(kvikio_array_info) :: info
    type(outcome) :: result
    result = get_info(array, info)
    call reversed_list(shape, "shape", int(info%rank), reversed, result)
    if (result%status == KVIKIO_OK) result = checked(kvikio_array_resize(array%handle, reversed, info%rank))
    call report(result, stat, errmsg)
  end subroutine

  !> Picks up the shape and the attributes that are stored now.
  subroutine kvikio_refresh(array, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_array_refresh(array%handle), stat, errmsg)
  end subroutine

  subroutine update_array(array, attributes, stat, errmsg)
    type(kvikio_array), intent(in) :: array
    character(len=*), intent(in) :: attributes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_array_update_attributes(array%handle, c_string(attributes)), stat, errmsg)
  end subroutine

  subroutine update_group(path, name, attributes, stat, errmsg)
    character(len=*), intent(in) :: path, name, attributes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_group_update_attributes(c_string(path), c_string(name), c_string(attributes), &
                                                     kvikio_file_options()), stat, errmsg)
  end subroutine

  !> Appends the array that a C descriptor describes. On a stream, that is always a snapshot.
  type(outcome) function append_values(array, descriptor, is_snapshot, dim, stream) result(result)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), intent(in) :: descriptor(*)
    logical, intent(in) :: is_snapshot
    integer(default_int), intent(in), optional :: dim
    type(kvikio_stream), intent(in), optional :: stream
    type(owned_layout), target :: layout
    type(kvikio_array_info) :: info
    type(kvikio_future) :: future
    type(view) :: values
    integer(c_size_t) :: axis
    result = get_info(array, info)
    if (result%status == KVIKIO_OK) result = fill_layout(layout, descriptor, int(info%rank))
    if (result%status /= KVIKIO_OK) return
    axis = 0
    if (present(dim)) axis = info%rank - dim
    values = view_of(descriptor)
    if (axis < 0 .or. axis >= info%rank) then
      result = bad_argument("the stored array has no such `dim`")
    else if (is_snapshot .or. present(stream)) then
      result = checked(kvikio_array_pappend(array%handle, axis, layout%counts(axis + 1), values%address, &
                                            huge(0_c_size_t), layout%raw, io_options(stream), future%handle))
      call detach(future)
    else
      result = checked(kvikio_array_append(array%handle, axis, layout%counts(axis + 1), values%address, &
                                           huge(0_c_size_t), layout%raw))
    end if
  end function

end module
