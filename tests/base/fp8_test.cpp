#include "base/fp8.h"

#include <gtest/gtest.h>

#include <cmath>

namespace hone::fp8 {
namespace {

TEST(Fp8, TheCodesAreThoseOfTheOpenComputeProject) {
  EXPECT_EQ(decode(0x01), 0x1p-9F);
  EXPECT_EQ(decode(0x08), 0x1p-6F);
  EXPECT_EQ(decode(0x38), 1);
  EXPECT_EQ(decode(0xbb), -1.375F);
  EXPECT_EQ(decode(0x7e), largest);
  EXPECT_TRUE(std::isnan(decode(0x7f)) && std::isnan(decode(0xff)));
}

TEST(Fp8, EachValueTakesTheNearestCodeAndATieTheEvenOne) {
  for (uint8_t code = 0; code < 0x7e; ++code) {
    const float middle = (decode(code) + decode(code + 1)) / 2;
    EXPECT_EQ(encode(decode(code)), code);
    EXPECT_EQ(encode(std::nextafter(middle, 0.0F)), code);
    EXPECT_EQ(encode(middle), code + code % 2);
    EXPECT_EQ(encode(-std::nextafter(middle, INFINITY)), 0x81 + code);
  }
  EXPECT_EQ(encode(1e9F), 0x7e);
  EXPECT_EQ(encode(-1e-9F), 0);
}

TEST(Fp8, AScaleIsTheLeastPowerOfTwoThatHoldsItsRow) {
  for (const float scale : {0x1p-100F, 0x1p-9F, 1.0F, 0x1p110F}) {
    EXPECT_EQ(scale_for(magnitude_of(-largest * scale)), scale);
    EXPECT_EQ(scale_for(magnitude_of(largest * scale) + 1), 2 * scale);
    EXPECT_EQ(inverse_of(scale), 1 / scale);
  }
  EXPECT_TRUE(std::isnormal(inverse_of(scale_for(0))));
  EXPECT_TRUE(std::isnan(scale_for(magnitude_of(INFINITY))));
  EXPECT_GT(magnitude_of(NAN), magnitude_of(INFINITY));
}

}  // namespace
}  // namespace hone::fp8
