// The input is a header, a zero byte and the data, so that the header's length stays right as it is mutated.
// With no header, what follows the zero is the whole file.
#include <algorithm>

#include "fuzz/tensors.h"

namespace hone::fuzz {

void try_input(std::string_view input) {
  const std::string_view header = input.substr(0, input.find('\0'));
  const uint64_t length = header.size();
  std::string file;
  if (length > 0) file.append(reinterpret_cast<const char*>(&length), sizeof length).append(header);
  file += input.substr(std::min(input.size(), header.size() + 1));

  check_tensors(scratch_file("model.safetensors", file));
}

}  // namespace hone::fuzz
