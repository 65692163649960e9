find_path(HIP_HEADERS hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
if(NOT HIP_HEADERS)
  message(STATUS "The tests of the hip driver are left out: HIP's headers are not installed")
  return()
endif()
add_library(hip_headers INTERFACE)
target_include_directories(hip_headers SYSTEM INTERFACE ${HIP_HEADERS})
target_compile_definitions(hip_headers INTERFACE __HIP_PLATFORM_AMD__)

# A ROCM_PATH of mocks.
set(mock_rocm ${PROJECT_BINARY_DIR}/tests/mock_rocm)
function(mock_library target source name version)
  add_library(${target} SHARED mock/${source})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
                                             LIBRARY_OUTPUT_DIRECTORY ${mock_rocm}/lib)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE hip_headers ${ARGN})
  add_dependencies(hone ${target})
endfunction()

mock_library(mock_hip hip.cpp amdhip64 6)
mock_library(mock_rocblas rocblas.cpp rocblas 5 mock_hip)
mock_library(mock_rccl rccl.cpp rccl 1 mock_hip)
target_compile_options(mock_rocblas PRIVATE -O1)

# The mock of HIP takes the simulator from the program that loads it.
target_link_options(hone_gpu INTERFACE LINKER:--export-dynamic-symbol=_ZN4hone3gpu3sim11open_driver*
                                       LINKER:--export-dynamic-symbol=_ZN4hone3gpu17simulated_targetsEv)

hone_test(hip USES hone_backend hone_check hip_headers)
target_compile_definitions(hip_test PRIVATE HONE_MOCK_ROCM="${mock_rocm}")
add_dependencies(hip_test mock_hip mock_rocblas)

if(NOT HONE_SANITIZE)
  add_test(NAME hip.RealRuntime.FromCondaForge
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/with_hip.sh $<TARGET_FILE:hip_test> --gtest_filter=RealRuntime.*)
  set_tests_properties(hip.RealRuntime.FromCondaForge PROPERTIES SKIP_RETURN_CODE 77)
endif()
