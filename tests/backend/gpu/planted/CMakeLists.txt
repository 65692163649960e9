include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)

hone_simulated_kernels(planted_kernels any 64 faults.cu slow.cu)
hone_simulated_kernels(planted_hopper_kernels any 32 hopper_faults.cu)

if(HONE_SANITIZE)
  return()
endif()
set(faults_of_gfx1101 "hoard spills [1-9].*look_up has [1-9].*sized has hidden.*gemm_planted_bf16 has no v_wmma")
set(faults_of_sm_80 "look_up has [1-9].*gemm_planted_bf16 has no mma")
foreach(target gfx1101 sm_80)
  compile_kernels(${CMAKE_CURRENT_SOURCE_DIR}/slow.cu ${target})
  add_custom_target(slow_kernels_${target} ALL DEPENDS ${image})
  set(name kernels.TheCheckRejectsPlantedOnes/${target})
  add_test(NAME ${name} COMMAND sh -c [["$@" || echo rejected]] sh ${PROJECT_SOURCE_DIR}/scripts/check_kernels.sh
                                ${HONE_CLANG} ${family_of_${target}} ${image})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${faults_of_${target}}.*rejected")
endforeach()
