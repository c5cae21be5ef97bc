! Creates stored arrays and groups.
module kvikio_array_specs
  use, intrinsic :: iso_c_binding
  use kvikio_arrays, only: reversed_list
  use kvikio_errors
  use kvikio_raw
  use kvikio_types, only: kvikio_array
  implicit none
  private
  public :: kvikio_create, kvikio_join, kvikio_create_group, owned_spec, fill_spec, address_of

  type :: text
    character(len=:, kind=c_char), allocatable :: letters
  end type

  !> A kvikio_array_spec, with the lists and strings that it points to.
  type :: owned_spec
    type(kvikio_array_spec) :: raw
    integer(c_int64_t), allocatable :: shape(:), chunk_shape(:), shard_shape(:)
    integer(c_int8_t), allocatable :: fill(:)
    type(text), allocatable :: names(:)
    type(c_ptr), allocatable :: name_list(:)
    character(len=:, kind=c_char), allocatable :: attributes
  end type

contains

  type(c_ptr) function address_of(list)
    integer(c_int64_t), allocatable, target, intent(in) :: list(:)
    address_of = c_null_ptr
    if (.not. allocated(list)) return
    if (size(list) > 0) address_of = c_loc(list)
  end function

  !> Stores the type and the bytes of `sample` in the spec. Any unsupported type leaves `fill` unallocated.
  subroutine set_fill_value(sample, spec)
    class(*), intent(in) :: sample
    type(owned_spec), intent(inout) :: spec
    integer(c_int8_t), parameter :: bytes(1) = 0
    select type (sample)
    type is (logical(c_bool))
      call take(KVIKIO_TYPE_BOOL, transfer(sample, bytes))
    type is (integer(c_int8_t))
      call take(KVIKIO_TYPE_INT8, transfer(sample, bytes))
    type is (integer(c_int16_t))
      call take(KVIKIO_TYPE_INT16, transfer(sample, bytes))
    type is (integer(c_int32_t))
      call take(KVIKIO_TYPE_INT32, transfer(sample, bytes))
    type is (integer(c_int64_t))
      call take(KVIKIO_TYPE_INT64, transfer(sample, bytes))
    type is (real(c_float))
      call take(KVIKIO_TYPE_FLOAT32, transfer(sample, bytes))
    type is (real(c_double))
      call take(KVIKIO_TYPE_FLOAT64, transfer(sample, bytes))
    type is (complex(c_float_complex))
      call take(KVIKIO_TYPE_COMPLEX64, transfer(sample, bytes))
    type is (complex(c_double_complex))
      call take(KVIKIO_TYPE_COMPLEX128, transfer(sample, bytes))
    end select
  contains
    subroutine take(element_type, fill)
      integer(c_int32_t), intent(in) :: element_type
      integer(c_int8_t), intent(in) :: fill(:)
      spec%raw%element_type = element_type
      spec%fill = fill
    end subroutine
  end subroutine

  !> Checks the arguments that arrays and fields have in common, and stores them in the spec.
  type(outcome) function fill_spec(spec, shape, fill_value, dimension_names, attributes, flags) result(result)
    type(owned_spec), intent(inout), target :: spec
    class(*), intent(in) :: shape(:), fill_value
    character(len=*), intent(in), optional :: dimension_names(:), attributes
    integer(c_int64_t), intent(in), optional :: flags
    integer :: axis
    call set_fill_value(fill_value, spec)
    if (.not. allocated(spec%fill)) result = bad_argument("`fill_value` must be a number, or a logical(c_bool)")
    call reversed_list(shape, "shape", size(shape), spec%shape, result)
    if (result%status /= KVIKIO_OK) return
    call c_string_or(attributes, "", spec%attributes)
    spec%raw%rank = size(shape)
    spec%raw%shape = address_of(spec%shape)
    spec%raw%fill_value = c_loc(spec%fill)
    spec%raw%attributes = c_loc(spec%attributes)
    if (present(flags)) spec%raw%flags = flags
    if (.not. present(dimension_names)) return
    if (size(dimension_names) /= size(shape)) result = bad_argument("`dimension_names` needs one for each dimension")
    allocate (spec%names(size(dimension_names)), spec%name_list(size(dimension_names) + 1))
    do axis = 1, size(dimension_names)
      spec%names(axis)%letters = c_string(dimension_names(size(dimension_names) + 1 - axis))
      spec%name_list(axis) = c_loc(spec%names(axis)%letters)
    end do
    spec%raw%dimension_names = c_loc(spec%name_list)
  end function

  !> Creates and opens an array whose type is that of `fill_value`. The other arguments follow kvikio_array_spec.
  subroutine kvikio_create(array, path, name, shape, fill_value, chunk_shape, shard_shape, compression, level, &
                           format, flags, dimension_names, attributes, stat, errmsg, unlimited)
    type(kvikio_array), intent(inout) :: array
    character(len=*), intent(in) :: path, name
    class(*), intent(in) :: shape(:), fill_value
    class(*), intent(in), optional :: chunk_shape(:), shard_shape(:)
    integer(c_int32_t), intent(in), optional :: compression, format
    integer(default_int), intent(in), optional :: level
    integer(c_int64_t), intent(in), optional :: flags
    character(len=*), intent(in), optional :: dimension_names(:), attributes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    logical, intent(in), optional :: unlimited(:)
    type(owned_spec), target :: spec
    type(outcome) :: result
    integer :: axis
    result = fill_spec(spec, shape, fill_value, dimension_names, attributes, flags)
    if (present(unlimited)) then
      if (size(unlimited) /= size(shape)) result = bad_argument("`unlimited` needs a logical for each dimension")
      do axis = 1, min(size(unlimited), 63)
        spec%raw%unlimited_dimensions = 2*spec%raw%unlimited_dimensions + merge(1, 0, unlimited(axis))
      end do
    end if
    if (present(chunk_shape)) call reversed_list(chunk_shape, "chunk_shape", size(shape), spec%chunk_shape, result)
    if (present(shard_shape)) call reversed_list(shard_shape, "shard_shape", size(shape), spec%shard_shape, result)
    spec%raw%chunk_shape = address_of(spec%chunk_shape)
    spec%raw%shard_shape = address_of(spec%shard_shape)
    if (present(compression)) spec%raw%compression = compression
    if (present(level)) spec%raw%level = int(level, c_int32_t)
    if (present(format)) spec%raw%format = format
    if (c_associated(array%handle)) result = bad_argument("`array` is open already")
    if (result%status == KVIKIO_OK) then
      result = checked(kvikio_array_create(c_string(path), c_string(name), spec%raw, kvikio_file_options(), array%handle))
    end if
    call report(result, stat, errmsg)
  end subroutine

  !> Creates a virtual HDF5 dataset from the dataset `tile_name` in each of the files `tile_paths`. Each column of
  !> `starts` holds the indices of one tile's first element.
  subroutine kvikio_join(path, name, shape, fill_value, tile_paths, tile_name, starts, flags, dimension_names, &
                         attributes, stat, errmsg)
    character(len=*), intent(in) :: path, name, tile_paths(:), tile_name
    class(*), intent(in) :: shape(:), fill_value, starts(:, :)
    integer(c_int64_t), intent(in), optional :: flags
    character(len=*), intent(in), optional :: dimension_names(:), attributes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(owned_spec), target :: spec
    type(text), target :: paths(0:size(tile_paths))
    type(kvikio_tile) :: tiles(size(tile_paths))
    integer(c_int64_t), target :: offsets(size(shape) + 1, size(tile_paths))
    type(outcome) :: result
    integer :: tile
    result = fill_spec(spec, shape, fill_value, dimension_names, attributes, flags)
    offsets = -1
    if (size(starts, 1) == size(shape) .and. size(starts, 2) == size(tile_paths)) then
      select type (starts)
      type is (integer(c_int32_t))
        offsets(size(shape):1:-1, :) = starts - 1
      type is (integer(c_int64_t))
        offsets(size(shape):1:-1, :) = starts - 1
      end select
    end if
    if (any(offsets(:size(shape), :) < 0)) result = bad_argument("`starts` needs a column of indices for each tile")
    paths(0)%letters = c_string(tile_name)
    do tile = 1, size(tiles)
      paths(tile)%letters = c_string(tile_paths(tile))
      tiles(tile) = kvikio_tile(c_loc(paths(tile)%letters), c_loc(paths(0)%letters), c_loc(offsets(1, tile)))
    end do
    if (result%status == KVIKIO_OK) then
      result = checked(kvikio_array_join(c_string(path), c_string(name), spec%raw, tiles, size(tiles, kind=c_size_t), &
                                         kvikio_file_options()))
    end if
    call report(result, stat, errmsg)
  end subroutine

  !> Creates a group. `attributes` is a JSON object, and `format` is a KVIKIO_FORMAT_ constant.
  subroutine kvikio_create_group(path, name, attributes, format, stat, errmsg)
    character(len=*), intent(in) :: path, name
    character(len=*), intent(in), optional :: attributes
    integer(c_int32_t), intent(in), optional :: format
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:, kind=c_char), allocatable :: json
    integer(c_int32_t) :: chosen
    chosen = 0
    if (present(format)) chosen = format
    call c_string_or(attributes, "", json)
    call kvikio_check(kvikio_group_create(c_string(path), c_string(name), chosen, json, kvikio_file_options()), stat, errmsg)
  end subroutine

end module
