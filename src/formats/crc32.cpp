#include "formats/crc32.h"

#include <zlib.h>

#include <algorithm>

namespace hone {

uint32_t crc32_of(std::span<const std::byte> bytes, uint32_t before) {
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t crc32_of(const MappedFile& file) {
  uint32_t sum = 0;
  for (std::span rest = file.bytes(); !rest.empty();) {
    const std::span piece = rest.first(std::min<size_t>(rest.size(), 16 << 20));
    sum = crc32_of(piece, sum);
    file.release(piece);
    rest = rest.subspan(piece.size());
  }
  return sum;
}

}  // namespace hone
