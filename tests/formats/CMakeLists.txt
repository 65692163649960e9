find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
hone_test(formats USES hone_formats JPEG::JPEG PNG::PNG)

# For tests/interop, which compares whole records with pyarrow's, NF4 with bitsandbytes' and pixels with Pillow's.
foreach(tool print_records print_nf4 print_image)
  add_executable(${tool} tools/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE hone_formats)
  target_compile_options(${tool} PRIVATE -O0)
endforeach()
