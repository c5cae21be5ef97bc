! heat.c in Fortran. Each can go on from the other's series.
! Usage: mpiexec -n RANKS heat_fortran PATH N STEPS EVERY [KEEP]
program heat
  use, intrinsic :: iso_c_binding
  use kvikio
  use mpi
  use solver
  implicit none
  character(len=4096) :: path
  integer :: provided, error
  logical :: on_gpu

  ! Before MPI_Init, in which a CUDA-aware MPI may start on the current device.
  on_gpu = kvikio_device_select_by_rank() == KVIKIO_OK
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  if (number(4) < 1) error stop "usage: heat_fortran PATH N STEPS EVERY [KEEP]"
  call get_command_argument(1, path)
  call start_solver(number(2), on_gpu)
  call run(number(2), number(3), number(4), number(5))
  if (rank == 0) print "(3a)", "Saved from ", trim(merge("device", "host  ", on_gpu)), " memory."
  call stop_solver()
  call MPI_Finalize(error)

contains

  subroutine run(n, steps, every, keep)
    integer, intent(in) :: n, steps, every, keep
    type(kvikio_series) :: series
    real(c_double) :: time
    integer :: saved
    time = 0
    call kvikio_open(series, path, rank=rank, ranks=ranks, keep_last=keep)
    call kvikio_add_field(series, "u", [n, n, n], 0.0_c_double, start=[1, 1, first], count=[n, n, planes], halo=[1, 1, 1])
    call kvikio_last_step(series, saved, time)
    if (saved > 0) call kvikio_read(series, "u", u)
    if (rank == 0) print "(a, i0, a)", "Starting at step ", nint(time), "."
    do while (time + every <= steps)
      call advance(every)
      time = time + every
      call kvikio_put(series, "u", u)
      call kvikio_end_step(series, time)
    end do
    call kvikio_close(series)
  end subroutine

  !> Returns an argument of the command, or 0 if there is none.
  integer function number(position)
    integer, intent(in) :: position
    character(len=20) :: text
    call get_command_argument(position, text)
    read (text, "(i20)") number
  end function

end program
