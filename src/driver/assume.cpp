#include "driver/assume.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"

namespace onnxfit {
namespace {

struct Sizes {
  /// For the axes of an input of rank 4 or more.
  int64_t image;
  /// For other lengths.
  int64_t sequence;
};

constexpr Sizes common_sizes[] = {{224, 32}, {256, 128}, {640, 512}, {32, 3}, {1, 1}};

int64_t plausible_size(const Shape& shape, size_t axis, const Sizes& sizes) {
  const bool batch = lower_case(shape[axis].name().value_or("")).find("batch") != std::string::npos;
  if (batch || (axis == 0 && shape.size() > 1)) return 1;
  // A recurrent state, as in [2,?,128], has its batch second.
  if (shape.size() == 3 && axis == 1 && shape[0].is_static() && shape[0].value() > 1) return 1;
  if (shape.size() < 4) return sizes.sequence;
  const bool channels_last = shape.back().is_static() && shape.back().value() <= 4;
  return axis == 1 && !channels_last ? 3 : sizes.image;
}

std::map<std::string, Ints> plausible_shapes(const std::vector<Port>& inputs, const Sizes& sizes) {
  std::map<std::string, int64_t> named;
  std::map<std::string, Ints> shapes;
  for (const Port& input : inputs) {
    const Shape& shape = *input.type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t size = shape[axis].is_static() ? shape[axis].value() : plausible_size(shape, axis, sizes);
      if (const auto name = shape[axis].name()) size = named.emplace(*name, size).first->second;
      shapes[input.name].push_back(size);
    }
  }
  return shapes;
}

}  // namespace

std::optional<Assumption> assume_shapes(const FileModel& written, const NamedTensors& defaults,
                                        const CanonicalModel& imported, const Pins& pins) {
  const std::vector<Port> inputs = open_inputs(imported);
  for (const Port& input : inputs) {
    if (!input.type.shape) return std::nullopt;
  }
  for (const Sizes& sizes : common_sizes) {
    Assumption assumption{.shapes = plausible_shapes(inputs, sizes), .pins = pins};
    // A bare shape that left sizes open is completed under the input's name.
    assumption.pins.shapes.erase("");
    for (const auto& [name, dims] : assumption.shapes) assumption.pins.shapes[name] = dims;
    try {
      assumption.imported = import_with_defaults(written, defaults, assumption.pins);
      return assumption;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace onnxfit
