hone_test(gpu USES hone_gpu hone_check planted_kernels planted_hopper_kernels)

find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  target_include_directories(gpu_test SYSTEM PRIVATE ${CUDA_HEADERS})
endif()

add_library(broken_driver MODULE mock/broken_driver.cpp)
set_target_properties(broken_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
target_link_libraries(broken_driver PRIVATE hone_base)
target_compile_definitions(gpu_test PRIVATE HONE_BROKEN_DRIVER_FOLDER="$<TARGET_FILE_DIR:broken_driver>")
add_dependencies(gpu_test broken_driver)
