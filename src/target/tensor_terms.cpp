#include <algorithm>
#include <array>

#include "ops/ranges.hpp"
#include "quant/encoding.hpp"
#include "quant/group.hpp"
#include "target/vocabulary.hpp"

namespace onnxfit::language {
namespace {

/// Enough for per-channel scales, and too few for judging a node to read its weights.
constexpr int64_t most_values = 65536;

Datum dtype(const Value& value) {
  return value.dtype() == DType::undefined ? Datum{} : from_text(dtype_name(value.dtype()));
}

Datum size(const Value& value) {
  const std::optional<Ints> dims = value.dims();
  if (!dims) return {};
  double count = 1;
  for (const int64_t dim : *dims) count *= static_cast<double>(dim);
  return from_number(count);
}

Datum values(const Value& value) {
  const Tensor* elements = value.constant();
  if (!elements || elements->size() > most_values) return {};
  const DType type = elements->dtype();
  if (!is_arithmetic(type) && type != DType::int4 && type != DType::uint4) return {};
  return from_numbers(elements->doubles());
}

Datum scalar(const Value& value) {
  const std::optional<double> element = value.scalar();
  return element ? from_number(*element) : Datum{};
}

/// Inference does not read a long constant, which a target would.
Range bounds(const Value& value) {
  const Tensor* elements = value.constant();
  if (!elements || !is_integer(elements->dtype()) || elements->size() <= most_values) return range_of(value);
  const auto [low, high] = std::ranges::minmax(elements->doubles());
  return {low, high};
}

Datum consumers(const Value& value) {
  Datum nodes = from_list({});
  for (const Use& use : value.uses()) {
    if (!use.node->is_return()) nodes.items.push_back(from_node(use.node));
  }
  return nodes;
}

Datum qdq_producer(const Value& value) {
  const Node* dequantize = producing_dequantize(&value);
  if (!dequantize) return from_node(value.producer());
  const Node* source = dequantize->input(0)->producer();
  return from_node(has(source, Trait::quantize) ? source->input(0)->producer() : source);
}

void add_qdq_consumers(const Value& value, Datum& nodes) {
  for (const Use& use : value.uses()) {
    if (use.slot == 0 && is_quantizer(*use.node) && use.node->output()) {
      add_qdq_consumers(*use.node->output(), nodes);
    } else if (!use.node->is_return()) {
      nodes.items.push_back(from_node(use.node));
    }
  }
}

Datum qdq_consumers(const Value& value) {
  Datum nodes = from_list({});
  add_qdq_consumers(value, nodes);
  return nodes;
}

/// The real that the least or the greatest code stands for.
Datum quantizer_bound(const Value& value, double (*code_of)(DType)) {
  const Node* quantizer = quantizer_of(value);
  if (!quantizer) return none();
  const std::optional<Encoding> encoding = encoding_of(quantizer);
  return encoding ? from_number(encoding->real(code_of(encoding->type))) : Datum{};
}

Datum quantized(const Value& value) {
  const Node* quantizer = quantizer_of(value);
  if (!quantizer) return none();
  return from_tensor(quantizer == value.producer() ? quantizer->input(0) : quantizer->output());
}

Datum quantizer_input(const Value& value, size_t slot) {
  const Node* quantizer = quantizer_of(value);
  return quantizer ? from_tensor(quantizer->input(slot)) : none();
}

Datum is_weight(const Value& value) {
  const Node* dequantize = producing_dequantize(&value);
  const Value& codes = dequantize ? *dequantize->input(0) : value;
  // Quantization-aware training exports float weights behind a pair of quantizers.
  return from_truth((has(codes.producer(), Trait::quantize) ? codes.producer()->constant_input(0) : codes.constant()) !=
                    nullptr);
}

constexpr std::array all_tensor_terms = std::to_array<TensorTerm>({
    {"dtype", {Base::dtype}, dtype},
    {"rank", number, [](const Value& value) { return value.rank() ? from_number(*value.rank()) : Datum{}; }},
    {"shape", numbers,
     [](const Value& value) { return value.type.shape ? list_of(*value.type.shape, from_size) : Datum{}; }},
    {"size", number, size},
    {"static", truth, [](const Value& value) { return from_truth(value.dims().has_value()); }},
    {"constant", truth, [](const Value& value) { return from_truth(value.constant() != nullptr); }},
    {"weight", truth, is_weight},
    {"value", number, scalar},
    {"values", numbers, values},
    {"low", number, [](const Value& value) { return from_number(bounds(value).low); }},
    {"high", number, [](const Value& value) { return from_number(bounds(value).high); }},
    {"may_be_infinite", truth,
     [](const Value& value) { return from_truth(special_values_of(value).infinity == Presence::possible); }},
    {"used", truth, [](const Value& value) { return from_truth(!value.uses().empty()); }},
    {"graph_input", truth, [](const Value& value) { return from_truth(value.is_input()); }},
    {"graph_output", truth, [](const Value& value) { return from_truth(value.is_output()); }},
    {"producer", {Base::node}, [](const Value& value) { return from_node(value.producer()); }},
    {"consumers", {Base::node, 1}, consumers},
    {"qdq_producer", {Base::node}, qdq_producer},
    {"qdq_consumers", {Base::node, 1}, qdq_consumers},
    {"qdq_low", number, [](const Value& value) { return quantizer_bound(value, lowest_value); }},
    {"qdq_high", number, [](const Value& value) { return quantizer_bound(value, highest_value); }},
    {"quantized", tensor, quantized},
    {"scale", tensor, [](const Value& value) { return quantizer_input(value, 1); }},
    {"zero_point", tensor, [](const Value& value) { return quantizer_input(value, 2); }},
});

}  // namespace

std::span<const TensorTerm> tensor_terms() { return all_tensor_terms; }

}  // namespace onnxfit::language
