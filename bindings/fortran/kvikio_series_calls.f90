! Series: a simulation's output and checkpoints. Each list here is the reverse of C's, and indices start at 1.
module kvikio_series_calls
  use, intrinsic :: iso_c_binding
  use kvikio_array_specs, only: owned_spec, fill_spec, address_of
  use kvikio_arrays, only: reversed_list
  use kvikio_errors
  use kvikio_futures, only: detach
  use kvikio_raw
  use kvikio_selections, only: owned_layout, fill_layout
  use kvikio_transfers, only: io_options
  use kvikio_types
  use kvikio_views
  implicit none
  private
  public :: open_series, sync_series, close_series, kvikio_abort, kvikio_add_field, kvikio_last_step, kvikio_step_time
  public :: kvikio_rewind, kvikio_end_step, put_values, get_values

contains

  !> Opens a series on each of the `ranks` that write it together. `mode` is "a", the default, "w" or "r". `rank`
  !> counts from 0, as in MPI, and `timeout` counts seconds.
  subroutine open_series(series, path, mode, rank, ranks, keep_last, timeout, attributes, time_attributes, stat, errmsg)
    type(kvikio_series), intent(inout) :: series
    character(len=*), intent(in) :: path
    character(len=*), intent(in), optional :: mode, attributes, time_attributes
    integer(default_int), intent(in), optional :: rank, ranks, keep_last, timeout
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:, kind=c_char), allocatable, target :: c_mode, of_series, of_time
    type(kvikio_series_options) :: options
    type(outcome) :: result
    call c_string_or(mode, "a", c_mode)
    call c_string_or(attributes, "", of_series)
    call c_string_or(time_attributes, "", of_time)
    options = kvikio_series_options(attributes=c_loc(of_series), time_attributes=c_loc(of_time))
    if (present(rank)) options%process_rank = int(rank, c_int32_t)
    if (present(ranks)) options%process_count = int(ranks, c_int32_t)
    if (present(keep_last)) options%keep_last = keep_last
    if (present(timeout)) options%timeout_ns = timeout*1000000000_c_int64_t
    if (min(options%keep_last, options%timeout_ns) < 0) result = bad_argument("`keep_last` or `timeout` is below 0")
    if (c_associated(series%handle)) result = bad_argument("`series` is open already")
    if (result%status == KVIKIO_OK) result = checked(kvikio_series_open(c_string(path), c_mode, options, series%handle))
    call report(result, stat, errmsg)
  end subroutine

  !> Declares a field of the type of `mold` by its whole shape, and this rank's block of `count` elements at `start`.
  !> The other arguments follow kvikio_field_spec.
  subroutine kvikio_add_field(series, name, shape, mold, start, count, halo, dimension_names, attributes, chunk_shape, &
                              compression, level, flags, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    character(len=*), intent(in) :: name
    class(*), intent(in) :: shape(:), mold
    class(*), intent(in), optional :: start(:), count(:), halo(:), chunk_shape(:)
    character(len=*), intent(in), optional :: dimension_names(:), attributes
    integer(c_int32_t), intent(in), optional :: compression
    integer(default_int), intent(in), optional :: level
    integer(c_int64_t), intent(in), optional :: flags
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable, target :: starts(:), counts(:), halos(:)
    type(owned_spec), target :: whole
    type(kvikio_field_spec) :: spec
    type(outcome) :: result
    result = fill_spec(whole, shape, mold, dimension_names, attributes, flags)
    if (.not. allocated(whole%fill)) result = bad_argument("`mold` must be a number, or a logical(c_bool)")
    if (present(start)) call reversed_list(start, "start", size(shape), starts, result)
    if (present(count)) call reversed_list(count, "count", size(shape), counts, result)
    if (present(halo)) call reversed_list(halo, "halo", size(shape), halos, result)
    if (present(chunk_shape)) call reversed_list(chunk_shape, "chunk_shape", size(shape), whole%chunk_shape, result)
    if (allocated(starts)) then
      starts = starts - 1
      if (any(starts < 0)) result = bad_argument("the indices in `start` count from 1")
    end if
    spec = kvikio_field_spec(element_type=whole%raw%element_type, rank=whole%raw%rank, shape=whole%raw%shape, &
                             start=address_of(starts), count=address_of(counts), halo=address_of(halos), &
                             dimension_names=whole%raw%dimension_names, attributes=whole%raw%attributes, &
                             chunk_shape=address_of(whole%chunk_shape), flags=whole%raw%flags)
    if (present(compression)) spec%compression = compression
    if (present(level)) spec%level = int(level, c_int32_t)
    if (result%status == KVIKIO_OK) result = checked(kvikio_series_add_field(series%handle, c_string(name), spec))
    call report(result, stat, errmsg)
  end subroutine

  !> Gives the number of the last step, or 0 if there is none. If there is one, `time` gets its time.
  subroutine kvikio_last_step(series, step, time, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    integer(default_int), intent(out) :: step
    real(c_double), intent(inout), optional :: time
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t) :: steps
    steps = 0
    call kvikio_check(kvikio_series_step_count(series%handle, steps), stat, errmsg)
    step = int(steps, default_int)
    if (step > 0 .and. present(time)) call kvikio_step_time(series, step, time, stat, errmsg)
  end subroutine

  !> Finds C's index for the number of a step, or for the last.
  type(outcome) function find_step(step, index) result(result)
    integer(default_int), intent(in), optional :: step
    integer(c_int64_t), intent(out) :: index
    index = -1
    if (.not. present(step)) return
    index = step - 1
    if (step < 1) result = bad_argument("steps are numbered from 1")
  end function

  !> Gives the time of a step.
  subroutine kvikio_step_time(series, step, time, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    integer(default_int), intent(in) :: step
    real(c_double), intent(out) :: time
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(outcome) :: result
    integer(c_int64_t) :: index
    result = find_step(step, index)
    if (result%status == KVIKIO_OK) result = checked(kvikio_series_time(series%handle, index, time))
    call report(result, stat, errmsg)
  end subroutine

  !> Drops the steps that are later than `time`, before the first put of a restart.
  subroutine kvikio_rewind(series, time, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    real(c_double), intent(in) :: time
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_series_rewind(series%handle, time), stat, errmsg)
  end subroutine

  !> Ends the current step without any wait. It appears once every rank's part is durable.
  subroutine kvikio_end_step(series, time, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    real(c_double), intent(in) :: time
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_series_end_step(series%handle, time), stat, errmsg)
  end subroutine

  !> Waits until the steps that have been ended are durable on all ranks, and visible.
  subroutine sync_series(series, stat, errmsg)
    type(kvikio_series), intent(in) :: series
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_series_sync(series%handle), stat, errmsg)
  end subroutine

  !> Syncs and closes the series, and resets the variable even after a failure.
  subroutine close_series(series, stat, errmsg)
    type(kvikio_series), intent(inout) :: series
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_series_close(series%handle), stat, errmsg)
    series = kvikio_series()
  end subroutine

  !> Closes the series without waiting for the other ranks to, and gives those an error.
  subroutine kvikio_abort(series)
    type(kvikio_series), intent(inout) :: series
    call kvikio_series_abort(series%handle)
    series = kvikio_series()
  end subroutine

  !> Converts the string that a C descriptor describes.
  subroutine name_from(descriptor, name)
    character(kind=c_char), intent(in) :: descriptor(*)
    character(len=:, kind=c_char), allocatable, intent(out) :: name
    type(view) :: string
    string = view_of(descriptor)
    if (bytes_in(string) == 0) string%element_size = 0
    block
      character(len=string%element_size), pointer :: text
      call c_f_pointer(string%address, text)
      name = c_string(text)
    end block
  end subroutine

  !> Puts a field. Its name and its values are C descriptors.
  type(outcome) function put_values(series, name, descriptor, stream) result(result)
    type(kvikio_series), intent(in) :: series
    character(kind=c_char), intent(in) :: name(*), descriptor(*)
    type(kvikio_stream), intent(in), optional :: stream
    character(len=:, kind=c_char), allocatable :: c_name
    type(owned_layout), target :: layout
    type(kvikio_future) :: future
    type(view) :: values
    values = view_of(descriptor)
    result = fill_layout(layout, descriptor, values%rank)
    if (result%status /= KVIKIO_OK) return
    call name_from(name, c_name)
    result = checked(kvikio_series_start_put(series%handle, c_name, values%address, huge(0_c_size_t), layout%raw, &
                                             io_options(stream), future%handle))
    call detach(future)
  end function

  !> Gets a field at a step, or else at the last. Its name and its values are C descriptors.
  type(outcome) function get_values(series, name, descriptor, step) result(result)
    type(kvikio_series), intent(in) :: series
    character(kind=c_char), intent(in) :: name(*), descriptor(*)
    integer(default_int), intent(in), optional :: step
    character(len=:, kind=c_char), allocatable :: c_name
    type(owned_layout), target :: layout
    type(view) :: values
    integer(c_int64_t) :: index
    values = view_of(descriptor)
    result = fill_layout(layout, descriptor, values%rank)
    if (result%status == KVIKIO_OK) result = find_step(step, index)
    if (result%status /= KVIKIO_OK) return
    call name_from(name, c_name)
    result = checked(kvikio_series_get(series%handle, c_name, index, values%address, huge(0_c_size_t), layout%raw))
  end function

end module
