#include <algorithm>

#include "backends/backend.hpp"
#include "backends/mlpack/converters.hpp"
#include "base/embedded.hpp"
#include "base/fail.hpp"
#include "base/progress.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace mlpack {
namespace {

Network convert(const CanonicalModel& stage) {
  Converters converters;
  add_layer_converters(converters);
  add_math_converters(converters);
  add_movement_converters(converters);

  NetworkBuilder net(*stage.graph);
  for (const Node* node : stage.graph->nodes()) {
    checkpoint();
    const auto converter =
        std::ranges::find_if(converters, [&](const Converter& each) { return node->is_any(each.ops); });
    if (converter == converters.end()) fail("the profile admits {}, which has no mlpack converter", node->label());
    const Strings names = stage.source_names(*node);
    net.set_source(names.empty() ? node->op.name() : names.front());
    net.bind(*node->output(), converter->convert(*node, net));
  }
  return std::move(net).finish(*stage.graph);
}

std::map<std::string, Bytes> generate(const CanonicalModel& stage) {
  const Network network = convert(stage);
  return {{"network.hpp", as_bytes(header_of(network))},
          {"weights.bin", weights_of(network)},
          {"predict.cpp", as_bytes(std::string(embedded_text("src/backends/mlpack/assets/predict.cpp.in")))},
          {"CMakeLists.txt", as_bytes(std::string(embedded_text("src/backends/mlpack/assets/CMakeLists.txt.in")))}};
}

}  // namespace
}  // namespace mlpack

Backend mlpack_backend() {
  return {.generate = mlpack::generate, .output_fault = mlpack::output_fault, .takes_optional_inputs = false};
}

}  // namespace onnxfit
