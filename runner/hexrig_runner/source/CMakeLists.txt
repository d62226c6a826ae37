# Builds hexrig_runner against one of two kinds of ExecuTorch. docs/runner.md says how.
cmake_minimum_required(VERSION 3.24)
project(hexrig_runner CXX)

set(EXECUTORCH_WHEEL "" CACHE PATH "The folder executorch of an installed wheel")
set(EXECUTORCH_CHECKOUT "" CACHE PATH "Or else a checkout, whose installed build is on CMAKE_PREFIX_PATH")
set(HEXRIG_VERSION "unknown" CACHE STRING "The version that the runner gives for itself")
set(HEXRIG_EXECUTORCH_VERSION "unknown" CACHE STRING "The version that it gives for ExecuTorch")
option(HEXRIG_WARNINGS_ARE_ERRORS "Fail on any warning" OFF)

add_executable(
  hexrig_runner
  best_token.cpp buffer.cpp cache.cpp calls.cpp carried.cpp loaded_method.cpp main.cpp manifest.cpp results.cpp
  shard_kernel.cpp tensor.cpp tracing.cpp
)
set_target_properties(hexrig_runner PROPERTIES CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)
target_compile_options(
  hexrig_runner PRIVATE -Wall -Wextra -Wconversion $<$<BOOL:${HEXRIG_WARNINGS_ARE_ERRORS}>:-Werror>
)
target_compile_definitions(
  hexrig_runner
  PRIVATE C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED HEXRIG_VERSION="${HEXRIG_VERSION}"
          HEXRIG_EXECUTORCH_VERSION="${HEXRIG_EXECUTORCH_VERSION}"
)

find_path(
  JSON_INCLUDE nlohmann/json.hpp REQUIRED NO_CMAKE_FIND_ROOT_PATH
  HINTS "${EXECUTORCH_CHECKOUT}/third-party/json/single_include"
)
target_include_directories(hexrig_runner SYSTEM PRIVATE "${JSON_INCLUDE}")

if(EXECUTORCH_WHEEL)
  set(headers "${EXECUTORCH_WHEEL}/include")
  target_include_directories(
    hexrig_runner SYSTEM PRIVATE "${headers}" "${headers}/executorch/runtime/core/portable_type/c10"
  )
  # Kernels and backends register themselves as they load, so nothing refers to their libraries.
  target_link_options(hexrig_runner PRIVATE "LINKER:--no-as-needed")
  foreach(part "" _etdump _kernels_optimized _kernels_quantized _threadpool _backend_qnn)
    set(library "${EXECUTORCH_WHEEL}/lib/libexecutorch${part}.so")
    # The wheel for aarch64 has no QNN backend.
    if(EXISTS "${library}" OR NOT part STREQUAL "_backend_qnn")
      target_link_libraries(hexrig_runner PRIVATE "${library}")
    endif()
  endforeach()
elseif(EXECUTORCH_CHECKOUT)
  # ExecuTorch's package does not look for what its own targets depend on.
  find_package(Threads REQUIRED)
  find_package(executorch CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  # Some of the headers are not installed. A checkout's folder is named executorch, as ExecuTorch's build demands.
  target_include_directories(
    hexrig_runner SYSTEM
    PRIVATE "${EXECUTORCH_CHECKOUT}/.." "${EXECUTORCH_CHECKOUT}/runtime/core/portable_type/c10"
  )
  target_link_libraries(
    hexrig_runner
    PRIVATE executorch executorch_core extension_data_loader portable_ops_lib quantized_ops_lib etdump flatccrt
            qnn_executorch_backend
  )
  target_link_options(hexrig_runner PRIVATE "LINKER:--no-as-needed")
  set_target_properties(hexrig_runner PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
else()
  message(FATAL_ERROR "Set EXECUTORCH_WHEEL or EXECUTORCH_CHECKOUT")
endif()
target_link_libraries(hexrig_runner PRIVATE ${CMAKE_DL_LIBS})
