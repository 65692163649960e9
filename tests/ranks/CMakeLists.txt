hone_test(ranks USES hone_ranks)
