#include "flow/commands.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "flow/forms.hpp"
#include "formats/files.hpp"
#include "formats/onnx_file.hpp"
#include "report/text.hpp"
#include "rewrite/expressions.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

Source negation() {
  const Model model = test::written("(float[2,8] x) => (float[2,8] y) { a = Exp(x) b = Neg(a) y = Tanh(b) }");
  return {"", as_bytes(serialize_model(model))};
}

std::string absent_folder() { return testing::TempDir() + "onnxfit-absent-" + std::to_string(getpid()); }

TEST(Fit, AWrongRuleIsCaughtAndNamed) {
  const Rules rules = {{.name = "neg-nearly", .roots = "Neg", .build = [](const Node&, Builder& b) -> Outcome {
                          return b.input(0) * -0.99;
                        }}};
  const Report report = fit_model(negation(), {.narrowing = {.deny = {"Neg"}}, .rules = &rules}, absent_folder());

  EXPECT_FALSE(report.succeeded());
  EXPECT_FALSE(path_exists(absent_folder()));
  const std::string text = report_text(report, {});
  for (const char* part : {"Results differ", "first tensor that differs: 'b'", "neg-nearly", "Nothing was written"}) {
    EXPECT_NE(text.find(part), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace onnxfit
