! Reads an array's true address and strides from its C descriptor.
!
! The standard fixes a descriptor's first two members, and leaves the places of the others to the
! compiler. They are found here by looking at the descriptors of known arrays, so that no C compiler,
! and no other compiler's ISO_Fortran_binding.h, is involved.
module kvikio_views
  use, intrinsic :: iso_c_binding
  use kvikio_raw
  implicit none
  private
  public :: view, view_of, bytes_in, is_dense, is_assumed_size, is_c_ptr, element_type_of

  !> The most dimensions that a Fortran array can have.
  integer, parameter, public :: max_rank = 15

  !> The address, shape and strides of an array, as its descriptor gives them.
  type :: view
    type(c_ptr) :: address = c_null_ptr
    integer(c_size_t) :: element_size = 0
    integer :: rank = 0
    integer(c_int64_t) :: extent(max_rank) = 1
    !> The strides count bytes.
    integer(c_int64_t) :: stride(max_rank) = 0
  end type

  !> The byte offsets of the members in this compiler's descriptors.
  type :: layout
    integer :: rank, extent, stride, next_dimension
  end type

  integer, parameter :: word = 8, fixed_bytes = 2*word
  !> A scalar's descriptor has at least `scalar_bytes`, and one of rank 7 at least `sampled_bytes`.
  integer, parameter :: scalar_bytes = 3*word, sampled_bytes = 24*word
  character(len=*), parameter :: not_understood = "kvikio: this compiler's array descriptors are unknown"

  abstract interface
    subroutine descriptor_sampler(array, bytes, sample) bind(c)
      import
      type(*), dimension(..), intent(in) :: array
      integer(c_size_t), value :: bytes
      character(kind=c_char), intent(out) :: sample(*)
    end subroutine
  end interface

