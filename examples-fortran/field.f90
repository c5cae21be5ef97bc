! Loads a field into the middle of an array with a halo, squares it, and saves it. The read, the kernel
! and the write are queued on one stream. It uses the GPU if there is one, and needs no CUDA compiler.
module squaring
  use, intrinsic :: iso_c_binding
  use kvikio
  implicit none
contains
  !> Stands in for the kernel where there is no GPU.
  integer(c_int32_t) function square_on_host(user, arguments, length) bind(c)
    type(c_ptr), value :: user
    type(kvikio_argument), intent(in) :: arguments(*)
    integer(c_size_t), value :: length
    real(c_double), pointer :: x(:)
    call c_f_pointer(arguments(1)%data, x, [length])
    x = x*x
    square_on_host = merge(1, 0, c_associated(user))
  end function
end module

program field
  use squaring
  implicit none
  integer, parameter :: n = 100
  real(c_double), allocatable :: original(:, :, :), squared(:, :, :)
  real(c_double), pointer, asynchronous :: u(:, :, :)
  type(c_ptr) :: memory
  type(kvikio_file) :: input, output
  type(kvikio_future) :: reading, writing
  type(kvikio_stream) :: stream
  type(kvikio_kernel) :: square
  integer(c_int32_t) :: where

  allocate (original(n, n, n), squared(n, n, n))
  call random_number(original)
  call kvikio_open(input, "field.bin", "w+")
  call kvikio_write(input, original)

  if (kvikio_device_select_by_rank() == KVIKIO_OK) then
    print "(a)", "Using device memory."
    where = KVIKIO_MEMORY_DEVICE
    call kvikio_create_stream(stream)
  else
    print "(3a)", "Using host memory (", kvikio_string(kvikio_last_error()), ")."
    where = KVIKIO_MEMORY_PAGEABLE
  end if
  ! u may be device memory, so the program never uses its elements, and only passes sections of it.
  call kvikio_allocate(memory, c_sizeof(0.0_c_double)*(n + 2)**3, where)
  call c_f_pointer(memory, u, [n + 2, n + 2, n + 2])
  u(0:, 0:, 0:) => u
  call kvikio_copy(u, reshape([real(c_double) ::], shape(u), pad=[0.0_c_double]))
  call kvikio_create_elementwise(square, "", "float64 x", "x *= x", host_function=square_on_host)

  call kvikio_open(output, "squared.bin", "w", atomic=.true.)
  call kvikio_read_async(input, u(1:n, 1:n, 1:n), reading, offset=0_c_int64_t, stream=stream)
  call kvikio_launch(square, [kvikio_arg(u)], stream)
  call kvikio_write_async(output, u(1:n, 1:n, 1:n), writing, stream=stream)
  ! A stream goes on after a failed transfer, so wait for both futures before publishing.
  call kvikio_wait(reading)
  call kvikio_wait(writing)
  call kvikio_publish(output)
  call kvikio_close(output)
  call kvikio_close(input)

  call kvikio_open(input, "squared.bin")
  call kvikio_read(input, squared)
  call kvikio_close(input)
  if (any(abs(squared - original**2) > epsilon(0.0_c_double))) error stop "the squares are wrong"
  print "(i0, a)", size(squared), " values were squared."

  call kvikio_free(square)
  call kvikio_free(memory)
  call kvikio_free(stream)
  deallocate (original, squared)
end program
