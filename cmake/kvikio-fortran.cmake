# The Fortran module is built by each project that uses it, since a .mod file suits one compiler.

# In an order in which they can be compiled.
function(kvikio_list_fortran_sources folder out)
  set(parts raw errors types views plans futures files transfers batches settings devices kernels
            arrays array_specs selections resizing series_calls descriptor_bodies descriptor_interfaces)
  list(TRANSFORM parts REPLACE ".+" "${folder}/kvikio_\\0.f90")
  set(${out} ${parts} "${folder}/kvikio.f90" PARENT_SCOPE)
endfunction()

function(kvikio_add_fortran folder)
  if(TARGET kvikio::fortran)
    return()
  endif()
  kvikio_list_fortran_sources("${folder}" sources)
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/kvikio_fortran_modules")
  file(MAKE_DIRECTORY "${modules}")
  add_library(kvikio_fortran_module STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(kvikio_fortran_module INTERFACE "${modules}")
  set_target_properties(kvikio_fortran_module PROPERTIES
    Fortran_MODULE_DIRECTORY "${modules}" Fortran_FORMAT FREE POSITION_INDEPENDENT_CODE ON)
  # Whatever the project's older code needs.
  target_compile_options(kvikio_fortran_module PRIVATE "$<$<Fortran_COMPILER_ID:GNU>:-std=f2018;-fautomatic>")
  # Imported, so that a project can export targets that link them.
  foreach(linkage "" _static)
    add_library(kvikio::fortran${linkage} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(kvikio::fortran${linkage} INTERFACE kvikio_fortran_module kvikio::kvikio${linkage})
  endforeach()
endfunction()
