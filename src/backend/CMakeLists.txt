# Tests spend their time here, so this alone is worth optimising under the sanitizers.
if(HONE_SANITIZE)
  add_compile_options(-O1)
endif()

add_subdirectory(reference)
add_subdirectory(check)
add_subdirectory(collectives)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(doctor)

hone_library(backend USES hone_graph hone_doctor hone_ranks PRIVATE hone_check hone_cpu)
