// The part of MPI that we use, declared here so that no build needs it. There are two binary interfaces: Open
// MPI's, and MPICH's, which Intel MPI, MVAPICH and Cray's share.
#pragma once

#include <array>
#include <cstdint>

#include "backend/vendor_call.h"

namespace hone::mpi {

// An address in Open MPI. In MPICH it is an int, which is passed as the low half of this.
using Object = uintptr_t;

struct Status {
  alignas(8) std::array<char, 64> room;
};

// clang-format off
#define HONE_MPI_CALLS(X)                                                                                   \
  X(library_version, MPI_Get_library_version, char*, int*)                                                  \
  X(error_text, MPI_Error_string, int, char*, int*)                                                         \
  X(init, MPI_Init_thread, int*, char***, int, int*)                                                        \
  X(set_error_handler, MPI_Comm_set_errhandler, Object, Object)                                             \
  X(own_rank, MPI_Comm_rank, Object, int*)                                                                  \
  X(count_ranks, MPI_Comm_size, Object, int*)                                                               \
  X(send, MPI_Isend, const void*, int, Object, int, int, Object, Object*)                                   \
  X(receive, MPI_Irecv, void*, int, Object, int, int, Object, Object*)                                      \
  X(test, MPI_Test, Object*, int*, Status*)                                                                 \
  X(finalize, MPI_Finalize)
// clang-format on

struct Api {
  static constexpr int one_thread_at_a_time = 2;  // MPI_THREAD_SERIALIZED
  static constexpr size_t longest_text = 8192;    // MPICH's MPI_MAX_LIBRARY_VERSION_STRING

  Library library;
  HONE_MPI_CALLS(HONE_VENDOR_CALL)

  bool is_open_mpi = library.has("ompi_mpi_comm_world");
  Object world = object("ompi_mpi_comm_world", 0x44000000);
  Object self = object("ompi_mpi_comm_self", 0x44000001);
  Object byte = object("ompi_mpi_byte", 0x4c00010d);
  Object errors_return = object("ompi_mpi_errors_return", 0x54000001);

  [[nodiscard]] std::string describe(int status) const;

  [[nodiscard]] Object object(const char* in_open_mpi, Object in_mpich) const {
    return is_open_mpi ? reinterpret_cast<Object>(library.function<void>(in_open_mpi)) : in_mpich;
  }
};

}  // namespace hone::mpi
