include(${PROJECT_SOURCE_DIR}/cmake/kernels.cmake)

if(HONE_TESTS)
  hone_library(gpu USES hone_collectives FOLDERS cuda hip sim)
  target_compile_definitions(hone_gpu PRIVATE HONE_SIMULATOR)
  # These run for each access and instruction of a kernel, so they are optimised in every build.
  file(GLOB simulator sim/*.cpp)
  set_property(SOURCE ${simulator} PROPERTY COMPILE_OPTIONS -O2)
else()
  hone_library(gpu USES hone_collectives FOLDERS cuda hip)
endif()
hone_kernels(hone_gpu ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
