#include "onnxfit/buffers.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/quantizer.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit {
namespace {

struct Buffer {
  Encoding encoding;
  DType real_type = DType::undefined;
  bool is_input = false;
};

Buffer checked_buffer(const StageInfo& stage, const std::string& name, const BufferEncoding& given) {
  const DType type = parse_dtype(given.type).value_or(DType::undefined);
  if (!is_integer(type) || bit_width(type) > 16)
    fail("the buffer {} must have 8-bit or 16-bit integers, not {}", in_quotes(name), in_quotes(given.type));
  if (!(given.scale > 0 && std::isfinite(given.scale)) || given.zero_point < lowest_value(type) ||
      given.zero_point > highest_value(type))
    fail("the buffer {} needs a positive scale, and a zero point within {}", in_quotes(name), given.type);
  for (const auto* tensors : {&stage.inputs, &stage.optional_inputs, &stage.outputs}) {
    const auto found = std::ranges::find(*tensors, name, &TensorInfo::name);
    const DType real_type =
        found == tensors->end() ? DType::undefined : parse_dtype(found->type).value_or(DType::undefined);
    if (is_float(real_type))
      return {{given.scale, static_cast<double>(given.zero_point), type}, real_type, tensors != &stage.outputs};
  }
  fail("the stage {} has no float input or output {}", in_quotes(stage.file), in_quotes(name));
}

Array quantized(const Array& reals, const Encoding& encoding) {
  std::vector<double> elements = to_tensor(reals).doubles();
  for (double& element : elements) element = std::isnan(element) ? encoding.zero_point : encoding.code(element);
  return to_array(Tensor::from_doubles(encoding.type, reals.shape(), elements));
}

Array dequantized(const std::string& name, const Array& codes, const Buffer& buffer) {
  if (codes.type() != dtype_name(buffer.encoding.type))
    fail("the executor gave {} as {}, but its encoding says {}", in_quotes(name), codes.type(),
         dtype_name(buffer.encoding.type));
  std::vector<double> elements = to_tensor(codes).doubles();
  for (double& element : elements) element = buffer.encoding.real(element);
  return to_array(Tensor::from_doubles(buffer.real_type, codes.shape(), elements));
}

}  // namespace

Executor with_integer_buffers(const StageInfo& stage, Executor executor,
                              const std::map<std::string, BufferEncoding>& encodings) {
  if (!executor || encodings.empty()) return executor;
  std::map<std::string, Buffer> buffers;
  for (const auto& [name, encoding] : encodings) buffers.emplace(name, checked_buffer(stage, name, encoding));
  return [executor = std::move(executor), buffers](Arrays inputs) {
    for (const auto& [name, buffer] : buffers) {
      if (buffer.is_input) inputs.at(name) = quantized(inputs.at(name), buffer.encoding);
    }
    Arrays outputs = executor(inputs);
    for (const auto& [name, buffer] : buffers) {
      // The pipeline names an output that is missing.
      if (!buffer.is_input && outputs.contains(name)) outputs.at(name) = dequantized(name, outputs.at(name), buffer);
    }
    return outputs;
  };
}

}  // namespace onnxfit
