#include "ops/op_info.hpp"

#include <gmock/gmock.h>

#include <stdexcept>

#include "ir/schema.hpp"

namespace onnxfit {
namespace {

TEST(OpInfo, EveryOperatorThatTheSourceCanNameHasARecord) {
  for (const std::string_view name : standard_op_names) EXPECT_TRUE(op_table().contains(OpId::intern(name))) << name;
  for (const std::string_view name : other_op_names) EXPECT_TRUE(op_table().contains(OpId::intern(name))) << name;
}

TEST(OpInfo, ASecondRecordIsRefused) {
  OpTable table = op_table();
  EXPECT_THROW(table.add({}, {{.ops = "Relu"}}), std::logic_error);
}

TEST(OpInfo, ACustomOperatorHasNoTraits) { EXPECT_EQ(traits_of(OpId::intern("my.domain:Relu")), Trait::none); }

TEST(OpInfo, RecordsAgreeWithTheSchemas) {
  for (const Schema& schema : all_schemas()) {
    if (&schema != newest_schema(schema.op)) continue;
    SCOPED_TRACE(schema.op.name());
    const OpInfo& info = op_table()[schema.op];
    if (has(schema.op, Trait::along_axis)) EXPECT_TRUE(schema.attribute("axis"));
    if (has(schema.op, Trait::predicate | Trait::logical)) EXPECT_FALSE(schema.output(0)->allows(DType::float32));
    for (size_t slot = 0; slot < info.roles.size(); ++slot) {
      if (info.roles[slot] == Role::index) EXPECT_TRUE(schema.input(slot)->allows(DType::int64));
    }
    for (const MovedAttribute& moved : info.history.moved) {
      if (moved.name.empty()) continue;
      EXPECT_TRUE(find_schema(schema.op, moved.since - 1)->attribute(moved.name)) << moved.name;
      EXPECT_TRUE(find_schema(schema.op, moved.since)->input(moved.slot)) << moved.name;
    }
    const Trait heavy =
        Trait::convolution | Trait::matrix_product | Trait::attention | Trait::recurrent | Trait::estimator;
    EXPECT_EQ(has(schema.op, heavy), info.multiply_adds != nullptr);
  }
}

}  // namespace
}  // namespace onnxfit
