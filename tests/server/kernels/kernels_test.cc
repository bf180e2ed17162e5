// The kernels under every instruction set that this processor has.

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>

#include "common/bytes.h"
#include "common/small_float.h"
#include "server/kernels/conversion.h"
#include "tests/support/files.h"

namespace chunkfeed::server {
namespace {

class Kernels : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

std::vector<int64_t> Targets() {
  std::vector<int64_t> targets = {HWY_STATIC_TARGET};
  for (const int64_t target : {HWY_AVX2, HWY_AVX3}) {
    if ((hwy::SupportedTargets() & target) != 0 && target != targets[0]) targets.push_back(target);
  }
  return targets;
}

// Enough copies for the vector loop and its tail, at an odd address. Nothing if it fails.
template <typename To, typename From>
std::optional<To> Cast(From value, const char* from, const char* to) {
  constexpr int kCount = 67;
  Conversion conversion(test::Must(ParseTypeName(from)));
  CF_CHECK(conversion.Cast(test::Must(ParseTypeName(to))).ok());
  std::array<std::byte, 8 * kCount + 1> input{};
  std::array<std::byte, 8 * kCount + 1> output{};
  for (int i = 0; i < kCount; ++i) Store(value, &input[1 + i * sizeof(From)]);
  if (!conversion.Apply(&input[1], &output[1], kCount, {}).ok()) return std::nullopt;
  EXPECT_EQ(std::memcmp(&output[1], &output[1 + (kCount - 1) * sizeof(To)], sizeof(To)), 0)
      << value;
  return Load<To>(&output[1]);
}

TEST_P(Kernels, RoundToHalvesByTheirDefinition) {
  for (uint16_t bits = 0; bits < 0x7bff; bits += bits % 1024 < 3 || bits % 1024 > 1000 ? 1 : 21) {
    const auto value_of = [](int b) {
      return std::ldexp(b < 1024 ? b : 1024 + b % 1024, std::max(b / 1024, 1) - 25);
    };
    const double tie = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(Cast<float>(bits, "float16", "float32"), value_of(bits));
    ASSERT_EQ(Cast<uint16_t>(static_cast<float>(-tie), "float32", "float16"),
              0x8000 + bits + bits % 2);
    ASSERT_EQ(Cast<uint16_t>(std::nextafter(tie, 0.0), "float64", "float16"), bits);
    ASSERT_EQ(Cast<uint16_t>(std::nextafter(tie, 1e9), "float64", "float16"), bits + 1);
  }
}

TEST_P(Kernels, KeepWhatIsNotFiniteAndRefuseOverflow) {
  EXPECT_EQ(Cast<uint16_t>(-INFINITY, "float32", "float16"), 0xfc00);
  EXPECT_EQ(Cast<uint16_t>(double{INFINITY}, "float64", "float16"), 0x7c00);
  EXPECT_EQ(Cast<float>(uint16_t{0x7c00}, "float16", "float32"), INFINITY);
  const auto nan = std::bit_cast<float>(0x7f800001);
  EXPECT_TRUE(std::isnan(FromHalf(Cast<uint16_t>(nan, "float32", "float16").value())));
  EXPECT_TRUE(std::isnan(FromBfloat(Cast<uint16_t>(nan, "float32", "bfloat16").value())));
  EXPECT_EQ(Cast<uint16_t>(1.00390625F, "float32", "bfloat16"), 0x3f80);
  EXPECT_EQ(Cast<uint16_t>(-1.01171875F, "float32", "bfloat16"), 0xbf82);
  EXPECT_EQ(Cast<uint16_t>(65519.99F, "float32", "float16"), 0x7bff);
  EXPECT_EQ(Cast<uint16_t>(65520.0F, "float32", "float16"), std::nullopt);
  EXPECT_EQ(Cast<uint16_t>(1e300, "float64", "float16"), std::nullopt);
  EXPECT_EQ(Cast<uint16_t>(uint16_t{0x7f00}, "bfloat16", "float16"), std::nullopt);
}

TEST_P(Kernels, MakeIntegersUpToTheirLimits) {
  EXPECT_EQ(Cast<int8_t>(-128.5F, "float32", "int8"), -128);
  EXPECT_EQ(Cast<int8_t>(127.5F, "float32", "int8"), std::nullopt);
  EXPECT_EQ(Cast<int32_t>(2.5, "float64", "int32"), 2);
  EXPECT_EQ(Cast<int32_t>(0x1p31F, "float32", "int32"), std::nullopt);
  EXPECT_EQ(Cast<int64_t>(-0x1p63, "float64", "int64"), INT64_MIN);
  EXPECT_EQ(Cast<uint64_t>(0x1.8p63, "float64", "uint64"), 3ULL << 62);
  EXPECT_EQ(Cast<int64_t>(1ULL << 63, "uint64", "int64"), std::nullopt);
  EXPECT_EQ(Cast<uint8_t>(int64_t{255}, "int64", "uint8"), 255);
  EXPECT_EQ(Cast<uint32_t>(int16_t{-1}, "int16", "uint32"), std::nullopt);
  EXPECT_EQ(Cast<bool>(0.25F, "float32", "bool"), true);
  EXPECT_EQ(Cast<float>(true, "bool", "float32"), 1);
}

TEST_P(Kernels, TransposeAnyShape) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const int64_t item = 1 << random() % 4;
    const auto rows = static_cast<int64_t>(1 + random() % 300);
    const auto columns = static_cast<int64_t>(1 + random() % (round % 2 == 0 ? 9 : 40));
    const auto from_pitch = static_cast<int64_t>((columns + (round % 3 == 0 ? 1 : 0)) * item);
    std::vector<std::byte> from(rows * from_pitch);
    std::ranges::generate(from, [&] { return static_cast<std::byte>(random()); });
    std::vector<std::byte> got(columns * (rows + 1) * item);
    std::vector<std::byte> wanted = got;
    for (int64_t i = 0; i < rows * columns; ++i) {
      std::memcpy(&wanted[(i % columns * (rows + 1) + i / columns) * item],
                  &from[i / columns * from_pitch + i % columns * item], item);
    }
    Transpose(from.data(), from_pitch, got.data(), (rows + 1) * item, rows, columns, item);
    ASSERT_TRUE(got == wanted) << rows << " by " << columns << " of " << item;

    std::vector<const std::byte*> starts;
    for (int64_t row = 0; row < rows; ++row) starts.push_back(&from[row * from_pitch]);
    std::ranges::fill(got, std::byte{0});
    const int64_t pitch = (rows + 1) * item;
    const auto cut = static_cast<int64_t>(random() % columns);
    TransposeRows(starts, 0, got.data(), pitch, cut, item);
    TransposeRows(starts, cut, &got[cut * pitch], pitch, columns - cut, item);
    ASSERT_TRUE(got == wanted) << rows << " by " << columns << " of " << item << ", cut at " << cut;
  }
}

INSTANTIATE_TEST_SUITE_P(All, Kernels, testing::ValuesIn(Targets()));

}  // namespace
}  // namespace chunkfeed::server
