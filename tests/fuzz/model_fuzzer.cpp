#include "formats/onnx_file.hpp"
#include "fuzzer.hpp"
#include "opsets/lift.hpp"

void onnxfit::fuzz::try_input(const Bytes& input) {
  // Larger results are right, but slow.
  constexpr size_t most_bytes = size_t{1} << 16U;
  const Model model = parse_model(input);
  const Model lifted = lift(model);
  for (const Node* node : lifted.graph->all_nodes()) {
    for (const Value* output : node->outputs()) {
      if (!output || !output->known || output->known->dtype() == DType::string) continue;
      if (output->known->byte_size() <= most_bytes) static_cast<void>(output->known->bytes());
    }
  }
}
