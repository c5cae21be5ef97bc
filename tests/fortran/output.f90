! Snapshots, arrays that grow, and series.
module output
  use checks
  implicit none
  private
  public :: test_output

contains

  subroutine test_output()
    call test_snapshots()
    call test_growing("grows.zarr")
    call test_growing("grows.h5")
    call test_series()
  end subroutine

  subroutine test_snapshots()
    type(kvikio_file) :: file
    type(kvikio_future) :: future
    integer(c_int8_t), target :: bytes(6)
    bytes = int(numbers(6), c_int8_t)
    call kvikio_reserve_snapshots(1000_c_size_t)
    call kvikio_open(file, "snapshots", "w", atomic=.true.)
    call kvikio_snapshot(file, bytes(6:1:-2))
    call kvikio_snapshot(file, c_loc(bytes), 2_c_size_t)
    call kvikio_snapshot([kvikio_item(file, bytes(5:6), 5_c_int64_t)])
    bytes = 0
    call kvikio_sync_async(file, future)
    call kvikio_wait(future)
    call kvikio_publish_async(file, future)
    call kvikio_wait(future)
    call kvikio_close(file)
    call expect_file("snapshots", int([6, 4, 2, 1, 2, 5, 6], c_int8_t))
    call kvikio_open(file, "/dev/full", "r+")
    call kvikio_snapshot(file, bytes)
    call kvikio_close(file, stat, errmsg)
    call expect_failure(KVIKIO_ERROR_NO_SPACE, "/dev/full")
  end subroutine

  subroutine test_growing(store)
    character(len=*), intent(in) :: store
    type(kvikio_array) :: array, reader
    type(kvikio_future) :: future
    integer(c_int32_t), target :: values(2, 3), found(2, 6)
    character(len=:), allocatable :: json
    values = reshape(numbers(6), [2, 3])
    call kvikio_create(array, store, "a", [2, 1], -1_c_int32_t, unlimited=[.false., .true.])
    call kvikio_open(reader, store, "a", "r+")
    call kvikio_snapshot(array, values(:, 3:3))
    call kvikio_append(array, values(:, 2:1:-1))
    call kvikio_append(array, values(1, 2:), snapshot=.true.)
    call kvikio_append(array, values(1, :), stat=stat, errmsg=errmsg)
    call expect_refusal("the new elements have the shape")
    call kvikio_append(array, values, dim=3, stat=stat, errmsg=errmsg)
    call expect_refusal("no such `dim`")
    call kvikio_resize(array, [2, 6])
    call kvikio_snapshot([kvikio_part(array, values(1, 1), start=[2, 6])])
    values = 0
    call kvikio_sync_async(array, future)
    call kvikio_wait(future)
    call kvikio_update_attributes(array, '{"units":"K"}')
    call kvikio_update_attributes(store, "", '{"title":"x"}')
    call kvikio_refresh(reader)
    call kvikio_read(reader, found)
    call expect(all(found == reshape([5, 6, 3, 4, 1, 2, 3, 5, -1, -1, -1, 1], [2, 6])), "appended values")
    call kvikio_inquire(reader, attributes=json)
    call expect(json == '{"units":"K"}', "an array's new attributes")
    call kvikio_list(store, attributes=json)
    call expect(json == '{"title":"x"}', "a group's new attributes")
    call kvikio_close(array)
    call kvikio_close(reader)
  end subroutine

  subroutine test_series()
    type(kvikio_series) :: series
    integer(c_int32_t) :: padded(0:3, 0:2), whole(3, 2), scalar
    character(len=10) :: name
    real(c_double) :: time
    integer :: step
    name = "u"
    padded = reshape(numbers(12), [4, 3])
    call kvikio_open(series, "series.zarr", keep_last=3)
    call kvikio_add_field(series, name, [3, 2], 0_c_int32_t, start=[2, 2], halo=[1, 1])
    call kvikio_add_field(series, "count", [integer ::], 0_c_int32_t)
    call kvikio_put(series, name, 1.0_c_double*padded, stat=stat, errmsg=errmsg)
    call expect_refusal("int32, and the buffer float64")
    do step = 1, 4
      if (step < 3) call kvikio_put(series, name, padded)
      if (step >= 3) call kvikio_put(series, name, padded(2:1:-1, 1:1))
      call kvikio_put(series, "count", int(step, c_int32_t))
      call kvikio_end_step(series, 0.5_c_double*step)
    end do
    call kvikio_sync(series)
    call kvikio_abort(series)

    call kvikio_open(series, "series.zarr")
    call kvikio_add_field(series, "u", [3, 2], 0_c_int32_t)
    call kvikio_add_field(series, "count", [integer ::], 0_c_int32_t)
    call kvikio_rewind(series, 1.75_c_double)
    call kvikio_last_step(series, step, time)
    call kvikio_read(series, "count", scalar)
    call expect(step == 2 .and. nint(2*time) == 3 .and. scalar == 3, "the last step")
    call kvikio_read(series, "u", whole)
    call expect(all(whole == reshape([0, 0, 0, 0, 7, 6], [3, 2])), "a section's values")
    call kvikio_read(series, "u", whole, step=1)
    call expect(all(whole(:, 2) == [0, 6, 7]), "the values inside a halo")
    call kvikio_step_time(series, 0, time, stat, errmsg)
    call expect_refusal("from 1")
    call kvikio_close(series)
  end subroutine

end module
