module arrays
  use checks
  implicit none
  private
  public :: test_arrays

contains

  subroutine test_arrays()
    call test_store("store.zarr")
    call test_store("store.h5")
    call test_joining()
    call test_parts()
  end subroutine

  subroutine test_store(store)
    character(len=*), intent(in) :: store
    type(kvikio_array) :: array
    type(kvikio_future) :: future
    integer(c_int16_t), target :: whole(7, 5, 2), padded(9, 7)
    real(c_double), target :: unpacked(3, 2)
    integer(c_int64_t), allocatable :: extents(:), chunks(:), start(:), count(:)
    integer(c_int8_t), allocatable :: fill(:)
    character(len=8), allocatable :: names(:)
    character(len=:), allocatable :: json
    logical, allocatable :: is_group(:)
    integer(c_int64_t) :: blocks
    integer(c_int32_t) :: element_type

    whole = int(reshape(numbers(70), shape(whole)), c_int16_t)
    call kvikio_create_group(store, "", attributes='{"title":"runs"}')
    call kvikio_create(array, store, "run/air", shape(whole), -1_c_int16_t, chunk_shape=[4, 2, 1], &
                       compression=KVIKIO_COMPRESSION_GZIP, dimension_names=["x   ", "y   ", "time"], &
                       attributes='{"scale_factor": 0.5}')
    call kvikio_write(array, whole)
    call kvikio_write(array, whole(7:1:-1, 1, 1), start=[1_c_int64_t, 5_c_int64_t, 2_c_int64_t])
    whole(:, 5, 2) = whole(7:1:-1, 1, 1)
    call kvikio_write(array, unpacked, start=[1, 1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("takes int16")
    call kvikio_sync(array)
    call kvikio_close(array)

    call kvikio_open(array, store, "run/air")
    call kvikio_inquire(array, extents, chunks, element_type=element_type, fill_value=fill, dimension_names=names, &
                        attributes=json)
    call expect(all(extents == [7, 5, 2]) .and. all(chunks == [4, 2, 1]) .and. names(3) == "time", "the shape")
    call expect(element_type == KVIKIO_TYPE_INT16 .and. transfer(fill, 0_c_int16_t) == -1, "the type")
    call expect(index(json, '"scale_factor":0.5') > 0, "the attributes")
    padded = 0
    call kvikio_read(array, padded(2:8, 2:6), start=[1, 1, 2])
    call expect(all(padded(2:8, 2:6) == whole(:, :, 2)) .and. sum(padded) == sum(whole(:, :, 2)), "a section")
    call kvikio_read_async(array, unpacked, future, start=[7, 2, 1], step=[-3, 2, 1], unpack=.true.)
    call kvikio_wait(future)
    call expect(all(nint(2*unpacked) == whole(7:1:-3, 2:4:2, 1)), "unpacking")

    call kvikio_block_count(array, blocks)
    call kvikio_block(array, 2_c_int64_t, start, count, block_shape=[5, 5, 5])
    call expect(blocks == 12 .and. all(start == [6, 1, 1]) .and. all(count == [2, 5, 2]), "blocks")
    call kvikio_read(array, padded, stat=stat, errmsg=errmsg)
    call expect_refusal("give `start`")
    call kvikio_read(array, padded, start=[1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("each stored dimension")
    call kvikio_read(array, padded, start=[1, 1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("do not fit in its length")
    call kvikio_read(array, names, start=[1, 1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("must be numbers")
    call kvikio_close(array)
    call kvikio_read(array, whole, stat=stat, errmsg=errmsg)
    call expect_refusal("not open")

    call kvikio_list(store, members=names, is_group=is_group, attributes=json)
    call expect(all(names == ["run"]) .and. all(is_group) .and. json == '{"title":"runs"}', "the group")
    call kvikio_open(array, store, "absent", stat=stat, errmsg=errmsg)
    call expect_failure(KVIKIO_ERROR_NOT_FOUND, "absent")
  end subroutine

  subroutine test_parts()
    character(len=*), parameter :: header = "{'descr': '|S20', 'fortran_order': False, 'shape': (2,)}"
    type(kvikio_array) :: numbered, text
    type(kvikio_future) :: future
    integer(c_int32_t), target :: whole(4, 3), crops(2, 2, 2)
    integer(c_int8_t), allocatable :: fill(:)
    character(len=20), target :: names(2)
    character(len=:), allocatable :: description
    integer :: unit

    whole = int(reshape(numbers(12), shape(whole)), c_int32_t)
    call kvikio_create(numbered, "numbered.npy", "", shape(whole), 0_c_int32_t)
    call kvikio_write([kvikio_part(numbered, whole(:, 1), [1, 1]), kvikio_part(numbered, whole(:, 2:), [1, 2])])
    names = ["first ", "second"]
    open (newunit=unit, file="names.npy", access="stream")
    write (unit) char(147)//"NUMPY", 1_c_int16_t, int(len(header), c_int16_t), header, names
    close (unit)
    names = ""
    call kvikio_open(text, "names.npy")
    call kvikio_inquire(text, fill_value=fill, type_description=description)
    call expect(size(fill) == 20 .and. description == '"|S20"', "the type of text")
    call kvikio_read_async([kvikio_part(numbered, crops(:, :, 1), [1, 1]), kvikio_part(text, names), &
                            kvikio_part(numbered, crops(:, :, 2), start=[2, 2], step=[2, 1])], future)
    call kvikio_wait(future)
    call expect(all(crops(:, :, 1) == whole(:2, :2)) .and. all(crops(:, :, 2) == whole(2::2, 2:)), "parts")
    call expect(names(2) == "second", "text")
    call kvikio_read([kvikio_part(text, names), kvikio_part(numbered, crops)], stat, errmsg)
    call expect_refusal("parts(2): `values` has more dimensions")
    call kvikio_close(numbered)
    call kvikio_close(text)
  end subroutine

  subroutine test_joining()
    character(len=*), parameter :: paths(2) = ["0.h5", "1.h5"]
    type(kvikio_array) :: array
    complex(c_float_complex) :: joined(3, 5)
    integer(c_int8_t) :: narrow(2)
    integer :: rank, unit
    do rank = 1, 2
      call kvikio_create(array, paths(rank), "tile", [3, 2], cmplx(rank, -rank, c_float))
      call kvikio_close(array)
    end do
    call kvikio_join("all.h5", "all", [3, 5], (9.0_c_float, 0.0_c_float), paths, "tile", reshape([1, 1, 1, 4], [2, 2]))
    call kvikio_open(array, "all.h5", "all")
    call kvikio_read(array, joined)
    call kvikio_close(array)
    call expect(all(nint(real(joined(2, :))) == [1, 1, 9, 2, 2]) .and. nint(aimag(joined(3, 5))) == -2, "tiles")

    open (newunit=unit, file=paths(2))
    close (unit, status="delete")
    call kvikio_open(array, "all.h5", "all")
    call kvikio_read(array, joined, stat=stat, errmsg=errmsg)
    call expect_failure(KVIKIO_ERROR_NOT_FOUND, paths(2))
    call kvikio_close(array)
    call kvikio_open(array, "all.h5", "all", sparse=.true.)
    call kvikio_read(array, joined)
    call kvikio_close(array)
    call expect(all(nint(real(joined(2, :))) == [1, 1, 9, 9, 9]), "a missing tile")

    call kvikio_create(array, "large.nc", "large", [2], 300_c_int16_t, dimension_names=["x"])
    call kvikio_read(array, narrow, stat=stat, errmsg=errmsg)
    call expect_refusal("does not fit")
    call kvikio_read(array, narrow, saturate=.true.)
    call kvikio_close(array)
    call expect(all(narrow == 127), "saturation")
  end subroutine

end module
