! checkpoint.c in Fortran. Each can restart from the other's file.
! Usage: mpiexec -n RANKS checkpoint_fortran FILE N [PX PY PZ]
!
! A failure without `stat` stops its rank, and mpiexec then ends the others before any has published.
module checkpoints
  use, intrinsic :: iso_c_binding
  use kvikio
  use mpi
  implicit none

contains

  !> Writes all ranks' blocks to a temporary file, and then renames it to `path`. All ranks must call this.
  subroutine save_checkpoint(path, inner, global_shape, start)
    character(len=*), intent(in) :: path
    real(c_double), intent(in), target :: inner(:, :, :)
    integer, intent(in) :: global_shape(3), start(3)
    type(kvikio_file) :: file
    integer :: rank, error
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    ! One rank makes the file, and empties what a killed run may have left.
    if (rank == 0) call kvikio_open(file, path//".new", "w")
    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (rank /= 0) call kvikio_open(file, path//".new", "r+")
    call kvikio_write(file, inner, global_shape, start)
    call kvikio_sync(file)
    call kvikio_close(file)

    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (rank == 0) call kvikio_publish(path//".new", path)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end subroutine

  !> Reads this rank's block, or returns false on all ranks if there is no checkpoint. Any number of ranks may have
  !> saved it.
  logical function load_checkpoint(path, inner, global_shape, start) result(exists)
    character(len=*), intent(in) :: path
    real(c_double), intent(inout), target :: inner(:, :, :)
    integer, intent(in) :: global_shape(3), start(3)
    type(kvikio_file) :: file
    integer(c_int64_t) :: bytes
    integer :: error
    inquire (file=path, exist=exists)
    call MPI_Allreduce(MPI_IN_PLACE, exists, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
    if (.not. exists) return
    call kvikio_open(file, path)
    call kvikio_size(file, bytes)
    if (bytes /= 8*product(int(global_shape, c_int64_t))) error stop "the checkpoint is of an array of another size"
    call kvikio_read(file, inner, global_shape, start)
    call kvikio_close(file)
  end function

  !> Stands in for the kernel where there is no GPU.
  integer(c_int32_t) function step_on_host(user, arguments, length) bind(c)
    type(c_ptr), value :: user
    type(kvikio_argument), intent(in) :: arguments(*)
    integer(c_size_t), value :: length
    real(c_double), pointer :: u(:)
    call c_f_pointer(arguments(1)%data, u, [length])
    u = u + 1
    step_on_host = merge(1, 0, c_associated(user))
  end function

end module

program checkpoint
  use checkpoints
  implicit none
  integer, parameter :: halo = 2
  character(len=4096) :: path
  real(c_double), pointer :: u(:, :, :), inner(:, :, :)
  real(c_double), allocatable :: host(:, :, :)
  type(c_ptr) :: memory
  type(kvikio_kernel) :: step
  integer :: n, ranks(3), place(3), start(3), count(3), rank, size, provided, error, x, y, z
  logical :: on_gpu, has_restarted

  ! Before MPI_Init, in which a CUDA-aware MPI may start on the current device.
  on_gpu = kvikio_device_select_by_rank() == KVIKIO_OK
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, size, error)
  if (all(command_argument_count() /= [2, 5])) error stop "usage: checkpoint_fortran FILE N [PX PY PZ]"
  call get_command_argument(1, path)
  n = number(2)
  ranks = [1, 1, 0]
  if (command_argument_count() == 5) ranks = [number(3), number(4), number(5)]
  call MPI_Dims_create(size, 3, ranks, error)
  place = modulo(rank/[1, ranks(1), ranks(1)*ranks(2)], ranks)
  start = place*n/ranks + 1
  count = (place + 1)*n/ranks + 1 - start

  allocate (host(1 - halo:count(1) + halo, 1 - halo:count(2) + halo, 1 - halo:count(3) + halo))
  host = -1
  do concurrent(z=1:count(3), y=1:count(2), x=1:count(1))
    host(x, y, z) = dot_product(start + [x, y, z] - 2, real(n, c_double)**[0, 1, 2])
  end do
  call kvikio_allocate(memory, 8*product(shape(host, c_size_t)), merge(KVIKIO_MEMORY_DEVICE, KVIKIO_MEMORY_PAGEABLE, on_gpu))
  call c_f_pointer(memory, u, shape(host))
  u(1 - halo:, 1 - halo:, 1 - halo:) => u
  inner => u(1:count(1), 1:count(2), 1:count(3))
  call kvikio_copy(u, host)
  deallocate (host)

  has_restarted = load_checkpoint(trim(path), inner, [n, n, n], start)
  call kvikio_create_elementwise(step, "", "float64 u", "u += 1", host_function=step_on_host)
  call kvikio_launch(step, [kvikio_arg(u)])
  call save_checkpoint(trim(path), inner, [n, n, n], start)

  print "(a, i0, 5a)", "Rank ", rank, " ", trim(merge("restarted", "began    ", has_restarted)), &
    ", and saved from ", trim(merge("device", "host  ", on_gpu)), " memory."
  call kvikio_free(step)
  call kvikio_free(memory)
  call MPI_Finalize(error)

contains

  integer function number(position)
    integer, intent(in) :: position
    character(len=20) :: text
    call get_command_argument(position, text)
    read (text, *) number
  end function

end program
