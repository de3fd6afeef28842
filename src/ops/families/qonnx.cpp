#include "ops/qonnx.hpp"

#include "ops/families/family.hpp"

namespace onnxfit {
namespace {

struct Signature {
  std::string_view op;
  size_t least_inputs;
  size_t most_inputs;
};

constexpr std::array<Signature, 8> signatures{{{"Quant", 4, 4},
                                               {"BipolarQuant", 2, 2},
                                               {"Trunc", 5, 6},
                                               {"MultiThreshold", 2, 2},
                                               {"Im2Col", 1, 1},
                                               {"MaxPoolNHWC", 1, 1},
                                               {"QuantAvgPool2d", 1, 1},
                                               {"XnorPopcountMatMul", 2, 2}}};

constexpr std::array<std::string_view, 4> domains{qonnx_domain, "onnx.brevitas", "finn.custom_op.general", "finn"};

const Signature* signature_of(const Node& node) {
  if (std::ranges::find(domains, node.op.domain()) == domains.end()) return nullptr;
  const std::string_view type = node.op.type() == "IntQuant" ? "Quant" : node.op.type();
  const auto* found = std::ranges::find(signatures, type, &Signature::op);
  return found == signatures.end() ? nullptr : found;
}

/// One number per spatial axis. Old files give a single number for both.
Ints window_attribute(const Node& node, std::string_view key, size_t count, int64_t least, Ints fallback = {}) {
  const AttributeValue* value = node.attributes.find(key);
  const auto* single = value ? std::get_if<int64_t>(value) : nullptr;
  Ints numbers = single ? Ints(count, *single) : node.ints_attr(key, std::move(fallback));
  const auto is_absurd = [least](int64_t number) { return number < least || number > (int64_t{1} << 24U); };
  if (numbers.size() != count || std::ranges::any_of(numbers, is_absurd)) {
    fail("{} needs {} sizes of at least {} in '{}', but has {}", node.label(), count, least, key, list_text(numbers));
  }
  return numbers;
}

Shape windowed_shape(const Node& node, Shape shape) {
  if (shape.size() != 4) fail("{} needs an input of rank 4, but has {}", node.label(), shape_text(shape));
  const Window window = qonnx_window(node);
  const size_t first = qonnx_channel_axis(node, 4) == 1 ? 2 : 1;
  const bool rounds_up = node.int_attr("ceil_mode", 0) != 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    Dim& size = shape[first + axis];
    const Dim room = size + (window.pads[axis] + window.pads[axis + 2] - window.extent(axis));
    if (room.is_static() && room.value() < 0) fail("{} has a window larger than its input", node.label());
    size = (rounds_up ? ceil_div(room, window.strides[axis]) : floor_div(room, window.strides[axis])) + 1;
  }
  if (qonnx_op(node) == "Im2Col") shape[3] = shape[3] * (window.kernel[0] * window.kernel[1]);
  return shape;
}

std::optional<Shape> result_shape(const Node& node, std::string_view op) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (!shape || op == "MultiThreshold") return shape;
  if (op == "Im2Col" || op == "MaxPoolNHWC" || op == "QuantAvgPool2d") return windowed_shape(node, *shape);
  if (op == "XnorPopcountMatMul") {
    const std::optional<Shape>& weights = node.input(1)->type.shape;
    if (!weights) return std::nullopt;
    if (shape->empty() || weights->size() != 2 || provably_different(shape->back(), weights->front())) {
      fail("{} cannot multiply {} by {}", node.label(), shape_text(*shape), shape_text(*weights));
    }
    shape->back() = weights->back();
    return shape;
  }
  for (const Value* parameter : node.inputs()) {
    if (parameter->type.shape) shape = broadcast_shapes(*shape, *parameter->type.shape);
  }
  return shape;
}

void qonnx_type(Node& node) {
  const Signature* signature = signature_of(node);
  const size_t count = node.inputs().size();
  if (count < signature->least_inputs || count > signature->most_inputs || std::ranges::count(node.inputs(), nullptr)) {
    fail("{} needs {} inputs, none of them omitted", node.label(), signature->least_inputs);
  }
  if (node.outputs().size() != 1 || !node.output()) fail("{} needs exactly one output", node.label());

  Type& type = node.output()->type;
  type.dtype = is_float(node.input(0)->dtype()) ? node.input(0)->dtype() : DType::float32;
  if (auto shape = result_shape(node, signature->op)) type.shape = std::move(shape);
}

}  // namespace

std::string_view qonnx_op(const Node& node) {
  const Signature* signature = signature_of(node);
  return signature ? signature->op : std::string_view();
}

Strings qonnx_op_names() {
  Strings names;
  for (const std::string_view domain : domains) {
    names.push_back(OpId::intern(domain, "IntQuant").name());
    for (const Signature& signature : signatures) names.push_back(OpId::intern(domain, signature.op).name());
  }
  return names;
}

Window qonnx_window(const Node& node) {
  const std::string_view op = qonnx_op(node);
  const bool is_max = op == "MaxPoolNHWC";
  const char* kernel = op == "Im2Col" ? "kernel_size" : "kernel";
  return {.kernel = window_attribute(node, is_max ? "kernel_shape" : kernel, 2, 1),
          .strides = window_attribute(node, is_max ? "strides" : "stride", 2, 1, {1, 1}),
          .dilations = window_attribute(node, "dilations", 2, 1, {1, 1}),
          .pads = window_attribute(node, is_max ? "pads" : "pad_amount", 4, 0, {0, 0, 0, 0})};
}

int qonnx_pool_shift(const Node& node) {
  const auto bits = [&](std::string_view key) {
    const int64_t count = node.int_attr(key);
    if (count < 1 || count > 32) fail("{} needs 1 to 32 bits in '{}', but has {}", node.label(), key, count);
    return static_cast<int>(count);
  };
  const double largest = (std::exp2(bits("ibits")) - 1) * static_cast<double>(element_count(qonnx_window(node).kernel));
  return std::max(0, std::ilogb(largest) + 1 - bits("obits"));
}

int64_t qonnx_channel_axis(const Node& node, int64_t rank) {
  const std::string_view op = qonnx_op(node);
  const std::string layout = node.string_attr("data_layout", "");
  const bool is_last = op == "Im2Col" || op == "MaxPoolNHWC" || layout.ends_with('C') || (layout.empty() && rank == 3);
  return is_last || rank < 2 ? rank - 1 : 1;
}

void families::add_qonnx(OpTable& ops) {
  for (const std::string& name : qonnx_op_names()) {
    const Trait traits = name.ends_with("Quant") ? Trait::fake_quantize : Trait::none;
    ops.add(OpId::intern(name), {.traits = traits, .type = qonnx_type, .special_values = defined_everywhere});
  }
}

}  // namespace onnxfit
