// tests/interop/test_images.py compares whole pictures with Pillow's. Here are those that it cannot write.
#include "formats/image.h"

#include <gmock/gmock.h>
#include <jpeglib.h>
#include <png.h>

#include <random>

#include "formats/base64.h"
#include "formats/crc32.h"
#include "support/errors.h"

namespace hone::image_tests {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::StartsWith;
using Samples = std::vector<uint8_t>;

constexpr ImageSize odd{37, 22};

Samples noise(size_t count) {
  std::mt19937 random(count);
  Samples samples(count);
  for (uint8_t& sample : samples) sample = random();
  return samples;
}

std::string jpeg_of(ImageSize size, Samples samples, J_COLOR_SPACE stored = JCS_YCbCr,
                    bool progressive = false) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_compress(&state);
  uint8_t* buffer = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&state, &buffer, &length);
  state.image_width = size.width;
  state.image_height = size.height;
  state.input_components = static_cast<int>(samples.size()) / (size.width * size.height);
  state.in_color_space = state.input_components == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_colorspace(&state, stored);
  jpeg_set_quality(&state, 100, TRUE);
  if (progressive) jpeg_simple_progression(&state);
  jpeg_start_compress(&state, TRUE);
  for (size_t start = 0; start < samples.size(); start += samples.size() / size.height) {
    uint8_t* row = &samples[start];
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  std::string bytes(buffer, buffer + length);
  jpeg_destroy_compress(&state);
  std::free(buffer);
  return bytes;
}

std::string png_of(ImageSize size, Samples samples, int type, int depth = 8,
                   int interlace = PNG_INTERLACE_NONE) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, size.width, size.height, depth, type, interlace, 0, 0);
  std::vector<png_bytep> rows(size.height);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = &samples[y * samples.size() / rows.size()];
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, 0, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::string big_endian(uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

std::string chunk(const std::string& named) {
  return big_endian(named.size() - 4) + named + big_endian(crc32_of(std::as_bytes(std::span(named))));
}

std::string with(std::string bytes, size_t at, const std::string& more) { return bytes.insert(at, more); }
Samples pixels(std::string_view bytes) { return decode_image(bytes, "a").rgb; }
std::string refused(std::string_view bytes) {
  return test::refusal([&] { pixels(bytes); });
}

constexpr size_t after_ihdr = 33;
const Samples colours = noise(size_t{3} * odd.width * odd.height);
const std::string jpeg = jpeg_of(odd, colours);
const std::string progressive = jpeg_of(odd, colours, JCS_YCbCr, true);
const std::string png = encode_png({odd, colours});
const std::string interlaced = png_of(odd, colours, PNG_COLOR_TYPE_RGB, 8, PNG_INTERLACE_ADAM7);

TEST(Images, APngKeepsEveryPixelInterlacedOrNot) {
  EXPECT_EQ(size_of_image(png, "a"), odd);
  EXPECT_EQ(pixels(png), colours);
  EXPECT_EQ(pixels(interlaced), colours);
}

TEST(Images, SixteenBitsAreScaledAndAlphaLiesOverWhite) {
  EXPECT_THAT(pixels(png_of({2, 1}, {1, 44, 128, 128}, PNG_COLOR_TYPE_GRAY, 16)),
              ElementsAre(1, 1, 1, 128, 128, 128));
  EXPECT_THAT(pixels(png_of({1, 1}, {0, 0, 100, 100, 255, 255, 51, 51}, PNG_COLOR_TYPE_RGBA, 16)),
              ElementsAre(204, 224, 255));
  EXPECT_THAT(pixels(png_of({2, 1}, {9, 0, 9, 255}, PNG_COLOR_TYPE_GA)), ElementsAre(255, 255, 255, 9, 9, 9));
}

TEST(Images, InksBecomeColours) {
  for (const J_COLOR_SPACE stored : {JCS_CMYK, JCS_YCCK}) {
    const Samples rgb = pixels(jpeg_of({1, 1}, {255, 100, 0, 153}, stored));
    EXPECT_NEAR(rgb.at(0), 153, 1);
    EXPECT_NEAR(rgb.at(1), 60, 1);
    EXPECT_NEAR(rgb.at(2), 0, 1);
  }
}

TEST(Images, ExifTurnsAPictureWhereverItLiesAndIsIgnoredIfDamaged) {
  const std::string exif = "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0\6\0\0"s;  // a quarter turn, clockwise
  const std::string row = png_of({2, 1}, {1, 2}, PNG_COLOR_TYPE_GRAY);
  const std::string turned = with(row, row.size() - 12, chunk("eXIf" + exif));
  EXPECT_EQ(size_of_image(turned, "a"), (ImageSize{1, 2}));
  EXPECT_THAT(pixels(turned), ElementsAre(1, 1, 1, 2, 2, 2));
  for (size_t kept = 0; kept <= exif.size(); ++kept) {
    const std::string segment =
        "\xff\xe1\0"s + static_cast<char>(kept + 8) + "Exif\0\0"s + exif.substr(0, kept);
    const std::string bytes = with(jpeg, 2, "\xff\xe1\0\x06\xff\xdaxy\xff"s + segment);
    EXPECT_EQ(decode_image(bytes, "a").size, (kept < 20 ? odd : ImageSize{odd.height, odd.width})) << kept;
  }
}

TEST(Images, HarmlessOdditiesPass) {
  const Samples expected = pixels(jpeg);
  EXPECT_EQ(pixels(jpeg + "the film of a motion photo"), expected);
  EXPECT_EQ(pixels(with(jpeg, 20, "bytes between two segments")), expected);
  EXPECT_EQ(pixels(with(jpeg, jpeg.size() - 2, std::string(500, '\0'))), expected);
  EXPECT_EQ(pixels(std::string(jpeg).replace(11, 1, "\7")), expected);  // the version of JFIF
  EXPECT_EQ(pixels(png + "more"), colours);
  EXPECT_EQ(pixels(with(png, after_ihdr, chunk("iCCPnonsense"))), colours);
  EXPECT_EQ(pixels(with(png, after_ihdr, big_endian(1) + "tEXtxwxyz")), colours);  // a wrong checksum
}

TEST(Images, EveryCutIsRefused) {
  for (const std::string_view whole : {jpeg, progressive, png, interlaced}) {
    for (size_t lost = 1; lost + 8 < whole.size(); lost += lost < 20 ? 1 : 23) {
      EXPECT_THAT(refused(whole.substr(0, whole.size() - lost)), testing::HasSubstr("is cut short")) << lost;
    }
  }
}

TEST(Images, DamageOfWhichLibjpegOnlyWarnsIsRefused) {
  EXPECT_THAT(refused(std::string(jpeg).erase(jpeg.size() - 400, 300)),
              StartsWith("a: the JPEG picture is damaged"));
  EXPECT_THAT(refused(with(jpeg, jpeg.size() - 2, std::string(100, 'x'))),
              StartsWith("a: the JPEG picture is damaged"));
}

TEST(Images, SeededDamageIsRefusedOrGivesAWholePicture) {
  std::mt19937 random(1);
  for (const std::string& whole : {jpeg, progressive, png, interlaced}) {
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole;
      bytes[random() % (round % 2 == 0 ? 200 : bytes.size())] ^= static_cast<char>(1 + random() % 255);
      try {
        const Image image = decode_image(bytes, "a");
        EXPECT_EQ(image.size, size_of_image(bytes, "a"));
        EXPECT_EQ(image.rgb.size(), size_t{3} * image.size.width * image.size.height);
        EXPECT_TRUE(whole.starts_with('\xff') || image.rgb == colours) << "PNG has checksums";
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), StartsWith("a: "));
      }
    }
  }
}

