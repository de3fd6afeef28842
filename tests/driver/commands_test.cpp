#include "driver/commands.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "driver/job.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "onnxfit/onnxfit.hpp"
#include "report/redact.hpp"
#include "report/text.hpp"
#include "rewrite/expressions.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

Source negation() {
  const FileModel model = test::written("(float[2,8] x) => (float[2,8] y) { a = Exp(x) b = Neg(a) y = Tanh(b) }");
  return {"", as_bytes(serialize_model(model))};
}

std::string absent_folder() { return testing::TempDir() + "onnxfit-absent-" + std::to_string(getpid()); }

TEST(Fit, AWrongRuleIsCaughtAndNamed) {
  const Rules rules = {{.name = "neg-nearly", .roots = "Neg", .build = [](const Node&, Builder& b) -> Outcome {
                          return b.input(0) * -0.99;
                        }}};
  const Request request({.deny = {"Neg"}});
  Destination destination;
  Job job(Report::Command::fit, negation(), request, absent_folder(), destination);
  const Target target = load_target("", request, job.original);
  const Fitting fitting = fit_to_target(job.imported, target, {.request = request, .rules = &rules});

  EXPECT_FALSE(job.verify(export_stages(fitting, {}, target, request), {}));
  EXPECT_FALSE(path_exists(absent_folder()));
  const std::string text = report_text(job.report, {});
  for (const char* part : {"Results differ", "first tensor that differs: 'b'", "neg-nearly", "Nothing was written"}) {
    EXPECT_NE(text.find(part), std::string::npos) << text;
  }
}

TEST(Fit, AValueKeepsAllItsBitsAndThePipelineHasTheVerdict) {
  const std::string folder = absent_folder();
  const std::string model = folder + ".onnx";
  write_model(test::written("(uint64[1] x, uint64[1] a, uint64[1] b) => (uint64[3] y) { y = Concat<axis=0>(x, a, b) }"),
              model);
  const std::vector<uint64_t> expected = {0, 7, UINT64_MAX - 1};
  Options options{.values = {{"a", std::vector<double>{7}}}, .verify = false};
  options.value_arrays["b"] = Array({1}, std::vector{expected[2]});
  EXPECT_TRUE(fit(model, folder, options).ok);

  const Pipeline pipeline(folder);
  std::filesystem::remove_all(folder);
  std::filesystem::remove(model);
  EXPECT_EQ(pipeline.verification().status, "not_verified");
  const Arrays outputs = pipeline.run({{"x", Array({1}, std::vector{expected[0]})}});
  EXPECT_TRUE(std::ranges::equal(outputs.at("y").values<uint64_t>(), expected));
}

TEST(Options, WhatDiffersFromItsDefaultIsPrintedAsAFlag) {
  EXPECT_EQ(fit_words(Request()), Strings());
  const Request request({.deny = {"Erf", "Exp"},
                         .host_fallback = false,
                         .dims = {{"n", 2}},
                         .maximal_cut = true,
                         .boundary_layout = "NHWC",
                         .verify = false,
                         .runtime = {.provider = "only for verify"},
                         .confirm = "true {}",
                         .timeout = 1.5,
                         .shape_words = {"x:1x3"}});
  EXPECT_EQ(join(fit_words(request), " "),
            "--deny Erf --deny Exp --no-host-fallback --shape x=1,3 --dim n=2 --maximal-cut --boundary-layout nhwc "
            "--no-verify --confirm true {} --timeout 1.5");
  EXPECT_THROW(Request({.dims = {{"n", 2}}, .dim_words = {"n=3"}}), Error);
}

TEST(Redact, PathsLoseTheirDirectoriesAndNodeNamesStay) {
  EXPECT_EQ(redact_paths("cannot load '/usr/gone/lib.so' (/usr/x.cc:7) for /stem/Conv, 1/2"),
            "cannot load 'lib.so' (x.cc:7) for /stem/Conv, 1/2");
}

}  // namespace
}  // namespace onnxfit
