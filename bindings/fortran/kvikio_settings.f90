! The settings and counters of the default context.
module kvikio_settings
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_raw
  implicit none
  private
  public :: kvikio_set, kvikio_get, kvikio_counter, kvikio_reserve_snapshots

  !> Changes a setting for later requests. The value is a string, an integer or a logical.
  interface kvikio_set
    module procedure set_text, set_int32, set_int64, set_logical
  end interface

  !> Gives a setting, as a string or as a 64-bit integer.
  interface kvikio_get
    module procedure get_text, get_number
  end interface

contains

  subroutine set_text(name, value, stat, errmsg)
    character(len=*), intent(in) :: name, value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_context_set_text(c_null_ptr, c_string(name), c_string(value)), stat, errmsg)
  end subroutine

  subroutine set_int64(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    integer(c_int64_t), intent(in) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    if (value < 0) then
      call report(bad_argument("the setting "//trim(name)//" cannot be negative"), stat, errmsg)
    else
      call kvikio_check(kvikio_context_set_number(c_null_ptr, c_string(name), value), stat, errmsg)
    end if
  end subroutine

  subroutine set_int32(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    integer(c_int32_t), intent(in) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call set_int64(name, int(value, c_int64_t), stat, errmsg)
  end subroutine

  subroutine set_logical(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    logical, intent(in) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call set_text(name, merge("ON ", "OFF", value), stat, errmsg)
  end subroutine

  subroutine get_text(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    character(len=*), intent(out) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=len(value) + 1, kind=c_char) :: buffer
    integer(c_size_t) :: length
    type(outcome) :: result
    length = 0
    result = checked(kvikio_context_get_text(c_null_ptr, c_string(name), buffer, len(buffer, c_size_t), length))
    value = ""
    if (result%status == KVIKIO_OK) value = buffer(:length)
    call report(result, stat, errmsg)
  end subroutine

  subroutine get_number(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    integer(c_int64_t), intent(out) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    value = 0
    call kvikio_check(kvikio_context_get_number(c_null_ptr, c_string(name), value), stat, errmsg)
  end subroutine

  !> Gives one of the library's counters, such as "read.bounce.bytes".
  subroutine kvikio_counter(name, value, stat, errmsg)
    character(len=*), intent(in) :: name
    integer(c_int64_t), intent(out) :: value
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    value = 0
    call kvikio_check(kvikio_context_get_counter(c_null_ptr, c_string(name), value), stat, errmsg)
  end subroutine

  !> Allocates memory for snapshots ahead of time: so many bytes on the host, and the device's budget.
  subroutine kvikio_reserve_snapshots(bytes, stat, errmsg)
    integer(c_size_t), intent(in) :: bytes
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call kvikio_check(kvikio_context_reserve_snapshots(c_null_ptr, bytes), stat, errmsg)
  end subroutine

end module
