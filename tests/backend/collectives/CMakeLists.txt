add_executable(collective_rank rank/main.cpp)
target_link_libraries(collective_rank PRIVATE hone_backend)

hone_test(collectives USES hone_gpu)
target_compile_definitions(collectives_test PRIVATE HONE_COLLECTIVE_RANK="$<TARGET_FILE:collective_rank>"
                                                    HONE_MOCK_ROCM="${PROJECT_BINARY_DIR}/tests/mock_rocm")
add_dependencies(collectives_test collective_rank)
