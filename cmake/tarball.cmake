# `cpack` packs the installed tree.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "kvikio-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "${PROJECT_SOURCE_DIR}/(build|target)/")
include(CPack)
