#include "driver/parse_arguments.hpp"

#include <gtest/gtest.h>

#include "onnxfit/error.hpp"

namespace onnxfit {
namespace {

using Shapes = std::map<std::string, Ints>;

Shapes shapes(const std::string& typed) { return parse_pins({typed}, {}, {}).shapes; }

TEST(Forms, ShapesAsOtherToolsSpellThem) {
  for (const char* typed : {"x=1,3,8", "x:1,3,8", "x=1x3x8", "x:1X3X8", "x:[1,3,8]", "x=[1, 3, 8]", "x=(1, 3, 8)",
                            "x = 1,3,8", "x:[1 3 8]", "'x':1x3x8"}) {
    EXPECT_EQ(shapes(typed), (Shapes{{"x", {1, 3, 8}}})) << typed;
  }
  EXPECT_EQ(shapes("1x3x8"), (Shapes{{"", {1, 3, 8}}}));
  EXPECT_EQ(shapes("x=[]"), (Shapes{{"x", {}}}));
  EXPECT_EQ(shapes("x=(5,)"), (Shapes{{"x", {5}}}));
  EXPECT_EQ(shapes("x=-1,?,None,2"), (Shapes{{"x", {-1, -1, -1, 2}}}));
}

TEST(Forms, NamesMayHoldMarksAndDigits) {
  EXPECT_EQ(shapes("input:0:1,3"), (Shapes{{"input:0", {1, 3}}}));
  EXPECT_EQ(shapes("input:0=1,3"), (Shapes{{"input:0", {1, 3}}}));
  EXPECT_EQ(shapes("onnx::Gemm_0:4"), (Shapes{{"onnx::Gemm_0", {4}}}));
  EXPECT_EQ(shapes("a=b c=2"), (Shapes{{"a=b c", {2}}}));
  EXPECT_EQ(shapes("0:1,3"), (Shapes{{"0", {1, 3}}}));
}

TEST(Forms, SeveralInOneWord) {
  EXPECT_EQ(shapes("a:1x3,x:1x4"), (Shapes{{"a", {1, 3}}, {"x", {1, 4}}}));
  EXPECT_EQ(shapes("a:0:[1, 3] b:0:[2]"), (Shapes{{"a:0", {1, 3}}, {"b:0", {2}}}));
  EXPECT_EQ(parse_pins({}, {"batch=1, seq=32"}, {}).dims, (std::map<std::string, int64_t>{{"batch", 1}, {"seq", 32}}));
}

TEST(Forms, WhatCannotBeReadIsAnError) {
  for (const char* typed : {"", "x", "x=", "x=1,,3", "x=1.5", "x=N,3", "x=99999999999999999999", "x=1,3 y="}) {
    EXPECT_THROW(shapes(typed), Error) << typed;
  }
  EXPECT_THROW(parse_pins({"x=1", "x=2"}, {}, {}), Error);
  EXPECT_THROW(parse_pins({}, {"batch"}, {}), Error);
  EXPECT_THROW(parse_pins({}, {}, {"sr=fast"}), Error);
}

TEST(Forms, PinsSurviveBeingPrinted) {
  const Pins pins = parse_pins({"in:0=1,-1", "s=[]"}, {"n=2"}, {"rate=0.1,-3e9", "flag=True"});
  EXPECT_EQ(pin_words(pins), (Strings{"--shape", "in:0=1,-1", "--shape", "s=[]", "--dim", "n=2", "--value", "flag=1",
                                      "--value", "rate=0.1,-3000000000"}));
}

}  // namespace
}  // namespace onnxfit
