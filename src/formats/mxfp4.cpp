#include "formats/mxfp4.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/mxfp4.h"
#include "base/threads.h"

namespace hone::mxfp4 {

std::optional<Stored> Stored::find(const TensorFiles& files, const std::string& name) {
  const StoredTensor* blocks = files.find(name + "_blocks");
  const StoredTensor* scales = files.find(name + "_scales");
  if (blocks == nullptr) return std::nullopt;
  if (scales == nullptr) refuse("{}: holds {}, but not {}_scales", files.path().string(), blocks->name, name);
  std::vector<int64_t> shape = scales->shape;
  shape.push_back(block / 2);
  if (blocks->type != "U8" || scales->type != "U8" || scales->shape.empty() || blocks->shape != shape) {
    refuse("{}: {} is not in MXFP4, which has 16 bytes of codes for each byte of {}", blocks->file.string(),
           blocks->name, scales->name);
  }
  shape.pop_back();
  shape.back() *= block;
  return Stored{shape, blocks, scales};
}

std::vector<std::byte> Stored::packed() const {
  std::vector<std::byte> bytes(blocks->bytes.size() + scales->bytes.size());
  std::ranges::copy(scales->bytes, std::ranges::copy(blocks->bytes, bytes.begin()).out);
  return bytes;
}

std::vector<float> Stored::values() const {
  std::vector<float> floats(2 * blocks->bytes.size());
  parallel_for(std::ssize(scales->bytes), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t each = begin; each < end; ++each) {
      const float scale = std::ldexp(1.0F, static_cast<int>(scales->bytes[each]) - bias);
      for (int64_t i = each * block; i < (each + 1) * block; ++i)
        floats[i] = scale * value_of((static_cast<int>(blocks->bytes[i / 2]) >> (i % 2 * 4)) & 15);
    }
  });
  return floats;
}

std::vector<std::byte> random_values(int64_t elements, random::Key key, float deviation) {
  constexpr float deviation_of_codes = 2.9F;
  const int exponent = std::clamp(std::ilogb(deviation / deviation_of_codes), -bias, bias);
  std::vector<std::byte> bytes(bytes_of(elements), static_cast<std::byte>(bias + exponent));
  parallel_for(scales_at(elements) / 4, 1 << 16, [&](int64_t begin, int64_t end) {
    for (int64_t word = begin; word < end; ++word) {
      const random::Key bits = random::draw_long(key, word);
      std::memcpy(&bytes[4 * word], &bits, 4);
    }
  });
  return bytes;
}

}  // namespace hone::mxfp4
