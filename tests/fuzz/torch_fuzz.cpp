// The input is a whole file of torch.save. In the legacy format, a pickle can grow and shrink and stay
// readable.
#include "fuzz/tensors.h"

namespace hone::fuzz {

void try_input(std::string_view input) { check_tensors(scratch_file("pytorch_model.bin", input)); }

}  // namespace hone::fuzz
