hone_library(ranks USES hone_base)
