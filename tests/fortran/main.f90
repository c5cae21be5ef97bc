program main
  use arrays
  use checks
  use devices
  use files
  use output
  use sections
  implicit none
  character(len=20) :: part
  type(kvikio_file) :: file
  call get_command_argument(1, part)
  select case (part)
  case ("host")
    call test_sections()
    call test_files()
    call test_arrays()
    call test_output()
  case ("devices")
    call test_devices()
  case ("kernel_results")
    call test_kernel_results()
  case ("remote")
    call test_remote()
  case ("without_stat")
    call kvikio_open(file, "absent.bin")
  case default
    error stop "no such part"
  end select
end program
