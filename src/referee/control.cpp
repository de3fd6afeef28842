#include "referee/control.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "graph/schema.hpp"

namespace onnxfit::referee {

Model control_model(const std::string& op, int opset) {
  return make_specimen(op, {.opset = opset}, {opset, opset}).value().written->clone();
}

Control find_control(Referee& referee, int opset, int64_t ir_version) {
  const Control candidates[] = {
      {"Relu", opset, true}, {"Conv", opset, true},    {"Relu", 13}, {"Conv", 11},
      {"Add", opset, true},  {"Sigmoid", opset, true}, {"Relu", 17}, {"Relu", 9},
      {"Add", 13},           {"MatMul", opset, true},  {"Relu", 21}, {"Identity", opset, true},
  };
  std::string first_message;
  int hangs = 0;
  for (const Control& control : candidates) {
    Model model = control_model(control.op, control.opset);
    if (control.as_asked) model.ir_version = ir_version;
    const Answer answer = referee.ask(model);
    if (answer.accepted()) {
      // The header may not have been why the earlier ones failed.
      model = control_model(control.op, opset);
      model.ir_version = ir_version;
      return referee.ask(model).accepted() ? Control{control.op, opset, true} : control;
    }
    if (first_message.empty()) first_message = answer.message;
    if (answer.kind == Answer::Kind::hangs && ++hangs == 2) break;
  }
  fail("{} seems broken: it refuses everything, even a lone Relu or Conv\n{} ended with: {}\n{}", referee.name(),
       in_quotes(referee.command().program()), first_message,
       hangs > 0 ? "If it is just slow, raise --timeout."
                 : "It must exit with status 0 for a model that it accepts, whatever its inputs are called.");
}

OpsetRange accepted_opsets(Referee& referee, const Control& control) {
  const auto works = [&](int opset) { return referee.ask(control_model(control.op, opset)).accepted(); };
  return {farthest(control.opset, oldest_opset, works), farthest(control.opset, newest_opset(), works)};
}

int farthest(int good, int limit, const std::function<bool(int)>& works) {
  if (good == limit || works(limit)) return limit;
  for (int bad = limit; std::abs(bad - good) > 1;) {
    const int middle = (good + bad) / 2;
    (works(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace onnxfit::referee
