add_library(disk_faults MODULE disk_faults.cpp)
target_link_libraries(disk_faults PRIVATE ${CMAKE_DL_LIBS})
