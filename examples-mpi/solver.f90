! solver.h in Fortran: heat flow in a cube with cold walls. Each rank has a slab of planes, with a halo of 1.
module solver
  use, intrinsic :: iso_c_binding
  use kvikio
  use mpi
  implicit none
  private
  public :: start_solver, advance, stop_solver

  !> This rank's slab has the planes from `first` on, and `u` has those with their halo.
  integer, public, protected :: rank, ranks, first, planes
  real(c_double), pointer, contiguous, public :: u(:, :, :)
  real(c_double), pointer, contiguous :: next(:, :, :)
  !> Two planes of host memory, for MPI.
  real(c_double), allocatable, target :: border(:, :, :)
  type(c_ptr) :: memory(2)
  type(kvikio_kernel) :: kernel

contains

  !> Stands in for the kernel where there is no GPU.
  integer(c_int32_t) function diffuse_on_host(user, arguments, length) bind(c)
    type(c_ptr), value :: user
    type(kvikio_argument), intent(in) :: arguments(*)
    integer(c_size_t), value :: length
    real(c_double), pointer :: a(:, :, :), b(:, :, :)
    integer(c_int64_t), pointer :: row
    integer(c_int64_t) :: x, y, z
    call c_f_pointer(arguments(2)%data, row)
    call c_f_pointer(arguments(1)%data, a, [row, row, length/row**2 + 2])
    call c_f_pointer(arguments(3)%data, b, [row, row, length/row**2])
    ! The parentheses keep the order of the sum, and so its last bit.
    do concurrent(z=2:size(a, 3) - 1, y=2:row - 1, x=2:row - 1)
      b(x, y, z - 1) = ((((((2*a(x, y, z) + a(x - 1, y, z)) + a(x + 1, y, z)) + a(x, y - 1, z)) + a(x, y + 1, z)) &
                         + a(x, y, z - 1)) + a(x, y, z + 1))/8
    end do
    diffuse_on_host = merge(1, 0, c_associated(user))
  end function

  !> Sets up N x N x N cells, whose temperatures start as a fixed pattern.
  subroutine start_solver(n, on_gpu)
    integer, intent(in) :: n
    logical, intent(in) :: on_gpu
    real(c_double), allocatable, target :: host(:, :, :)
    integer :: error, x, y, z
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    if (n < ranks) error stop "each rank needs a plane"
    first = rank*n/ranks + 1
    planes = (rank + 1)*n/ranks + 1 - first
    allocate (host(0:n + 1, 0:n + 1, 0:planes + 1), border(0:n + 1, 0:n + 1, 2), source=0.0_c_double)
    do z = 1, 2
      call kvikio_allocate(memory(z), 8*size(host, kind=c_size_t), merge(KVIKIO_MEMORY_DEVICE, KVIKIO_MEMORY_PAGEABLE, on_gpu))
    end do
    call c_f_pointer(memory(1), u, shape(host))
    call c_f_pointer(memory(2), next, shape(host))
    call kvikio_copy(next, host)
    do concurrent(z=1:planes, y=1:n, x=1:n)
      host(x, y, z) = modulo(x + 3*y + 7*(first - 1 + z), 19)/3.0_c_double
    end do
    call kvikio_copy(u, host)
    call kvikio_create_elementwise(kernel, "raw float64 u, int64 row", "float64 next", &
      "const int64 plane = row * row, x = i % row, y = i / row % row, at = i + plane;"// &
      "if (x == 0 || y == 0 || x == row - 1 || y == row - 1) return;"// &
      "next = (2 * u[at] + u[at - 1] + u[at + 1] + u[at - row] + u[at + row] + u[at - plane] + u[at + plane]) / 8", &
      host_function=diffuse_on_host)
  end subroutine

  !> Sends one plane to the neighbour in a direction, and fills another from the opposite neighbour.
  subroutine exchange(direction, sent, filled)
    integer, intent(in) :: direction, sent, filled
    integer :: other(2), error
    other = rank + [direction, -direction]
    where (other < 0 .or. other >= ranks) other = MPI_PROC_NULL
    if (other(1) /= MPI_PROC_NULL) call kvikio_copy(border(:, :, 1), u(:, :, sent))
    call MPI_Sendrecv(border(:, :, 1), size(border)/2, MPI_DOUBLE_PRECISION, other(1), 0, border(:, :, 2), size(border)/2, &
                      MPI_DOUBLE_PRECISION, other(2), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    if (other(2) /= MPI_PROC_NULL) call kvikio_copy(u(:, :, filled), border(:, :, 2))
  end subroutine

  !> Takes so many time steps, on the default stream.
  subroutine advance(steps)
    integer, intent(in) :: steps
    real(c_double), pointer, contiguous :: old(:, :, :)
    integer :: step
    do step = 1, steps
      call exchange(1, planes + 1, 1)
      call exchange(-1, 2, planes + 2)
      call kvikio_launch(kernel, [kvikio_arg(u), kvikio_arg(size(u, 1, c_int64_t)), kvikio_arg(next(:, :, 2:planes + 1))])
      old => u
      u => next
      next => old
    end do
  end subroutine

  subroutine stop_solver()
    call kvikio_free(kernel)
    call kvikio_free(memory(1))
    call kvikio_free(memory(2))
  end subroutine

end module
