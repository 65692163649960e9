hone_library(collectives USES hone_graph hone_ranks)
target_compile_options(hone_collectives PRIVATE -ftree-vectorize)  # for the sums, which -O2 leaves scalar
