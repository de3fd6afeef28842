// Every layer rule that accepts a random form must agree with ONNX Runtime on it.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/text.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rules/random_layers.hpp"
#include "rules/rules.hpp"
#include "runtime/session.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

/// ONNXFIT_TEST_FORMS asks for a longer search.
int form_count() {
  const char* wanted = std::getenv("ONNXFIT_TEST_FORMS");
  return wanted ? std::stoi(wanted) : 25;
}

/// Some of x's sizes are left dynamic.
std::string text_of(const Form& form, std::mt19937& random) {
  const bool dynamic = random() % 2 == 0;
  Strings sizes;
  for (const int64_t size : form.dims) {
    sizes.push_back(dynamic && random() % 2 == 0 ? "n" + std::to_string(sizes.size()) : std::to_string(size));
  }
  return "(float[" + join(sizes, ",") + "] x" + form.rest;
}

NamedTensors run(const FileModel& model, const NamedTensors& feeds) {
  return Session(model, {.threads = 1}).run(feeds);
}

/// Returns how many rules accepted the form.
int check_form(const std::string& text, const NamedTensors& feeds) {
  SCOPED_TRACE(text);
  const FileModel original = written(text);
  const NamedTensors expected = run(original, feeds);
  const CanonicalModel canonical = import_model(original);
  int accepted = 0;
  for (const Rule& rule : all_rules()) {
    if (!canonical.graph->nodes().back()->is_any(rule.roots)) continue;
    SCOPED_TRACE(std::string(rule.name));
    const CanonicalModel model = canonical.clone();
    Node& root = *model.graph->nodes().back();
    const Attempt tried = attempt(rule, root);
    if (!tried.patch) continue;
    commit(*tried.patch, root, rule.name);
    EXPECT_NO_THROW(EXPECT_TRUE(agree(expected, run(export_model(model), feeds), {2e-5})));
    ++accepted;
  }
  return accepted;
}

void check_forms(Form (*make)(std::mt19937&)) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < form_count(); ++i) {
    const Form form = make(random);
    std::vector<float> values(element_count(form.dims));
    for (float& element : values) element = std::normal_distribution<float>()(random);
    const std::string text = text_of(form, random);
    EXPECT_NO_THROW(accepted += check_form(text, {{"x", Tensor::from_floats(form.dims, values)}})) << text;
  }
  EXPECT_GE(accepted, form_count() / 2);
}

TEST(RandomForms, Conv) { check_forms(random_conv); }
TEST(RandomForms, ConvTranspose) { check_forms(random_conv_transpose); }
TEST(RandomForms, Pools) { check_forms(random_pool); }
TEST(RandomForms, Resize) { check_forms(random_resize); }
TEST(RandomForms, Einsum) { check_forms(random_einsum); }
TEST(RandomForms, MatMul) { check_forms(random_matmul); }
TEST(RandomForms, Recurrent) { check_forms(random_recurrent); }
TEST(RandomForms, GridSample) { check_forms(random_grid_sample); }

}  // namespace
}  // namespace onnxfit::test
