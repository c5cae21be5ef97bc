! Declares the procedures that take arrays, as their callers see them.
!
! Only a direct call of a bind(c) procedure is sure to get any section's true address and strides.
! Their bodies, in kvikio_descriptor_bodies.f90, take each descriptor as bytes, as one in C would:
! gfortran's own conversion rounds strides to whole elements.
!
! An array that outlives the call is intent(inout), so that the compiler refuses an expression.
! `errmsg` is a string, but is declared as any type: gfortran 12 crashes when an optional string is passed on as
! one.
module kvikio_descriptor_interfaces
  use, intrinsic :: iso_c_binding
  use kvikio_errors, only: default_int
  use kvikio_types
  implicit none
  private
  public :: kvikio_fortran_read, kvikio_fortran_write, kvikio_fortran_read_async, kvikio_fortran_write_async
  public :: kvikio_fortran_array_read, kvikio_fortran_array_write
  public :: kvikio_fortran_array_read_async, kvikio_fortran_array_write_async
  public :: kvikio_fortran_snapshot, kvikio_fortran_array_snapshot, kvikio_append, kvikio_put, kvikio_fortran_get
  public :: kvikio_item, kvikio_part, kvikio_copy, kvikio_arg

  interface
    !> These four are the forms of kvikio_read and kvikio_write that move any array or section to and from a file.
    subroutine kvikio_fortran_read(file, array, global_shape, start, offset, done, stat, errmsg) bind(c)
      import
      type(kvikio_file), intent(inout) :: file
      type(*), dimension(..), intent(inout) :: array
      integer(default_int), intent(in), optional :: global_shape(:), start(:)
      integer(c_int64_t), intent(in), optional :: offset
      integer(c_size_t), intent(out), optional :: done
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_write(file, array, global_shape, start, offset, done, stat, errmsg) bind(c)
      import
      type(kvikio_file), intent(inout) :: file
      type(*), dimension(..), intent(in) :: array
      integer(default_int), intent(in), optional :: global_shape(:), start(:)
      integer(c_int64_t), intent(in), optional :: offset
      integer(c_size_t), intent(out), optional :: done
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_read_async(file, array, future, global_shape, start, offset, stream, stat, errmsg) bind(c)
      import
      type(kvikio_file), intent(inout) :: file
      type(*), dimension(..), intent(inout), asynchronous, target :: array
      type(kvikio_future), intent(inout) :: future
      integer(default_int), intent(in), optional :: global_shape(:), start(:)
      integer(c_int64_t), intent(in), optional :: offset
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_write_async(file, array, future, global_shape, start, offset, stream, stat, errmsg) bind(c)
      import
      type(kvikio_file), intent(inout) :: file
      type(*), dimension(..), intent(inout), asynchronous, target :: array
      type(kvikio_future), intent(inout) :: future
      integer(default_int), intent(in), optional :: global_shape(:), start(:)
      integer(c_int64_t), intent(in), optional :: offset
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> These four are the forms for a selection of a stored array. `start` and `step` are lists of 32-bit or 64-bit
    !> integers, and `unpack` and `saturate` are logicals.
    subroutine kvikio_fortran_array_read(array, values, start, step, unpack, stat, errmsg, saturate) bind(c)
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(inout) :: values
      type(*), dimension(..), intent(in), optional :: start, step, unpack, saturate
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_array_write(array, values, start, step, stat, errmsg) bind(c)
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(in) :: values
      type(*), dimension(..), intent(in), optional :: start, step
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_array_read_async(array, values, future, start, step, unpack, stream, stat, errmsg, saturate) bind(c)
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(inout), asynchronous, target :: values
      type(kvikio_future), intent(inout) :: future
      type(*), dimension(..), intent(in), optional :: start, step, unpack, saturate
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_array_write_async(array, values, future, start, step, stream, stat, errmsg) bind(c)
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(inout), asynchronous, target :: values
      type(kvikio_future), intent(inout) :: future
      type(*), dimension(..), intent(in), optional :: start, step
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> These two are the forms of kvikio_snapshot for a file and for a stored array.
    subroutine kvikio_fortran_snapshot(file, array, global_shape, start, offset, stream, stat, errmsg) bind(c)
      import
      type(kvikio_file), intent(inout) :: file
      type(*), dimension(..), intent(in), target :: array
      integer(default_int), intent(in), optional :: global_shape(:), start(:)
      integer(c_int64_t), intent(in), optional :: offset
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    subroutine kvikio_fortran_array_snapshot(array, values, start, step, stream, stat, errmsg) bind(c)
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(in), target :: values
      type(*), dimension(..), intent(in), optional :: start, step
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> Makes the dimension `dim`, or else the last, longer by `values`, which may lack the last. With the logical
    !> `snapshot`, or a `stream`, it copies them and goes on in the background.
    subroutine kvikio_append(array, values, dim, snapshot, stream, stat, errmsg) bind(c, name="kvikio_fortran_append")
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), intent(in), target :: values
      integer(default_int), intent(in), optional :: dim
      type(*), dimension(..), intent(in), optional :: snapshot
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> Saves this rank's block of the current step, with or without its halo. `name` is a string.
    subroutine kvikio_put(series, name, values, stream, stat, errmsg) bind(c, name="kvikio_fortran_put")
      import
      type(kvikio_series), intent(in) :: series
      type(*), dimension(..), intent(in) :: name
      type(*), dimension(..), intent(in), target :: values
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> The form of kvikio_read for this rank's block of a step, or else of the last. Steps count from 1.
    subroutine kvikio_fortran_get(series, name, values, step, stat, errmsg) bind(c)
      import
      type(kvikio_series), intent(in) :: series
      type(*), dimension(..), intent(in) :: name
      type(*), dimension(..), intent(inout) :: values
      integer(default_int), intent(in), optional :: step
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine

    !> Returns an item for a batch: a contiguous array, and its byte offset in the file.
    function kvikio_item(file, array, offset) result(item) bind(c, name="kvikio_fortran_item")
      import
      type(kvikio_file), intent(in) :: file
      type(*), dimension(..), intent(inout), asynchronous, target :: array
      integer(c_int64_t), intent(in) :: offset
      type(kvikio_batch_item) :: item
    end function

    !> Returns a selection of a stored array, with `values` as its place, for a request of many.
    function kvikio_part(array, values, start, step, unpack, saturate) result(part) bind(c, name="kvikio_fortran_part")
      import
      type(kvikio_array), intent(in) :: array
      type(*), dimension(..), target :: values
      type(*), dimension(..), intent(in), optional :: start, step, unpack, saturate
      type(kvikio_array_part) :: part
    end function

    !> Copies between contiguous arrays of the same size, each in host or device memory.
    subroutine kvikio_copy(to, from, stream, stat, errmsg) bind(c, name="kvikio_fortran_copy")
      import
      type(*), dimension(..), intent(inout), asynchronous, target :: to
      type(*), dimension(..), intent(in), asynchronous, target :: from
      type(kvikio_stream), intent(in), optional :: stream
      integer(default_int), intent(out), optional :: stat
      type(*), dimension(..), intent(inout), optional :: errmsg
    end subroutine
  end interface

  !> Returns an argument for kvikio_launch. A scalar is copied, and an array is used in place.
  interface kvikio_arg
    type(kvikio_launch_argument) function kvikio_fortran_bool(x) bind(c)
      import
      logical(c_bool), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_int8(x) bind(c)
      import
      integer(c_int8_t), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_int16(x) bind(c)
      import
      integer(c_int16_t), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_int32(x) bind(c)
      import
      integer(c_int32_t), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_int64(x) bind(c)
      import
      integer(c_int64_t), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_float32(x) bind(c)
      import
      real(c_float), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_float64(x) bind(c)
      import
      real(c_double), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_complex64(x) bind(c)
      import
      complex(c_float_complex), dimension(..), asynchronous, target :: x
    end function
    type(kvikio_launch_argument) function kvikio_fortran_complex128(x) bind(c)
      import
      complex(c_double_complex), dimension(..), asynchronous, target :: x
    end function
  end interface

end module