TEST(Images, AnAbsurdSizeIsRefusedFromTheHeader) {
  const auto claiming = [](uint32_t width, uint32_t height) {
    return std::string(png).replace(
        8, 25, chunk("IHDR" + big_endian(width) + big_endian(height) + png.substr(24, 5)));
  };
  EXPECT_EQ(size_of_image(claiming(20'000, 10'000), "a"), (ImageSize{20'000, 10'000}));
  EXPECT_THAT(refused(claiming(20'000, 10'001)),
              StartsWith("a: is 20,000 by 10,001 pixels; the most is 200,000,000"));
  EXPECT_THAT(refused(claiming(2'000'000, 1)), StartsWith("a: is 2,000,000 by 1 pixels"));
  for (const uint32_t sides : {0xea60ea60U, 0xffffffffU}) {
    EXPECT_THAT(refused(std::string(jpeg).replace(jpeg.find("\xff\xc0") + 5, 4, big_endian(sides))),
                testing::HasSubstr("pixels; the most is"));
  }
}

TEST(Images, AJpegOfEndlessScansIsRefused) {
  std::string bytes = jpeg_of({1, 1}, {1, 2, 3}, JCS_YCbCr, true);
  // The first scan, once it has no bits left for later ones to refine, may come any number of times.
  const size_t start = bytes.find("\xff\xda");
  bytes[start + 13] = 0;
  const std::string scan = bytes.substr(start, bytes.find("\xff\xc4", start) - start);
  bytes.resize(start);
  for (int i = 0; i < 600; ++i) bytes += scan;
  EXPECT_THAT(refused(bytes + "\xff\xd9"), StartsWith("a: the JPEG picture has more than 500 scans"));
}

TEST(Images, WhatIsNoJpegOrPngIsRefusedAsWhatItIs) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"RIFF1234WEBPVP8L", "a WebP picture"},
      {"\0\0\0\030ftypheic"s, "a HEIC picture"},
      {"\r\n<!DOCTYPE html><svg>", "a web page"},
      {"<?xml version=\"1.0\"?><svg>", "an SVG drawing"},
      {"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"},
      {"BMW is a make of cars", "neither a JPEG nor a PNG"},
      {std::string(jpeg).replace(jpeg.find("\xff\xc0") + 1, 1, "\xc5"), "a kind of JPEG"}};
  for (const auto& [bytes, what] : cases) EXPECT_THAT(refused(bytes), StartsWith("a: is " + what));
}

TEST(Images, ResizingAveragesAndCroppingCopies) {
  const Image image{{2, 2}, {0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32}};
  for (const Filter filter : {Filter::bilinear, Filter::bicubic, Filter::lanczos}) {
    EXPECT_THAT(resized(image, {1, 1}, filter).rgb, ElementsAre(15, 16, 17));
  }
  EXPECT_THAT(cropped(image, 1, 0, {1, 2}).rgb, ElementsAre(10, 11, 12, 30, 31, 32));
  EXPECT_THAT(cropped(image, 0, 1, {2, 1}).rgb, ElementsAre(20, 21, 22, 30, 31, 32));
  EXPECT_THROW(cropped(image, 1, 1, {2, 1}), std::logic_error);
}

TEST(Base64, BytesComeBackFromIt) {
  std::string text;
  append_base64(text, "hone");
  EXPECT_EQ(text, "aG9uZQ==");
  EXPECT_EQ(decode_base64("aG9u\r\nZQ"), "hone");
  EXPECT_EQ(decode_base64("-_+/"), "\xfb\xff\xbf");
  EXPECT_EQ(decode_base64("aG9u%"), std::nullopt);
}

}  // namespace
}  // namespace hone::image_tests
