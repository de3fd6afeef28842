#include "confirm/baseline.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/schema.hpp"

namespace onnxfit::confirm {

FileModel baseline_model(OpId op, int opset) {
  return make_test_case(op, {.opset = opset}, {opset, opset}).value().written->clone();
}

Baseline find_baseline(ExternalCompiler& compiler, int opset, int64_t ir_version) {
  const Baseline candidates[] = {
      {"Relu", opset, true}, {"Conv", opset, true},    {"Relu", 13}, {"Conv", 11},
      {"Add", opset, true},  {"Sigmoid", opset, true}, {"Relu", 17}, {"Relu", 9},
      {"Add", 13},           {"MatMul", opset, true},  {"Relu", 21}, {"Identity", opset, true},
  };
  std::string first_message;
  int hangs = 0;
  for (const Baseline& baseline : candidates) {
    FileModel model = baseline_model(baseline.op, baseline.opset);
    if (baseline.as_asked) model.ir_version = ir_version;
    const Answer answer = compiler.ask(model);
    if (answer.accepted()) {
      // The header may not have been why the earlier ones failed.
      model = baseline_model(baseline.op, opset);
      model.ir_version = ir_version;
      return compiler.ask(model).accepted() ? Baseline{baseline.op, opset, true} : baseline;
    }
    if (first_message.empty()) first_message = answer.message;
    if (answer.kind == Answer::Kind::hangs && ++hangs == 2) break;
  }
  fail("{} seems broken: it refuses everything, even a single Relu or Conv\n{} ended with: {}\n{}", compiler.name(),
       in_quotes(compiler.command().program()), first_message,
       hangs > 0 ? "If it is just slow, raise --timeout."
                 : "It must exit with status 0 for a model that it accepts, whatever its inputs are called.");
}

OpsetRange accepted_opsets(ExternalCompiler& compiler, const Baseline& baseline) {
  const auto works = [&](int opset) { return compiler.ask(baseline_model(baseline.op, opset)).accepted(); };
  return {farthest(baseline.opset, oldest_opset, works), farthest(baseline.opset, newest_opset(), works)};
}

int farthest(int good, int limit, const std::function<bool(int)>& works) {
  if (good == limit || works(limit)) return limit;
  for (int bad = limit; std::abs(bad - good) > 1;) {
    const int middle = (good + bad) / 2;
    (works(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace onnxfit::confirm
