hone_test(train USES hone_train hone_reference)

# For tests/interop, which gives it what pyarrow and Pillow write.
add_executable(print_pictures tools/print_pictures.cpp)
target_link_libraries(print_pictures PRIVATE hone_train)
target_compile_options(print_pictures PRIVATE -O0)
