#include "fuzzer.hpp"
#include "partition/plan.hpp"

void onnxfit::fuzz::try_input(const Bytes& input) {
  const std::string written = plan_json(parse_plan(as_text(input)));
  expect(plan_json(must_succeed([&] { return parse_plan(written); })) == written, "the plan changed");
}
