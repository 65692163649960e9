#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs it first

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "formats/image/codecs.h"

namespace hone::image {
namespace {

constexpr int most_jpeg_scans = 500;  // each is a pass over the picture; real files have about ten

// Among the segments before the first scan.
std::string_view exif_of_jpeg(std::string_view bytes) {
  for (size_t at = bytes.find('\xff', 2); at < bytes.size() && bytes.size() - at >= 4;) {
    const auto marker = static_cast<uint8_t>(bytes[at + 1]);
    if (marker == 0xda) break;
    const bool has_length = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd9);
    const size_t length = has_length ? number_from(bytes.substr(at + 2, 2)) : 0;
    if (marker == JPEG_APP0 + 1 && length > 2) {
      const std::string_view segment = bytes.substr(at + 4, length - 2);
      if (segment.starts_with(exif_prefix)) return segment.substr(exif_prefix.size());
    }
    at = bytes.find('\xff', at + 1 + length + (has_length ? 1 : 0));
  }
  return {};
}

// JPEG files hold inks inverted, as Photoshop writes them.
void append_inks_as_rgb(const std::vector<uint8_t>& inks, std::vector<uint8_t>& rgb) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t ink = 0; ink < 3; ++ink) rgb.push_back((inks[i + ink] * inks[i + 3] + 127) / 255);
  }
}

class JpegReader {
 public:
  explicit JpegReader(std::string_view bytes) : bytes_(bytes) {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = [](j_common_ptr state, int level) {
      if (level < 0 && !of(state).is_harmless()) stop(state);
    };
    progress_.progress_monitor = [](j_common_ptr state) {
      if (of(state).state_.input_scan_number > most_jpeg_scans) stop(state);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&state_); }

  ImageSize read_header() {
    guarded([&] {
      jpeg_create_decompress(&state_);
      state_.progress = &progress_;
      jpeg_mem_src(&state_, reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size());
      jpeg_read_header(&state_, TRUE);
    });
    return checked_size(state_.image_width, state_.image_height);
  }

  std::vector<uint8_t> read_pixels() {
    const bool has_inks = state_.out_color_space == JCS_CMYK;
    if (!has_inks) state_.out_color_space = JCS_RGB;
    guarded([&] { jpeg_start_decompress(&state_); });
    std::vector<uint8_t> rgb;
    rgb.reserve(size_t{state_.output_width} * state_.output_height * 3);
    std::vector<uint8_t> row(size_t{state_.output_width} * state_.output_components);
    while (state_.output_scanline < state_.output_height) {
      uint8_t* start = row.data();
      guarded([&] { jpeg_read_scanlines(&state_, &start, 1); });
      if (has_inks) {
        append_inks_as_rgb(row, rgb);
      } else {
        rgb.insert(rgb.end(), row.begin(), row.end());
      }
    }
    guarded([&] { jpeg_finish_decompress(&state_); });
    return rgb;
  }

 private:
  static JpegReader& of(j_common_ptr state) { return *static_cast<JpegReader*>(state->client_data); }
  [[noreturn]] static void stop(j_common_ptr state) { std::longjmp(of(state).escape_, 1); }

  // The library leaves `calls` by longjmp, so they must own nothing.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) refuse_fault();
    calls();
  }

  // After any other warning, the library would make up pixels.
  [[nodiscard]] bool is_harmless() const {
    switch (errors_.msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL: return true;
      case JWRN_EXTRANEOUS_DATA: return state_.input_scan_number == 0 || is_padding(errors_.msg_parm.i[0]);
      default: return false;
    }
  }

  // Some cameras pad a scan. Other bytes are left over because the decoder lost its place.
  [[nodiscard]] bool is_padding(size_t count) const {
    constexpr size_t word = 8;
    const std::string_view read = bytes_.substr(0, bytes_.size() - state_.src->bytes_in_buffer);
    return count <= word ||
           (count <= read.size() &&
            read.find_first_not_of('\0', read.size() - count + word) == std::string_view::npos);
  }

  [[noreturn]] void refuse_fault() {
    if (state_.input_scan_number > most_jpeg_scans) {
      refuse("the JPEG picture has more than {} scans\n  Save it again.", most_jpeg_scans);
    }
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), cause.data());
    switch (errors_.msg_code) {
      case JWRN_JPEG_EOF: refuse("the JPEG picture is cut short\n  Download or copy it again.");
      case JERR_IMAGE_TOO_BIG: checked_size(state_.image_width, state_.image_height); break;
      case JERR_OUT_OF_MEMORY: throw std::bad_alloc();
      case JERR_BAD_PRECISION:
      case JERR_CONVERSION_NOTIMPL:
      case JERR_SOF_UNSUPPORTED:
        refuse("is a kind of JPEG that hone does not read: {}\n  Save it as an 8-bit JPEG, or as PNG.",
               cause.data());
      default: break;
    }
    refuse("the JPEG picture is damaged: {}\n  Download or copy it again.", cause.data());
  }

  std::string_view bytes_;
  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

Stored read_jpeg(std::string_view bytes, Extent extent) {
  JpegReader reader(bytes);
  Stored stored{.image = {.size = reader.read_header()}, .exif = exif_of_jpeg(bytes)};
  if (extent == Extent::pixels) stored.image.rgb = reader.read_pixels();
  return stored;
}

}  // namespace hone::image
