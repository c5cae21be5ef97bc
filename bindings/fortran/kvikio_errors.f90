! Reports failures through `stat` and `errmsg`, and converts strings to and from C.
module kvikio_errors
  use, intrinsic :: iso_c_binding
  use kvikio_raw, only: KVIKIO_OK, KVIKIO_ERROR_INVALID_ARGUMENT, kvikio_last_error
  implicit none
  private
  public :: outcome, checked, bad_argument, not_open, report, c_string, c_string_or, kvikio_check, kvikio_string

  !> The kind of the default integer under any compiler flags, spelled so that bind(c) procedures can take it.
  integer, parameter, public :: default_int = merge(c_int64_t, c_int32_t, storage_size(0) == 64)

  !> The status of a call, with its message if it failed.
  type :: outcome
    integer(default_int) :: status = KVIKIO_OK
    character(len=:), allocatable :: message
  end type

  interface
    pure function string_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
      integer(c_size_t) :: string_length
    end function
  end interface

contains

  ! No function here returns a deferred length, which gfortran keeps in one variable for all threads.
  pure function length_or_zero(text) result(length)
    type(c_ptr), intent(in) :: text
    integer(c_size_t) :: length
    length = 0
    if (c_associated(text)) length = string_length(text)
  end function

  !> Returns a copy of a C string from a function of kvikio_raw. NULL gives an empty string.
  function kvikio_string(text) result(string)
    type(c_ptr), intent(in) :: text
    character(len=length_or_zero(text)) :: string
    character(kind=c_char), pointer :: letters(:)
    if (len(string) == 0) return
    call c_f_pointer(text, letters, [len(string)])
    string = transfer(letters, string)
  end function

  !> Returns the text without its trailing blanks, and with a NUL at its end.
  pure function c_string(text)
    character(len=*), intent(in) :: text
    character(len=len_trim(text) + 1, kind=c_char) :: c_string
    c_string = trim(text)//c_null_char
  end function

  !> Converts an optional string for C, and takes `default` if it is absent.
  subroutine c_string_or(given, default, text)
    character(len=*), intent(in), optional :: given
    character(len=*), intent(in) :: default
    character(len=:, kind=c_char), allocatable, intent(out) :: text
    text = c_string(default)
    if (present(given)) text = c_string(given)
  end subroutine

  !> Returns the outcome of the C call that has just returned `status`.
  type(outcome) function checked(status)
    integer(c_int32_t), intent(in) :: status
    type(c_ptr) :: message
    checked%status = status
    if (status == KVIKIO_OK) return
    message = kvikio_last_error()
    checked%message = kvikio_string(message)
  end function

  !> Returns the failure KVIKIO_ERROR_INVALID_ARGUMENT with this message.
  type(outcome) function bad_argument(message)
    character(len=*), intent(in) :: message
    bad_argument%status = KVIKIO_ERROR_INVALID_ARGUMENT
    bad_argument%message = trim(message)
  end function

  !> Returns the failure for a file variable that is not open.
  type(outcome) function not_open()
    not_open = bad_argument("the file is not open")
  end function

  !> Stores an outcome in `stat` and `errmsg`. Without `stat`, a failure stops the program.
  subroutine report(result, stat, errmsg)
    type(outcome), intent(in) :: result
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    if (present(stat)) stat = result%status
    if (result%status == KVIKIO_OK) return
    if (.not. present(stat)) error stop "kvikio: "//result%message
    if (present(errmsg)) errmsg = result%message
  end subroutine

  !> Stores the status of a function of kvikio_raw in `stat` and `errmsg`. Without `stat`, a failure stops the
  !> program.
  subroutine kvikio_check(status, stat, errmsg)
    integer(c_int32_t), intent(in) :: status
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(checked(status), stat, errmsg)
  end subroutine

end module
