! Any section reaches the library as it lies in memory.
module sections
  use, intrinsic :: iso_fortran_env, only: compiler_version
  use checks
  implicit none
  private
  public :: test_sections

contains

  subroutine test_sections()
    call random_blocks()
    call parts_of_elements()
    call many_dimensions()
    call refusals()
  end subroutine

  subroutine random_blocks()
    integer, parameter :: n = 9, whole(3) = [11, 10, 12]
    integer, asynchronous :: u(n, n, n), back(n, n, n)
    integer :: global(whole(1), whole(2), whole(3)), wanted(n, n, n)
    integer :: round, axis, low(3), high(3), step(3), start(3), last(3)
    type(kvikio_file) :: file
    type(kvikio_future) :: future
    u = reshape(numbers(size(u)), shape(u))
    global = 0
    call kvikio_open(file, "blocks", "w+")
    call kvikio_write(file, 7)
    call kvikio_write(file, global)
    do round = 1, 300
      do axis = 1, 3
        low(axis) = random(1, n)
        high(axis) = random(1, n)
        step(axis) = sign(random(1, 3), high(axis) - low(axis))
        if (random(1, 3) == 1) then
          low(axis) = 1
          high(axis) = n
          step(axis) = 1
        end if
        last(axis) = (high(axis) - low(axis))/step(axis)
        start(axis) = random(1, whole(axis) - last(axis))
      end do
      last = last + start
      call kvikio_write_async(file, u(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3)), &
                              future, whole, start, offset=4_c_int64_t)
      call kvikio_wait(future)
      global(start(1):last(1), start(2):last(2), start(3):last(3)) = &
        u(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3))
      call expect_file("blocks", transfer([7, global], as_bytes))

      back = -1
      wanted = -1
      wanted(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3)) = &
        global(start(1):last(1), start(2):last(2), start(3):last(3))
      file%position = 4
      call kvikio_read_async(file, back(low(1):high(1):step(1), low(2):high(2):step(2), low(3):high(3):step(3)), &
                             future, whole, start)
      call kvikio_wait(future)
      call expect(all(back == wanted), "a block is read back, and nothing else changes")
      call expect(file%position == 4 + 4*size(global), "the position is past the global array")
    end do
    call kvikio_close(file)
  end subroutine

  ! A temporary would be gone long before these requests end, and their strides are not whole elements.
  subroutine parts_of_elements()
    type :: particle
      complex :: wave
      integer :: id
    end type
    integer, parameter :: n = 200000
    type(particle), allocatable, asynchronous :: sent(:), back(:)
    character(len=5), asynchronous :: names(3)
    complex, allocatable :: waves(:)
    type(kvikio_file) :: file
    type(kvikio_future) :: futures(2)
    allocate (sent(n), back(n), waves(n))
    waves(:) = cmplx(numbers(n), -numbers(n))
    sent%wave = waves
    sent%id = 5
    names = ["alpha", "bravo", "delta"]
    call kvikio_open(file, "parts", "w+")
    call kvikio_write_async(file, sent%wave, futures(1))
    call kvikio_write_async(file, names(:) (2:3), futures(2))
    call kvikio_write(file, "")
    call kvikio_write(file, trim("end   "))
    call kvikio_wait(futures(1))
    call kvikio_wait(futures(2))
    call expect_file("parts", [transfer(waves, as_bytes), transfer("lpraelend", as_bytes)])

    back = particle(0, 9)
    file%position = 0
    call kvikio_read_async(file, back%wave, futures(1))
    call kvikio_read(file, names(3:1:-1) (4:5))
    call kvikio_wait(futures(1))
    call expect(all(abs(back%wave - waves) < 0.5) .and. all(back%id == 9), "a component is read in place")
    call expect(all(names == ["alpel", "brara", "dellp"]), "substrings are read in place")
    call kvikio_close(file)
  end subroutine

  subroutine many_dimensions()
    integer, allocatable :: u(:, :, :, :, :, :, :, :, :, :), wanted(:)
    type(kvikio_file) :: file
    allocate (u(3, 3, 3, 3, 3, 3, 3, 3, 3, 3))
    u = reshape(numbers(size(u)), shape(u))
    call kvikio_open(file, "ranks", "w")
    call kvikio_write(file, u(2:, :, :, :, :, ::2, :, :, :, :))
    call kvikio_write(file, u(1:0, :, :, :, :, :, :, :, :, :))
    allocate (wanted, source=pack(u(2:, :, :, :, :, ::2, :, :, :, :), .true.))
    call expect_file("ranks", transfer(wanted, as_bytes))
    call kvikio_write(file, u(:2, :2, :2, :2, :2, :2, :2, :2, :2, :2), stat=stat, errmsg=errmsg)
    call expect_refusal("8")
    call kvikio_close(file)
  end subroutine

  subroutine refusals()
    integer :: u(4, 4)
    integer, allocatable :: unallocated(:)
    type(kvikio_file) :: file
    u = 1
    call kvikio_open(file, "refused", "w")
    call kvikio_write(file, u, [8, 8], [1, 6], stat=stat, errmsg=errmsg)
    call expect_refusal("in dimension 2, the block 6:9 leaves the global array's 1:8")
    call kvikio_write(file, u, [8, 8], [0, 0], stat=stat, errmsg=errmsg)
    call expect_refusal("in dimension 1, the block 0:3")
    call kvikio_write(file, u(:, 1), [8, 8], [1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("the array has rank 1")
    call kvikio_write(file, u, start=[1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("go together")
    call kvikio_write(file, u, [huge(0), huge(0)], [1, 1], stat=stat, errmsg=errmsg)
    call expect_refusal("more bytes than any file")
    call kvikio_write(file, u, [8, 8], [5, 5], offset=-4_c_int64_t, stat=stat, errmsg=errmsg)
    call expect_refusal("at offset -4")
    call kvikio_write(file, u, offset=huge(0_c_int64_t), stat=stat, errmsg=errmsg)
    call expect_refusal("no file has 64 bytes")
    call write_assumed_size(u)
    call expect_refusal("size is unknown")
    allocate (unallocated(3))
    deallocate (unallocated)
    call kvikio_write(file, unallocated, stat=stat, errmsg=errmsg)
    ! Other compilers describe an unallocated array as empty.
    if (index(compiler_version(), "GCC") > 0) call expect_refusal("not allocated")
    call pass_on(errmsg)
    call expect_refusal("go together")
    call pass_on()
    call kvikio_write(file, [integer ::])
    call expect(file%position == 0, "a refusal leaves the position")
    call kvikio_close(file)
    call expect_file("refused", transfer("", as_bytes))
  contains
    subroutine pass_on(message)
      character(len=*), intent(inout), optional :: message
      call kvikio_write(file, u, start=[1, 1], stat=stat, errmsg=message)
    end subroutine

    subroutine write_assumed_size(a)
      integer, intent(in) :: a(4, *)
      call kvikio_write(file, a, stat=stat, errmsg=errmsg)
    end subroutine
  end subroutine

end module
