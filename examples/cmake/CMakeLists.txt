# cmake -S . -B build && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(kernels NONE)

find_program(GPUCC gpucc REQUIRED)
set(GPUCC_FLAGS "" CACHE STRING "More flags for gpucc compile, with semicolons between them")

# add_kernels(NAME TARGET sm_90 EXTENSION ptx SOURCES a.mlir b.mlir) makes a.sm_90.ptx and b.sm_90.ptx in the build folder.
function(add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;EXTENSION" "SOURCES")
  set(outputs)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${stem}.${arg_TARGET}.${arg_EXTENSION}")
    add_custom_command(
      OUTPUT "${output}"
      COMMAND "${GPUCC}" compile "${source}" -t ${arg_TARGET} ${GPUCC_FLAGS} -o "${output}" -MF "${output}.d"
      DEPENDS "${source}"
      DEPFILE "${output}.d"
      VERBATIM)
    list(APPEND outputs "${output}")
  endforeach()
  add_custom_target(${name} ALL DEPENDS ${outputs})
endfunction()

set(sources ../saxpy.mlir ../block_sum.mlir)
add_kernels(nvidia TARGET sm_90 EXTENSION ptx SOURCES ${sources})
add_kernels(vulkan TARGET vulkan1.2 EXTENSION spv SOURCES ${sources})
