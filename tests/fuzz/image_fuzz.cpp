// The input is a picture. A PNG's checksums are mended first, or they would stop nearly every change.
#include <span>

#include "formats/crc32.h"
#include "formats/image.h"
#include "formats/image/codecs.h"
#include "fuzz/fuzz.h"

namespace hone::fuzz {
namespace {

void mend_checksums(std::vector<char>& png) {
  for (size_t at = 8; at + 12 <= png.size();) {
    const size_t end = at + 8 + image::number_from({&png[at], 4});
    if (end + 4 > png.size()) return;
    const uint32_t sum = crc32_of(std::as_bytes(std::span(&png[at + 4], &png[end])));
    for (size_t i = 0; i < 4; ++i) png[end + i] = static_cast<char>(sum >> (24 - 8 * i));
    at = end + 4;
  }
}

}  // namespace

void try_input(std::string_view input) {
  std::vector<char> copy(input.begin(), input.end());
  if (input.starts_with("\x89PNG")) mend_checksums(copy);
  const std::string_view bytes(copy.data(), copy.size());
  const ImageSize size = size_of_image(bytes, "a");
  if (size.width * size.height > 1 << 16) return;  // only slower
  const Image image = decode_image(bytes, "a");
  expect(image.size == size && std::ssize(image.rgb) == 3 * size.width * size.height, "the header's size");
  const int choice = static_cast<int>(input.size() % 1024);
  const Image small = resized(image, {1 + choice % 17, 1 + choice % 13}, static_cast<Filter>(choice % 3));
  expect(decode_image(encode_png(small), "b").rgb == small.rgb, "a PNG to keep its pixels");
}

}  // namespace hone::fuzz
