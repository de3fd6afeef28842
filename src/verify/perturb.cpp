#include "verify/diagnosis.hpp"

#include <algorithm>

#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"

namespace onnxfit::verification {
namespace {

/// A few roundings; 0 for a type that is not perturbed.
double amplitude(const Value* value) {
  const DType type = value ? value->dtype() : DType::undefined;
  if (type == DType::float16) return 2e-3;
  return type == DType::float32 || type == DType::float64 ? 2e-6 : 0;
}

class Perturber {
 public:
  Perturber(const Reference& reference, const Noise& noise)
      : reference_(reference), noise_(noise), seed_(static_cast<uint32_t>(noise.variant / 2) + 1) {}

  /// An operator on quantized data rounds too. It is perturbed through its first scale.
  Value& operand(const Inserter& add, const Use& use) {
    const Node& node = *use.node;
    Value& input = *node.input(use.slot);
    const bool is_quantized = node.input(0) && is_integer(node.input(0)->dtype());
    const auto is_float = [](const Value* value) { return amplitude(value) > 0; };
    const bool is_noisy = is_quantized ? std::ranges::none_of(std::span(node.inputs()).first(use.slot), is_float)
                                       : reference_.properties(input.name).varies;
    if (noise_.per_tensor || !is_float(&input) || !is_noisy) return input;
    Value& noisy = scaled(add, input);
    // Ties among zeros are ties too.
    return has(node, Trait::ranking) ? shifted(add, noisy, input.dtype() == DType::float16 ? 1e-6 : 1e-30) : noisy;
  }

  Value& result(const Inserter& add, Value& output) {
    if (amplitude(&output) == 0 || has(output.producer(), Trait::ranking)) return output;
    Value& noisy = scaled(add, output);
    const bool is_coarse = !noise_.relative_only && has(output.producer(), Trait::coarse_near_zero);
    return is_coarse ? shifted(add, noisy, amplitude(&output) / 4) : noisy;
  }

 private:
  [[nodiscard]] bool mirrored() const { return noise_.variant % 2 == 1; }

  Value& scaled(const Inserter& add, Value& value) {
    return add.op(mirrored() ? OpId("Div") : "Mul",
                  {&value, &draw(add, value, 1 - amplitude(&value), 1 + amplitude(&value))}, value.type);
  }

  Value& shifted(const Inserter& add, Value& value, double most) {
    return add.op(mirrored() ? OpId("Sub") : "Add", {&value, &draw(add, value, -most, most)}, value.type);
  }

  Value& draw(const Inserter& add, Value& like, double low, double high) {
    seed_ = (seed_ * 1664525U) + 1013904223U;
    const auto seed = static_cast<double>(seed_ >> 8U);
    if (noise_.per_tensor) return add.initializer(Tensor::scalar(like.dtype(), low + ((high - low) * seed * 0x1p-24)));
    const Attributes bounds{{"low", low}, {"high", high}, {"seed", seed}, {"dtype", DType::float32}};
    return add.cast(add.op("RandomUniformLike", {&like}, {DType::float32, like.type.shape}, bounds), like.dtype());
  }

  const Reference& reference_;
  Noise noise_;
  uint32_t seed_;
};

}  // namespace

FileModel perturbed(const Reference& reference, const Noise& noise) {
  CanonicalModel model = reference.imported().clone();
  Perturber perturber(reference, noise);
  const auto rounds = [&](const Node& node) {
    const bool is_exact = has(node, Trait::exact) || is_random(node) || !node.bodies().empty();
    return !is_exact && node.output() && reference.properties(node.output()->name).varies;
  };
  instrument(
      *model.graph, {},
      {rounds, std::bind_front(&Perturber::operand, &perturber), std::bind_front(&Perturber::result, &perturber)});
  return export_model(model);
}

}  // namespace onnxfit::verification
