# hone_library(NAME USES targets...): the library hone_NAME, from the .cpp files of the current folder.
# Most of a compile is headers, so the files are read eight at a time, and by the sanitizers' build and clang-tidy
# all at once. APART is for a folder whose files cannot share a unit.
function(hone_library name)
  cmake_parse_arguments(ARG "APART" "" "USES;PRIVATE;FOLDERS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${ARG_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(hone_${name} STATIC ${sources})
  target_include_directories(hone_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(hone_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(ARG_APART)
    set_target_properties(hone_${name} PROPERTIES UNITY_BUILD OFF)
  elseif(NOT CMAKE_UNITY_BUILD)
    set_target_properties(hone_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  endif()
endfunction()

# hone_test(NAME USES targets...): the program NAME_test, from the .cpp files of the current folder.
function(hone_test name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE hone_test_support ${ARG_USES})
  # Tests spend their time in the libraries; optimising their own code would only slow the build. So would
  # reading GoogleTest's headers once for each file.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()
