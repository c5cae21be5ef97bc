! The assertions and test data that the Fortran tests share.
module checks
  use, intrinsic :: iso_c_binding
  use kvikio
  implicit none
  integer(c_int8_t), parameter :: as_bytes(1) = 0
  integer(c_int) :: stat = 0
  character(len=400) :: errmsg = ""

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (.not. holds) error stop "failed: "//what
  end subroutine

  !> Checks the status in `stat` and the words in `errmsg`, and clears both.
  subroutine expect_failure(status, words)
    integer(c_int), intent(in) :: status
    character(len=*), intent(in) :: words
    call expect(stat == status .and. index(errmsg, words) > 0, words//", not: "//trim(errmsg))
    stat = 0
    errmsg = ""
  end subroutine

  !> Expects KVIKIO_ERROR_INVALID_ARGUMENT, with these words in the message.
  subroutine expect_refusal(words)
    character(len=*), intent(in) :: words
    call expect_failure(KVIKIO_ERROR_INVALID_ARGUMENT, words)
  end subroutine

  !> Checks a file's bytes, by reading it with the compiler's own I/O.
  subroutine expect_file(path, bytes)
    character(len=*), intent(in) :: path
    integer(c_int8_t), intent(in) :: bytes(:)
    integer(c_int8_t), allocatable :: found(:)
    integer :: unit, length
    open (newunit=unit, file=path, access="stream", action="read")
    inquire (unit, size=length)
    allocate (found(length))
    read (unit) found
    close (unit)
    call expect(length == size(bytes), "the size of "//path)
    call expect(all(found == bytes), "the bytes of "//path)
  end subroutine

  !> Returns a number from `low` to `high`, in a sequence that is the same with every compiler.
  integer function random(low, high)
    integer, intent(in) :: low, high
    integer(c_int64_t), save :: state = 1
    state = modulo(state*48271, 2147483647_c_int64_t)
    random = low + int(modulo(state, int(high - low + 1, c_int64_t)))
  end function

  !> Returns the numbers from 1 to `count`.
  function numbers(count)
    integer, intent(in) :: count
    integer :: numbers(count), at
    numbers = [(at, at=1, count)]
  end function

end module
