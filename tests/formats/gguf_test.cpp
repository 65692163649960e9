#include "formats/gguf.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "base/dtype.h"
#include "support/errors.h"
#include "support/files.h"

namespace hone {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string ggml_bytes(const std::vector<float>& values, GgmlType type) {
  std::string bytes(values.size() / block_of(type).values * block_of(type).bytes, '?');
  EXPECT_TRUE(encode_blocks(values, type, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

// By the format's definition.
float ggml_value(std::string_view bytes, GgmlType type, size_t index) {
  const std::string_view block = bytes.substr(index / 32 * block_of(type).bytes);
  uint16_t scale = 0;
  std::memcpy(&scale, block.data(), sizeof(scale));
  const size_t i = index % 32;
  if (type == GgmlType::q8_0) return from_f16(scale) * static_cast<int8_t>(block[2 + i]);
  const int pair = static_cast<uint8_t>(block[2 + i % 16]);
  return from_f16(scale) * static_cast<float>((i < 16 ? pair & 15 : pair >> 4) - 8);
}

GgufTensor gguf_tensor(std::string name, GgmlType type, const std::vector<float>& values) {
  return {std::move(name), {std::ssize(values)}, type, [values] { return values; }};
}

std::string little_endian(uint64_t number, size_t size) {
  std::string bytes;
  for (size_t i = 0; i < size; ++i) bytes += static_cast<char>(number >> (8 * i));
  return bytes;
}

TEST(GgufBlocks, AQ8BlockIsAScaleAndSignedBytes) {
  std::vector<float> values{-254, 5, -3, 0.9F};
  values.resize(32);
  EXPECT_EQ(ggml_bytes(values, GgmlType::q8_0), "\x00\x40\x81\x03\xfe"s + std::string(29, '\0'));
}

TEST(GgufBlocks, AQ4BlockPutsItsFarthestValueAtMinusEightAndPairsItsHalves) {
  std::vector<float> values(32);
  values[0] = 16;
  values[1] = -16;  // would be +8, which has no code
  values[16] = -2;
  values[31] = 6.2F;
  EXPECT_EQ(ggml_bytes(values, GgmlType::q4_0), "\x00\xc0\x90\x8f"s + std::string(13, '\x88') + '\x58');
}

TEST(GgufBlocks, EachValueIsRoundedToTheNearestStepOfItsOwnBlock) {
  std::mt19937 generator(0);
  std::vector<float> values(32 * 40);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::ldexp(std::normal_distribution<float>()(generator), static_cast<int>(i / 32 % 12) - 4);
  for (const auto& [type, steps] : {std::pair(GgmlType::q8_0, 127.0F), std::pair(GgmlType::q4_0, 8.0F)}) {
    const std::string bytes = ggml_bytes(values, type);
    for (size_t i = 0; i < values.size(); ++i) {
      const float farthest = std::ranges::max(std::span(values).subspan(i / 32 * 32, 32), {},
                                              [](float value) { return std::fabs(value); });
      const bool is_clipped = type == GgmlType::q4_0 && values[i] / farthest < -7.5F / 8;
      const float bound = (is_clipped ? 1 : 0.5F) / steps + 0x1p-11F;  // the scale is rounded too
      ASSERT_NEAR(ggml_value(bytes, type, i), values[i], bound * std::fabs(farthest)) << i;
    }
  }
}

TEST(GgufBlocks, ZerosAndValuesTooSmallToScaleBecomeZero) {
  for (const GgmlType type : {GgmlType::q8_0, GgmlType::q4_0}) {
    for (const float value : {0.0F, 1e-38F, -1e-44F})
      EXPECT_EQ(ggml_value(ggml_bytes(std::vector(32, value), type), type, 7), 0) << value;
  }
}

TEST(GgufFile, HasItsHeaderThenReversedShapesThenAlignedData) {
  const test::TempFolder folder;
  GgufTensor matrix = gguf_tensor("m", GgmlType::f16, {1, 2, 0, 0, 0, -2});
  matrix.shape = {2, 3};
  write_gguf(folder / "a.gguf",
             {{"a", true},
              {"b", uint32_t{7}},
              {"c", 1.0F},
              {"d", "xy"s},
              {"e", std::vector<int32_t>{-1}},
              {"f", std::vector<float>{}},
              {"g", std::vector{"z"s, ""s}}},
             {matrix, gguf_tensor("v", GgmlType::bf16, {1})});

  const auto u32 = [](uint64_t number) { return little_endian(number, 4); };
  const auto u64 = [](uint64_t number) { return little_endian(number, 8); };
  const auto text = [&](const std::string& letters) { return u64(letters.size()) + letters; };
  const auto padded = [](std::string bytes) { return bytes.append((32 - bytes.size() % 32) % 32, '\0'); };
  std::string header = "GGUF" + u32(3) + u64(2) + u64(7);
  header += text("a") + u32(7) + '\1';
  header += text("b") + u32(4) + u32(7);
  header += text("c") + u32(6) + u32(0x3f800000);
  header += text("d") + u32(8) + text("xy");
  header += text("e") + u32(9) + u32(5) + u64(1) + u32(0xffffffff);
  header += text("f") + u32(9) + u32(6) + u64(0);
  header += text("g") + u32(9) + u32(8) + u64(2) + text("z") + text("");
  header += text("m") + u32(2) + u64(3) + u64(2) + u32(1) + u64(0);
  header += text("v") + u32(1) + u64(1) + u32(30) + u64(32);
  EXPECT_EQ(read_file(folder / "a.gguf"),
            padded(header) + padded(u64(0x40003c00) + u32(0xc0000000)) + padded("\x80\x3f"));
}

TEST(GgufFile, ATensorThatThreadsShareIsEncodedAsAWhole) {
  const test::TempFolder folder;
  std::vector<float> values(32 * 16 * 150);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  write_gguf(folder / "a.gguf", {}, {gguf_tensor("w", GgmlType::q4_0, values)});
  EXPECT_TRUE(read_file(folder / "a.gguf").ends_with(ggml_bytes(values, GgmlType::q4_0)));
}

TEST(GgufFile, AValueThatItsTypeCannotHoldIsRefusedAndTheOldFileStays) {
  const test::TempFolder folder;
  const Path file = folder.write("a.gguf", "old");
  const auto refusal_of = [&](float value, GgmlType type) {
    std::vector<float> values(64);
    values[40] = value;
    return test::refusal([&] { write_gguf(file, {}, {gguf_tensor("w", type, values)}); });
  };
  EXPECT_THAT(refusal_of(-70000, GgmlType::f16), HasSubstr("w holds -70000, which is too large for F16"));
  EXPECT_THAT(refusal_of(1e6, GgmlType::q4_0), HasSubstr("too large for Q4_0"));
  EXPECT_THAT(refusal_of(1e7, GgmlType::q8_0), HasSubstr("too large for Q8_0"));
  EXPECT_THAT(refusal_of(std::numeric_limits<float>::max(), GgmlType::bf16), HasSubstr("too large for BF16"));
  for (const GgmlType type : {GgmlType::f32, GgmlType::q8_0})
    EXPECT_THAT(refusal_of(std::numeric_limits<float>::quiet_NaN(), type), HasSubstr("not finite"));
  EXPECT_EQ(read_file(file), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_EQ(refusal_of(1e6, GgmlType::q8_0), "(nothing was refused)");
}

}  // namespace
}  // namespace hone
