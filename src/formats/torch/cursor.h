// Every byte of a file from torch.save is read through a Cursor, which cannot leave its range.
// Refusals in this folder name no place; checkpoint.cpp adds it.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace hone::torch {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] inline void refuse_damage(std::string_view cause) {
  refuse("is damaged: {}\n  Download or copy the file again.", cause);
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t start = 0) : rest_(bytes) { take(start); }

  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse_damage("a part of it is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace hone::torch
