#include "formats/base64.h"

#include <array>
#include <cstdint>

namespace hone {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t base64_filler = 64;
constexpr uint8_t base64_stranger = 65;

constexpr std::array<uint8_t, 256> base64_values = [] {
  std::array<uint8_t, 256> values{};
  values.fill(base64_stranger);
  for (size_t i = 0; i < base64_digits.size(); ++i) values[base64_digits[i]] = i;
  values['-'] = values['+'];
  values['_'] = values['/'];
  for (const char filler : {'=', ' ', '\t', '\r', '\n'}) values[filler] = base64_filler;
  return values;
}();

}  // namespace

void append_base64(std::string& text, std::string_view bytes) {
  size_t at = text.size();
  text.resize(at + (bytes.size() + 2) / 3 * 4, '=');
  uint32_t bits = 0;
  unsigned count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) text[at++] = base64_digits[bits >> (count - 6) & 63U];
  }
  if (count > 0) text[at] = base64_digits[bits << (6 - count) & 63U];
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  uint32_t bits = 0;
  unsigned count = 0;
  for (const char digit : text) {
    const uint8_t value = base64_values[static_cast<uint8_t>(digit)];
    if (value == base64_stranger) return std::nullopt;
    if (value == base64_filler) continue;
    bits = bits << 6U | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

}  // namespace hone
