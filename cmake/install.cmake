# What is installed. No file names the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(kvikio_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/kvikio")
set(kvikio_pkgconfig_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

install(TARGETS kvikio kvikio_static EXPORT kvikio-targets)
install(PROGRAMS "${kvikio_command}" TYPE BIN)
install(DIRECTORY include/kvikio TYPE INCLUDE)
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples-c examples-fortran examples-mpi TYPE DOC)
# The manual links to the header as its reference.
install(FILES include/kvikio/kvikio.h DESTINATION "${CMAKE_INSTALL_DOCDIR}/include/kvikio")

install(EXPORT kvikio-targets NAMESPACE kvikio:: DESTINATION "${kvikio_package_dir}")
configure_package_config_file(cmake/kvikio-config.cmake.in kvikio-config.cmake
  INSTALL_DESTINATION "${kvikio_package_dir}")
configure_file(cmake/kvikio-config-version.cmake.in kvikio-config-version.cmake @ONLY)
configure_file(cmake/kvikio-toolkit.cmake kvikio-toolkit.cmake COPYONLY)
# With this, the build folder is a package too, and a parent can export targets that link these.
export(EXPORT kvikio-targets NAMESPACE kvikio:: FILE "${PROJECT_BINARY_DIR}/kvikio-targets.cmake")
install(FILES "${PROJECT_BINARY_DIR}/kvikio-config.cmake"
              "${PROJECT_BINARY_DIR}/kvikio-config-version.cmake"
              cmake/kvikio-toolkit.cmake cmake/kvikio-fortran.cmake
        DESTINATION "${kvikio_package_dir}")

# Beside the package's files, in the build folder too, which is how those find it.
install(DIRECTORY bindings/fortran DESTINATION "${kvikio_package_dir}")
configure_file(cmake/kvikio-fortran.cmake kvikio-fortran.cmake COPYONLY)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/bindings/fortran" "${PROJECT_BINARY_DIR}/fortran" SYMBOLIC)

set(kvikio_julia_dir kvikio/julia/KvikIO)
file(RELATIVE_PATH kvikio_julia_to_library
     "${CMAKE_INSTALL_FULL_DATADIR}/${kvikio_julia_dir}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(CONFIGURE OUTPUT library_folder.txt CONTENT "${kvikio_julia_to_library}\n")
install(DIRECTORY bindings/julia/ DESTINATION "${CMAKE_INSTALL_DATADIR}/${kvikio_julia_dir}")
install(FILES "${PROJECT_BINARY_DIR}/library_folder.txt"
        DESTINATION "${CMAKE_INSTALL_DATADIR}/${kvikio_julia_dir}")

# A name under which -l finds the archive although the shared library lies beside it.
file(CREATE_LINK libkvikio.a "${PROJECT_BINARY_DIR}/libkvikio-static.a" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/libkvikio-static.a" TYPE LIB)

file(RELATIVE_PATH kvikio_pkgconfig_to_include
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN kvikio_system_libraries " -l" kvikio_system_flags)
kvikio_list_fortran_sources([[${libdir}/cmake/kvikio/fortran]] kvikio_fortran_sources)
list(JOIN kvikio_fortran_sources " " kvikio_fortran_sources)
foreach(module kvikio kvikio-static)
  configure_file(pkgconfig/${module}.pc.in ${module}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${module}.pc" DESTINATION "${kvikio_pkgconfig_dir}")
endforeach()
