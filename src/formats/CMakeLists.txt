find_package(PkgConfig REQUIRED)
find_package(ZLIB 1.2.9 REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
find_package(Snappy REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG 1.6.29 REQUIRED)

hone_library(formats USES hone_base
  PRIVATE ZLIB::ZLIB PkgConfig::ZSTD Snappy::snappy JPEG::JPEG PNG::PNG
  FOLDERS image parquet records torch)
target_compile_definitions(hone_formats PRIVATE ZLIB_CONST)
