#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>

#include "base/error.h"
#include "formats/image/codecs.h"

namespace hone {
namespace image {
namespace {

// It may come after the pixels, where the library would find it only by decoding them.
std::string_view exif_of_png(std::string_view bytes) {
  constexpr size_t frame = 12;  // a chunk's length, name and checksum
  for (size_t at = 8; at + frame <= bytes.size() && bytes.substr(at + 4, 4) != "IEND";) {
    const size_t length = number_from(bytes.substr(at, 4));
    if (bytes.substr(at + 4, 4) == "eXIf") {
      const std::string_view exif = bytes.substr(at + 8, length);
      return exif.substr(exif.starts_with(exif_prefix) ? exif_prefix.size() : 0);
    }
    at += frame + length;
  }
  return {};
}

void lay_over_white(std::vector<uint8_t>& pixels) {
  size_t kept = 0;
  for (size_t i = 0; i < pixels.size(); i += 4) {
    const int alpha = pixels[i + 3];
    for (size_t colour = 0; colour < 3; ++colour) {
      pixels[kept++] = (pixels[i + colour] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
  pixels.resize(kept);
}

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageSize read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, take);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours has the better message
      // Chunks that do not hold pixels or transparency are passed over unread, however long they are.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);
      png_read_info(png_, info_);
    });
    return checked_size(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
  }

  std::vector<uint8_t> read_pixels() {
    int passes = 0;
    guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t stride = png_get_rowbytes(png_, info_);
    const size_t height = png_get_image_height(png_, info_);
    std::vector<uint8_t> pixels;
    pixels.reserve(height * stride);
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t y = 0; y < height; ++y) {
        if (pass == 0) pixels.resize((y + 1) * stride);  // so a header that lies touches no memory
        guarded([&] { png_read_row(png_, &pixels[y * stride], nullptr); });
      }
    }
    guarded([&] { png_read_end(png_, nullptr); });
    if (png_get_channels(png_, info_) == 4) lay_over_white(pixels);
    return pixels;
  }

 private:
  [[noreturn]] static void stop(png_structp png, const char* cause) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::string_view(cause).copy(reader.cause_.data(), reader.cause_.size() - 1);
    png_longjmp(png, 1);
  }

  static void take(png_structp png, png_bytep out, size_t count) {
    auto& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    reader.is_cut_short_ = count > reader.rest_.size();
    if (reader.is_cut_short_) png_error(png, "");
    reader.rest_.remove_prefix(reader.rest_.copy(reinterpret_cast<char*>(out), count));
  }

  // The library leaves `calls` by longjmp, so they must own nothing.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) refuse_fault();
    calls();
  }

  [[noreturn]] void refuse_fault() const {
    if (is_cut_short_) refuse("the PNG picture is cut short\n  Download or copy it again.");
    refuse("the PNG picture is damaged: {}\n  Download or copy it again.", cause_.data());
  }

  std::string_view rest_;
  std::array<char, 200> cause_{};
  bool is_cut_short_ = false;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Stored read_png(std::string_view bytes, Extent extent) {
  PngReader reader(bytes);
  Stored stored{.image = {.size = reader.read_header()}, .exif = exif_of_png(bytes)};
  if (extent == Extent::pixels) stored.image.rgb = reader.read_pixels();
  return stored;
}

}  // namespace image

std::string encode_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.size.width),
                .height = static_cast<png_uint_32>(image.size.height),
                .format = PNG_FORMAT_RGB};
  expect(!image.rgb.empty() && image.rgb.size() == size_t{png.width} * png.height * 3, "an image's pixels");
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.rgb.data(), 0, nullptr) == 0) {
    fail("a PNG picture cannot be made: {}", static_cast<const char*>(png.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace hone
