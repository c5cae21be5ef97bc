! The bodies of the procedures in kvikio_descriptor_interfaces.f90, which says why they are apart.
! Each array of characters here is a C descriptor.
module kvikio_descriptor_bodies
  use, intrinsic :: iso_c_binding
  use kvikio_devices, only: copy_views
  use kvikio_errors
  use kvikio_futures, only: detach, wait_and_free
  use kvikio_plans
  use kvikio_raw
  use kvikio_resizing, only: append_values
  use kvikio_selections
  use kvikio_series_calls, only: put_values, get_values
  use kvikio_transfers
  use kvikio_types
  use kvikio_views
  implicit none
  private

contains

  !> Does what `report` does, for an `errmsg` that arrives as a C descriptor.
  subroutine report_to_descriptor(result, stat, errmsg)
    type(outcome), intent(in) :: result
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(view) :: string
    if (result%status == KVIKIO_OK .or. .not. present(errmsg)) then
      call report(result, stat)
      return
    end if
    string = view_of(errmsg)
    if (bytes_in(string) == 0) string%element_size = 0
    block
      character(len=string%element_size), pointer :: text
      call c_f_pointer(string%address, text)
      call report(result, stat, text)
    end block
  end subroutine

  subroutine kvikio_fortran_read(file, array, global_shape, start, offset, done, stat, errmsg) bind(c)
    type(kvikio_file), intent(inout) :: file
    character(kind=c_char), target :: array(*)
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(plan) :: planned
    planned = plan_array(file, array, global_shape, start, offset)
    call report_to_descriptor(run_transfer(reading, file, planned, done), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_write(file, array, global_shape, start, offset, done, stat, errmsg) bind(c)
    type(kvikio_file), intent(inout) :: file
    character(kind=c_char), target :: array(*)
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    integer(c_size_t), intent(out), optional :: done
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(plan) :: planned
    planned = plan_array(file, array, global_shape, start, offset)
    call report_to_descriptor(run_transfer(writing, file, planned, done), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_read_async(file, array, future, global_shape, start, offset, stream, stat, errmsg) bind(c)
    type(kvikio_file), intent(inout) :: file
    character(kind=c_char), target :: array(*)
    type(kvikio_future), intent(inout) :: future
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(plan) :: planned
    planned = plan_array(file, array, global_shape, start, offset)
    call report_to_descriptor(start_transfer(reading, file, planned, future, stream), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_write_async(file, array, future, global_shape, start, offset, stream, stat, errmsg) bind(c)
    type(kvikio_file), intent(inout) :: file
    character(kind=c_char), target :: array(*)
    type(kvikio_future), intent(inout) :: future
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(plan) :: planned
    planned = plan_array(file, array, global_shape, start, offset)
    call report_to_descriptor(start_transfer(writing, file, planned, future, stream), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_array_read(array, values, start, step, unpack, stat, errmsg, saturate) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    character(kind=c_char), optional :: start(*), step(*), unpack(*), errmsg(*), saturate(*)
    integer(default_int), intent(out), optional :: stat
    type(kvikio_future) :: future
    type(outcome) :: result
    result = start_selection(reading, array, values, future, start, step, unpack, saturate=saturate)
    if (result%status == KVIKIO_OK) result = wait_and_free(future)
    call report_to_descriptor(result, stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_array_write(array, values, start, step, stat, errmsg) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    character(kind=c_char), optional :: start(*), step(*), errmsg(*)
    integer(default_int), intent(out), optional :: stat
    type(kvikio_future) :: future
    type(outcome) :: result
    result = start_selection(writing, array, values, future, start, step)
    if (result%status == KVIKIO_OK) result = wait_and_free(future)
    call report_to_descriptor(result, stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_array_read_async(array, values, future, start, step, unpack, stream, stat, errmsg, saturate) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    type(kvikio_future), intent(inout) :: future
    character(kind=c_char), optional :: start(*), step(*), unpack(*), errmsg(*), saturate(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    call report_to_descriptor(start_selection(reading, array, values, future, start, step, unpack, stream, saturate), &
                              stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_array_write_async(array, values, future, start, step, stream, stat, errmsg) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    type(kvikio_future), intent(inout) :: future
    character(kind=c_char), optional :: start(*), step(*), errmsg(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    call report_to_descriptor(start_selection(writing, array, values, future, start, step, stream=stream), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_snapshot(file, array, global_shape, start, offset, stream, stat, errmsg) bind(c)
    type(kvikio_file), intent(inout) :: file
    character(kind=c_char), target :: array(*)
    integer(default_int), intent(in), optional :: global_shape(:), start(:)
    integer(c_int64_t), intent(in), optional :: offset
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(kvikio_future) :: future
    type(plan) :: planned
    planned = plan_array(file, array, global_shape, start, offset)
    call report_to_descriptor(start_transfer(writing, file, planned, future, stream, .true.), stat, errmsg)
    call detach(future)
  end subroutine

  subroutine kvikio_fortran_array_snapshot(array, values, start, step, stream, stat, errmsg) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    character(kind=c_char), optional :: start(*), step(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    type(kvikio_future) :: future
    call report_to_descriptor(start_parts(writing, [part_of(array, values, start, step)], future, stream, .true.), stat, errmsg)
    call detach(future)
  end subroutine

  subroutine kvikio_fortran_append(array, values, dim, snapshot, stream, stat, errmsg) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), target :: values(*)
    integer(default_int), intent(in), optional :: dim
    character(kind=c_char), optional :: snapshot(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    call report_to_descriptor(append_values(array, values, is_true(snapshot), dim, stream), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_put(series, name, values, stream, stat, errmsg) bind(c)
    type(kvikio_series), intent(in) :: series
    character(kind=c_char), intent(in) :: name(*)
    character(kind=c_char), target :: values(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    call report_to_descriptor(put_values(series, name, values, stream), stat, errmsg)
  end subroutine

  subroutine kvikio_fortran_get(series, name, values, step, stat, errmsg) bind(c)
    type(kvikio_series), intent(in) :: series
    character(kind=c_char), intent(in) :: name(*)
    character(kind=c_char), target :: values(*)
    integer(default_int), intent(in), optional :: step
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    call report_to_descriptor(get_values(series, name, values, step), stat, errmsg)
  end subroutine

  type(kvikio_batch_item) function kvikio_fortran_item(file, array, offset) result(item) bind(c)
    type(kvikio_file), intent(in) :: file
    character(kind=c_char), target :: array(*)
    integer(c_int64_t), intent(in) :: offset
    type(view) :: found
    found = view_of(array)
    item%raw = kvikio_range(file%handle, found%address, bytes_in(found), offset)
    item%is_contiguous = is_dense(found)
    if (is_c_ptr(array)) item%is_contiguous = .false.
  end function

  type(kvikio_array_part) function kvikio_fortran_part(array, values, start, step, unpack, saturate) bind(c)
    type(kvikio_array), intent(in) :: array
    character(kind=c_char), intent(in) :: values(*)
    character(kind=c_char), intent(in), optional :: start(*), step(*), unpack(*), saturate(*)
    kvikio_fortran_part = part_of(array, values, start, step, unpack, saturate)
  end function

  subroutine kvikio_fortran_copy(to, from, stream, stat, errmsg) bind(c)
    character(kind=c_char), target :: to(*), from(*)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(kind=c_char), optional :: errmsg(*)
    if (any([is_c_ptr(to), is_c_ptr(from)])) then
      call report_to_descriptor(bad_argument("a copy takes arrays: make one with c_f_pointer"), stat, errmsg)
    else
      call report_to_descriptor(copy_views(view_of(to), view_of(from), stream), stat, errmsg)
    end if
  end subroutine

  !> Makes a launch argument from a descriptor. A scalar is copied, and an array is passed by its address.
  type(kvikio_launch_argument) function describe(x, element_type) result(argument)
    character(kind=c_char), target :: x(*)
    integer(c_int32_t), intent(in) :: element_type
    type(view) :: found
    character(kind=c_char), pointer :: scalar(:)
    character(kind=c_char) :: padded(16)
    found = view_of(x)
    argument%raw = kvikio_argument(KVIKIO_ARGUMENT_ARRAY, element_type, found%address, &
                                   bytes_in(found)/found%element_size)
    argument%is_contiguous = is_dense(found)
    if (found%rank > 0) return
    call c_f_pointer(found%address, scalar, [found%element_size])
    padded = c_null_char
    padded(:size(scalar)) = scalar
    argument%value = transfer(padded, argument%value)
    argument%raw%kind = KVIKIO_ARGUMENT_VALUE
  end function

  type(kvikio_launch_argument) function kvikio_fortran_bool(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_BOOL)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_int8(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_INT8)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_int16(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_INT16)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_int32(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_INT32)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_int64(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_INT64)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_float32(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_FLOAT32)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_float64(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_FLOAT64)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_complex64(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_COMPLEX64)
  end function

  type(kvikio_launch_argument) function kvikio_fortran_complex128(x) result(argument) bind(c)
    character(kind=c_char), target :: x(*)
    argument = describe(x, KVIKIO_TYPE_COMPLEX128)
  end function

end module
