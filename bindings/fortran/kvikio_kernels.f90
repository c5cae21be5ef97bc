! Creates and launches kernels.
module kvikio_kernels
  use, intrinsic :: iso_c_binding
  use kvikio_errors
  use kvikio_raw
  use kvikio_types
  implicit none
  private
  public :: kvikio_create_elementwise, kvikio_create_reduction, kvikio_compile, kvikio_launch
  public :: free_kernel, free_function

  !> Queues a kernel, or a function with its grid and block. Each argument comes from kvikio_arg.
  interface kvikio_launch
    module procedure launch_kernel, launch_function
  end interface

contains

  !> Sets the kernel options, which then point into `storage`.
  subroutine fill_options(options, storage, preamble, host_function)
    type(kvikio_kernel_options), intent(out) :: options
    character(len=:, kind=c_char), allocatable, target, intent(out) :: storage
    character(len=*), intent(in), optional :: preamble
    procedure(kvikio_host_function), optional :: host_function
    if (present(host_function)) options%host_function = c_funloc(host_function)
    if (.not. present(preamble)) return
    storage = c_string(preamble)
    options%preamble = c_loc(storage)
  end subroutine

  !> Creates a kernel that runs the CUDA C++ `operation` for each element. `host_function` serves host arrays.
  subroutine kvikio_create_elementwise(kernel, inputs, outputs, operation, preamble, host_function, stat, errmsg)
    type(kvikio_kernel), intent(out) :: kernel
    character(len=*), intent(in) :: inputs, outputs, operation
    character(len=*), intent(in), optional :: preamble
    procedure(kvikio_host_function), optional :: host_function
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_kernel_options) :: options
    character(len=:, kind=c_char), allocatable, target :: storage
    call fill_options(options, storage, preamble, host_function)
    call kvikio_check(kvikio_kernel_create_elementwise(c_string(inputs), c_string(outputs), c_string(operation), &
                                                       options, kernel%handle), stat, errmsg)
  end subroutine

  !> Creates a kernel that maps each element, combines the results with `reduce`, and stores them with `post`.
  subroutine kvikio_create_reduction(kernel, inputs, outputs, map, reduce, post, identity, preamble, &
                                     host_function, stat, errmsg)
    type(kvikio_kernel), intent(out) :: kernel
    character(len=*), intent(in) :: inputs, outputs, map, reduce, post, identity
    character(len=*), intent(in), optional :: preamble
    procedure(kvikio_host_function), optional :: host_function
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_kernel_options) :: options
    character(len=:, kind=c_char), allocatable, target :: storage
    call fill_options(options, storage, preamble, host_function)
    call kvikio_check(kvikio_kernel_create_reduction(c_string(inputs), c_string(outputs), c_string(map), &
                                                     c_string(reduce), c_string(post), c_string(identity), &
                                                     options, kernel%handle), stat, errmsg)
  end subroutine

  !> Compiles CUDA C++, and finds the __global__ function `name`, spelled as in C++, such as "scale<float>".
  subroutine kvikio_compile(function, source, name, stat, errmsg)
    type(kvikio_function), intent(out) :: function
    character(len=*), intent(in) :: source, name
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=len_trim(name) + 1, kind=c_char), target :: instance
    type(c_ptr), target :: instances(1)
    type(c_ptr) :: module
    type(kvikio_compile_options) :: options
    type(outcome) :: result
    instance = c_string(name)
    instances = c_loc(instance)
    options = kvikio_compile_options(instances=c_loc(instances), instance_count=1)
    module = c_null_ptr
    result = checked(kvikio_module_compile(c_string(source), options, module))
    if (result%status == KVIKIO_OK) then
      result = checked(kvikio_function_create(module, instance, KVIKIO_DEVICE_CURRENT, function%handle))
    end if
    call kvikio_module_free(module)
    call report(result, stat, errmsg)
  end subroutine

  !> Converts launch arguments to C's, which point into them. Fails if an array is not contiguous.
  type(outcome) function to_raw(arguments, raw) result(result)
    type(kvikio_launch_argument), intent(in), target :: arguments(:)
    type(kvikio_argument), intent(out) :: raw(:)
    character(len=100) :: message
    integer :: at
    do at = 1, size(arguments)
      raw(at) = arguments(at)%raw
      if (raw(at)%kind == KVIKIO_ARGUMENT_VALUE) raw(at)%data = c_loc(arguments(at)%value)
      if (arguments(at)%is_contiguous) cycle
      write (message, "(a, i0, a)") "arguments(", at, ") is not a contiguous array of known size"
      result = bad_argument(message)
      return
    end do
  end function

  type(kvikio_launch_options) function launch_options(stream) result(options)
    type(kvikio_stream), intent(in), optional :: stream
    options = kvikio_launch_options()
    if (present(stream)) options%stream = stream%handle
  end function

  subroutine launch_kernel(kernel, arguments, stream, stat, errmsg)
    type(kvikio_kernel), intent(in) :: kernel
    type(kvikio_launch_argument), intent(in), target :: arguments(:)
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_argument) :: raw(size(arguments))
    type(outcome) :: result
    result = to_raw(arguments, raw)
    if (result%status == KVIKIO_OK) then
      result = checked(kvikio_kernel_launch(kernel%handle, raw, size(raw, kind=c_size_t), launch_options(stream)))
    end if
    call report(result, stat, errmsg)
  end subroutine

  subroutine launch_function(function, grid, block, arguments, shared_bytes, stream, stat, errmsg)
    type(kvikio_function), intent(in) :: function
    integer(default_int), intent(in) :: grid(:), block(:)
    type(kvikio_launch_argument), intent(in), target :: arguments(:)
    integer(default_int), intent(in), optional :: shared_bytes
    type(kvikio_stream), intent(in), optional :: stream
    integer(default_int), intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(kvikio_argument) :: raw(size(arguments))
    type(kvikio_geometry) :: geometry
    type(outcome) :: result
    result = to_raw(arguments, raw)
    if (max(size(grid), size(block)) > 3 .or. any(grid < 1) .or. any(block < 1)) then
      result = bad_argument("`grid` and `block` each have up to 3 numbers, which are positive")
    else if (result%status == KVIKIO_OK) then
      geometry%grid(:size(grid)) = grid
      geometry%block(:size(block)) = block
      if (present(shared_bytes)) geometry%shared_bytes = shared_bytes
      result = checked(kvikio_function_launch(function%handle, geometry, raw, size(raw, kind=c_size_t), &
                                              launch_options(stream)))
    end if
    call report(result, stat, errmsg)
  end subroutine

  !> Frees a kernel from kvikio_create_elementwise or kvikio_create_reduction.
  subroutine free_kernel(kernel)
    type(kvikio_kernel), intent(inout) :: kernel
    call kvikio_kernel_free(kernel%handle)
    kernel = kvikio_kernel()
  end subroutine

  !> Frees a function from kvikio_compile.
  subroutine free_function(function)
    type(kvikio_function), intent(inout) :: function
    call kvikio_function_free(function%handle)
    function = kvikio_function()
  end subroutine

end module