contains

  !> Copies the start of a descriptor. Called as a descriptor_sampler, it receives the descriptor of any array.
  subroutine copy_bytes(descriptor, bytes, sample) bind(c, name="kvikio_fortran_copy_bytes")
    character(kind=c_char), intent(in) :: descriptor(*)
    integer(c_size_t), value :: bytes
    character(kind=c_char), intent(out) :: sample(*)
    sample(:bytes) = descriptor(:bytes)
  end subroutine

  subroutine get_sampler(sampler)
    procedure(descriptor_sampler), pointer, intent(out) :: sampler
    ! `volatile` keeps an optimiser from assuming that the call has the interface of copy_bytes.
    type(c_funptr), volatile :: address
    address = c_funloc(copy_bytes)
    call c_f_procpointer(address, sampler)
  end subroutine

  pure integer(c_int64_t) function word_at(descriptor, offset)
    character(kind=c_char), intent(in) :: descriptor(0:*)
    integer, intent(in) :: offset
    word_at = transfer(descriptor(offset:offset + word - 1), word_at)
  end function

  integer function offset_of(value, descriptor, from) result(offset)
    integer, intent(in) :: value, from
    character(kind=c_char), intent(in) :: descriptor(0:*)
    do offset = from, sampled_bytes - word, word
      if (word_at(descriptor, offset) == value) return
    end do
    error stop not_understood
  end function

  !> Finds the members' offsets by searching the descriptors of two known arrays for their extents and ranks.
  type(layout) function find_layout() result(at)
    procedure(descriptor_sampler), pointer :: sample
    integer(c_int16_t), target :: seven(5, 7, 1, 1, 1, 1, 1), eight(1, 1, 1, 1, 1, 1, 1, 1)
    character(kind=c_char) :: first(0:sampled_bytes - 1), second(0:sampled_bytes - 1)
    integer :: offset
    seven = 0
    eight = 0
    call get_sampler(sample)
    call sample(seven, size(first, kind=c_size_t), first)
    call sample(eight, size(second, kind=c_size_t), second)
    at%extent = offset_of(5, first, scalar_bytes)
    at%next_dimension = offset_of(7, first, at%extent) - at%extent
    at%stride = offset_of(5*2, first, at%extent) - at%next_dimension
    do offset = fixed_bytes, at%extent - 1
      if (iachar(first(offset)) == 7 .and. iachar(second(offset)) == 8) exit
    end do
    at%rank = offset
    if (at%rank == at%extent .or. word_at(first, at%stride) /= 2) error stop not_understood
  end function

  !> Reads an array's address, shape and strides from its descriptor.
  type(view) function view_of(descriptor) result(array)
    character(kind=c_char), intent(in) :: descriptor(0:*)
    type(layout) :: at
    integer :: axis
    at = find_layout()
    array%address = transfer(descriptor(0:word - 1), array%address)
    array%element_size = word_at(descriptor, word)
    array%rank = iachar(descriptor(at%rank))
    do axis = 1, array%rank
      array%extent(axis) = word_at(descriptor, at%extent + (axis - 1)*at%next_dimension)
      array%stride(axis) = word_at(descriptor, at%stride + (axis - 1)*at%next_dimension)
    end do
  end function

  !> Returns whether the descriptor is of a c_ptr. Always false if the compiler describes one like any derived type.
  logical function is_c_ptr(descriptor)
    character(kind=c_char), intent(in) :: descriptor(0:*)
    type :: pair
      integer(c_int32_t) :: halves(2)
    end type
    procedure(descriptor_sampler), pointer :: sample
    type(c_ptr) :: pointer
    type(pair) :: struct
    character(kind=c_char) :: of_pointer(0:scalar_bytes - 1), of_struct(0:scalar_bytes - 1)
    is_c_ptr = .false.
    if (word_at(descriptor, word) /= word) return
    pointer = c_null_ptr
    struct%halves = 0
    call get_sampler(sample)
    call sample(pointer, size(of_pointer, kind=c_size_t), of_pointer)
    call sample(struct, size(of_struct, kind=c_size_t), of_struct)
    is_c_ptr = word_at(descriptor, fixed_bytes) == word_at(of_pointer, fixed_bytes) &
               .and. word_at(of_struct, fixed_bytes) /= word_at(of_pointer, fixed_bytes)
  end function

  !> Returns the KVIKIO_TYPE_ constant of the descriptor's elements, or 0 if there is none.
  integer(c_int32_t) function element_type_of(descriptor) result(found)
    character(kind=c_char), intent(in) :: descriptor(0:*)
    integer(c_int32_t), parameter :: types(9) = [KVIKIO_TYPE_BOOL, KVIKIO_TYPE_INT8, KVIKIO_TYPE_INT16, &
                                                 KVIKIO_TYPE_INT32, KVIKIO_TYPE_INT64, KVIKIO_TYPE_FLOAT32, &
                                                 KVIKIO_TYPE_FLOAT64, KVIKIO_TYPE_COMPLEX64, KVIKIO_TYPE_COMPLEX128]
    procedure(descriptor_sampler), pointer :: sample
    character(kind=c_char) :: samples(0:scalar_bytes - 1, size(types))
    integer(c_size_t), parameter :: bytes = scalar_bytes
    type(layout) :: at
    integer :: entry
    call get_sampler(sample)
    call sample(.false._c_bool, bytes, samples(:, 1))
    call sample(0_c_int8_t, bytes, samples(:, 2))
    call sample(0_c_int16_t, bytes, samples(:, 3))
    call sample(0_c_int32_t, bytes, samples(:, 4))
    call sample(0_c_int64_t, bytes, samples(:, 5))
    call sample(0.0_c_float, bytes, samples(:, 6))
    call sample(0.0_c_double, bytes, samples(:, 7))
    call sample(cmplx(0, 0, c_float_complex), bytes, samples(:, 8))
    call sample(cmplx(0, 0, c_double_complex), bytes, samples(:, 9))
    at = find_layout()
    samples(at%rank, :) = descriptor(at%rank)
    found = 0
    do entry = 1, size(types)
      if (all(samples(word:, entry) == descriptor(word:scalar_bytes - 1))) found = types(entry)
    end do
  end function

  !> Returns whether the last extent is unknown. gfortran describes an empty section such as a(2:0) in the same way.
  pure logical function is_assumed_size(array)
    type(view), intent(in) :: array
    is_assumed_size = array%extent(max(array%rank, 1)) == -1
  end function

  !> Returns the bytes of the array's elements, without any gaps between them.
  pure integer(c_size_t) function bytes_in(array)
    type(view), intent(in) :: array
    bytes_in = array%element_size*product(max(array%extent, 0_c_int64_t))
  end function

  !> Returns whether the array has a known size, and its elements lie in order without gaps.
  pure logical function is_dense(array)
    type(view), intent(in) :: array
    integer :: axis
    is_dense = .not. is_assumed_size(array)
    if (bytes_in(array) == 0) return
    do axis = 1, array%rank
      if (array%extent(axis) == 1) cycle
      is_dense = is_dense .and. array%stride(axis) == array%element_size*product(array%extent(:axis - 1))
    end do
  end function

end module
