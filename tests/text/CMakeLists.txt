hone_test(text USES hone_text)

# For tests/interop, which compares captions and decoded text with transformers'.
add_executable(print_tokens tools/print_tokens.cpp)
target_link_libraries(print_tokens PRIVATE hone_text)
target_compile_options(print_tokens PRIVATE -O0)
