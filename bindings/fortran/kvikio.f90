! The module that programs use: the generic names below, and all of kvikio_raw. docs/fortran.md describes it.
! SPDX-License-Identifier: Apache-2.0
module kvikio
  use kvikio_array_specs, only: kvikio_create, kvikio_join, kvikio_create_group
  use kvikio_arrays, only: kvikio_inquire, kvikio_block_count, kvikio_block, kvikio_list, open_array, sync_array, close_array
  use kvikio_arrays, only: sync_array_async
  use kvikio_batches
  use kvikio_descriptor_interfaces
  use kvikio_devices, only: kvikio_allocate, kvikio_create_stream, kvikio_synchronize, free_memory, free_stream
  use kvikio_errors, only: kvikio_check, kvikio_string
  use kvikio_files
  use kvikio_futures, only: kvikio_wait, kvikio_is_ready, kvikio_cancel
  use kvikio_kernels
  use kvikio_raw
  use kvikio_resizing, only: kvikio_resize, kvikio_refresh, kvikio_update_attributes
  use kvikio_selections, only: read_parts, write_parts, read_parts_async, write_parts_async, snapshot_parts
  use kvikio_series_calls
  use kvikio_settings
  use kvikio_transfers, only: read_pointer, write_pointer, read_pointer_async, write_pointer_async, snapshot_pointer
  use kvikio_types
  implicit none
  private :: kvikio_fortran_get, kvikio_fortran_read, kvikio_fortran_array_read, read_pointer, read_items
  private :: kvikio_fortran_write, kvikio_fortran_array_write, write_pointer, write_items
  private :: kvikio_fortran_read_async, kvikio_fortran_array_read_async, read_pointer_async, read_items_async
  private :: kvikio_fortran_write_async, kvikio_fortran_array_write_async, write_pointer_async, write_items_async
  private :: read_parts, write_parts, read_parts_async, write_parts_async
  private :: free_memory, free_stream, free_kernel, free_function
  private :: open_file, open_array, sync_file, sync_array, close_file, close_array
  private :: open_series, sync_series, close_series, put_values, get_values, sync_file_async, sync_array_async
  private :: kvikio_fortran_snapshot, kvikio_fortran_array_snapshot, snapshot_pointer, snapshot_items, snapshot_parts

  !> Opens a file, a stored array or a series.
  interface kvikio_open
    procedure open_file, open_array, open_series
  end interface

  !> Waits for the writes to a file, a stored array or a series, and makes them durable.
  interface kvikio_sync
    procedure sync_file, sync_array, sync_series
  end interface

  !> Starts a sync of a file or a stored array. Pass its future to kvikio_wait.
  interface kvikio_sync_async
    procedure sync_file_async, sync_array_async
  end interface

  !> Waits for the transfers of a file, a stored array or a series, and closes it.
  interface kvikio_close
    procedure close_file, close_array, close_series
  end interface

  !> Reads from a file, a stored array or a series, or as a batch, and waits.
  interface kvikio_read
    procedure kvikio_fortran_read, kvikio_fortran_array_read, kvikio_fortran_get, read_pointer, read_items, read_parts
  end interface

  !> Writes to a file, to a stored array or as a batch, and waits.
  interface kvikio_write
    procedure kvikio_fortran_write, kvikio_fortran_array_write, write_pointer, write_items, write_parts
  end interface

  !> Starts a read. Pass its future to kvikio_wait.
  interface kvikio_read_async
    procedure kvikio_fortran_read_async, kvikio_fortran_array_read_async, read_pointer_async, read_items_async, read_parts_async
  end interface

  !> Starts a write. Pass its future to kvikio_wait.
  interface kvikio_write_async
    procedure kvikio_fortran_write_async, kvikio_fortran_array_write_async, write_pointer_async, write_items_async
    procedure write_parts_async
  end interface

  !> Copies what kvikio_write would write, and writes the copy in the background. The next sync or the close reports
  !> any failure.
  interface kvikio_snapshot
    procedure kvikio_fortran_snapshot, kvikio_fortran_array_snapshot, snapshot_pointer, snapshot_items, snapshot_parts
  end interface

  !> Frees memory, a stream, a kernel or a function, and resets the variable.
  interface kvikio_free
    procedure free_memory, free_stream, free_kernel, free_function
  end interface

end module
