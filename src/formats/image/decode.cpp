#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/units.h"
#include "formats/image/codecs.h"
#include "formats/image/orientation.h"
#include "formats/records/encoding.h"
#include "formats/records/source.h"

namespace hone {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view jpeg_signature = "\xff\xd8\xff";
constexpr std::string_view png_signature = "\x89PNG";

struct OtherImage {
  std::string_view what;
  std::string_view signature;
  size_t offset = 0;
};

constexpr auto other_images = std::to_array<OtherImage>({
    {"a WebP", "WEBPVP8", 8},
    {"a GIF", "GIF87a"},
    {"a GIF", "GIF89a"},
    {"an AVIF", "ftypavi", 4},
    {"a HEIC", "ftyphe", 4},
    {"a HEIC or AVIF", "ftypmif1", 4},
    {"a HEIC or AVIF", "ftypmsf1", 4},
    {"a TIFF or raw", "II*\0"sv},
    {"a TIFF or raw", "MM\0*"sv},
    {"a JPEG XL", "\xff\x0a"},
    {"a JPEG XL", "JXL \r\n\x87", 4},
    {"a JPEG 2000", "jP  \r\n\x87", 4},
    {"a Photoshop", "8BPS\0"sv},
});

// Empty if they are no picture that we know of.
std::string_view other_image_in(std::string_view bytes) {
  const auto has = [&](std::string_view part, size_t offset) {
    return bytes.size() > offset && bytes.substr(offset).starts_with(part);
  };
  if (has("BM", 0) && has("\0\0\0"sv, 15)) return "a BMP";
  const auto* other =
      std::ranges::find_if(other_images, [&](const auto& one) { return has(one.signature, one.offset); });
  return other == other_images.end() ? "" : other->what;
}

[[noreturn]] void refuse_as_what_it_is(std::string_view bytes) {
  constexpr std::string_view convert = "Convert it to JPEG or PNG; a new name is not enough.";
  if (bytes.empty()) refuse("is empty\n  Download or copy it again.");
  if (const std::string_view what = other_image_in(bytes); !what.empty()) {
    refuse("is {} picture, which hone does not read\n  {}", what, convert);
  }
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("is a Git LFS pointer, not the picture\n  Run `git lfs pull` in its repository.");
  }
  std::string_view head = bytes.substr(0, 1024);
  if (head.starts_with(records::byte_order_mark)) head.remove_prefix(records::byte_order_mark.size());
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  if (head.starts_with('<')) {
    const bool is_page =
        records::same_name(head.substr(0, 14), "<!doctype html") || head.starts_with("<html");
    if (!is_page && head.find("<svg") != std::string_view::npos) {
      refuse("is an SVG drawing, which hone does not read\n  {}", convert);
    }
    refuse("is a web page, not a picture\n  Download the picture itself again.");
  }
  refuse("is neither a JPEG nor a PNG picture\n  {}", convert);
}

image::Stored read_stored_image(std::string_view bytes, std::string_view name, image::Extent extent) {
  try {
    if (bytes.starts_with(jpeg_signature)) return image::read_jpeg(bytes, extent);
    if (bytes.starts_with(png_signature)) return image::read_png(bytes, extent);
    refuse_as_what_it_is(bytes);
  } catch (const InputError& error) {
    refuse("{}: {}", name, error.what());
  }
}

}  // namespace

ImageSize image::checked_size(uint32_t width, uint32_t height) {
  if (std::max(width, height) > uint32_t{most_image_side} || int64_t{width} * height > most_image_pixels) {
    refuse("is {} by {} pixels; the most is {} in all, and {} on a side\n  Scale it down.",
           format_count(width), format_count(height), format_count(most_image_pixels),
           format_count(most_image_side));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

uint32_t image::number_from(std::string_view bytes, bool big_endian) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    number = number << 8U | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return number;
}

bool starts_as_image(std::string_view bytes) {
  return bytes.starts_with(jpeg_signature) || bytes.starts_with(png_signature) ||
         !other_image_in(bytes).empty();
}

ImageSize size_of_image(std::string_view bytes, std::string_view name) {
  const image::Stored stored = read_stored_image(bytes, name, image::Extent::header);
  return image::upright(stored.image.size, image::orientation_in(stored.exif));
}

Image decode_image(std::string_view bytes, std::string_view name) {
  image::Stored stored = read_stored_image(bytes, name, image::Extent::pixels);
  return image::upright(std::move(stored.image), image::orientation_in(stored.exif));
}

}  // namespace hone
