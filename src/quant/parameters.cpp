#include "quant/parameters.hpp"

#include <algorithm>

#include "quant/group.hpp"

namespace onnxfit {

std::optional<std::vector<double>> parameter_values(const Value* vector) {
  const std::optional<Ints> dims = vector ? vector->dims() : std::nullopt;
  if (!dims || dims->empty() || element_count(*dims) != dims->front()) return std::nullopt;
  if (vector->constant()) return vector->constant()->doubles();
  const Node* dequantize = producing_dequantize(vector);
  const auto is_readable = [](const Value* input) {
    return !input || (input->constant() && is_arithmetic(input->dtype()) && input->constant()->size() > 0);
  };
  if (!dequantize || dequantize->int_attr("block_size", 0) != 0 ||
      !std::ranges::all_of(dequantize->inputs(), is_readable))
    return std::nullopt;
  std::vector<double> values = dequantize->constant_input(0)->doubles();
  const std::vector<double> scales = dequantize->constant_input(1)->doubles();
  const std::vector<double> zeros = dequantize->input(2) ? dequantize->constant_input(2)->doubles() : std::vector{0.0};
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = (values[i] - zeros[i % zeros.size()]) * scales[i % scales.size()];
  return values;
}

}  // namespace onnxfit
