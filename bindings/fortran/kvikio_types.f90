! The types that users declare. Most are interoperable, since bind(c) procedures take them.
module kvikio_types
  use, intrinsic :: iso_c_binding
  use kvikio_raw, only: kvikio_argument, kvikio_range, KVIKIO_MAX_ARRAY_RANK
  implicit none
  private

  !> A file, from kvikio_open.
  type, bind(c), public :: kvikio_file
    type(c_ptr) :: handle = c_null_ptr
    !> The byte offset at which the next transfer without an `offset` starts.
    integer(c_int64_t) :: position = 0
  end type

  !> A stored array, from kvikio_open or kvikio_create.
  type, bind(c), public :: kvikio_array
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> A series, from kvikio_open.
  type, bind(c), public :: kvikio_series
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> A transfer that has been started, until kvikio_wait ends it.
  type, bind(c), public :: kvikio_future
    type(c_ptr) :: handle = c_null_ptr
    !> The number of bytes that the request has asked for.
    integer(c_size_t) :: bytes = 0
  end type

  !> Holds any CUstream or cudaStream_t. A null handle is the default stream.
  type, bind(c), public :: kvikio_stream
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> An elementwise or reduction kernel.
  type, public :: kvikio_kernel
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> A __global__ function, from kvikio_compile.
  type, public :: kvikio_function
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> One item of a batch, from kvikio_item.
  type, bind(c), public :: kvikio_batch_item
    type(kvikio_range) :: raw
    logical(c_bool) :: is_contiguous = .true.
  end type

  !> A selection of a stored array and its place in memory, from kvikio_part. The lists are in C's order.
  type, bind(c), public :: kvikio_array_part
    type(c_ptr) :: array = c_null_ptr, address = c_null_ptr
    integer(c_size_t) :: rank = 0, bytes = 0
    integer(c_int64_t), dimension(KVIKIO_MAX_ARRAY_RANK) :: starts = 1, counts = 1, steps = 1, strides = 0
    integer(c_int64_t) :: flags = 0
    integer(c_int32_t) :: element_type = 0
    !> What is wrong with the arguments, or blanks.
    character(kind=c_char) :: problem(120) = " "
  end type

  !> One argument of a launch, from kvikio_arg.
  type, bind(c), public :: kvikio_launch_argument
    type(kvikio_argument) :: raw
    !> A copy of a scalar's bytes, since the scalar may be a temporary.
    integer(c_int64_t) :: value(2) = 0
    logical(c_bool) :: is_contiguous = .true.
  end type

end module
