#include "ops/opsets/spelling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/fail.hpp"
#include "ir/graph.hpp"
#include "ir/op_traits.hpp"
#include "ir/schema.hpp"
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/opsets/history.hpp"
#include "ops/pooling.hpp"

namespace onnxfit {
namespace {

/// The first opset that allows negative axes and indices.
constexpr int counts_from_the_end = 11;

/// Edits a spelling step by step, and keeps the first fault.
class Speller {
 public:
  Speller(const Node& node, int opset)
      : node_(node), opset_(opset), out_{.op = node.op, .attributes = node.attributes} {
    for (Value* input : node.inputs()) out_.inputs.push_back({input});
  }

  Spelling finish() && {
    if (node_.op.domain().empty() && newest_schema(node_.op)) {
      if (const Restatement restate = restatement_for(node_, opset_)) (this->*restate)();
      move_inputs_to_attributes();
      if (opset_ < counts_from_the_end) make_axes_positive();
      trim_inputs();
      check_against_schema();
    }
    return std::move(out_);
  }

  /// What changed in ways that `moved_attributes` and the schemas do not describe. Null for most operators.
  using Restatement = void (Speller::*)();
  static Restatement restatement_for(const Node& node, int opset) {
    struct Change {
      Restatement restate;
      /// The first opset that needs no restating.
      int since = std::numeric_limits<int>::max();
    };
    static const std::unordered_map<OpId, Change> changes = {
        {"AveragePool", {&Speller::restate_average_pool}},
        {"DequantizeLinear", {&Speller::restate_quantization}},
        {"DFT", {&Speller::restate_dft, 20}},
        {"Gather", {&Speller::restate_gather, counts_from_the_end}},
        {"Gemm", {&Speller::restate_gemm, 11}},
        {"GridSample", {&Speller::restate_grid_sample, 20}},
        {"Hardmax", {&Speller::restate_softmax, 13}},
        {"If", {&Speller::restate_if, 11}},
        {"LogSoftmax", {&Speller::restate_softmax, 13}},
        {"Max", {&Speller::restate_variadic, 8}},
        {"Mean", {&Speller::restate_variadic, 8}},
        {"Min", {&Speller::restate_variadic, 8}},
        {"Pad", {&Speller::restate_pad}},
        {"QuantizeLinear", {&Speller::restate_quantization}},
        {"Reshape", {&Speller::restate_reshape, 14}},
        {"Resize", {&Speller::restate_resize}},
        {"RoiAlign", {&Speller::restate_roi_align, 16}},
        {"Scan", {&Speller::restate_scan, 9}},
        {"ScatterElements", {&Speller::restate_scatter}},
        {"ScatterND", {&Speller::restate_scatter}},
        {"Slice", {&Speller::restate_slice, counts_from_the_end}},
        {"Softmax", {&Speller::restate_softmax, 13}},
        {"Split", {&Speller::restate_split}},
        {"Sum", {&Speller::restate_variadic, 8}},
        {"TopK", {&Speller::restate_top_k, 11}},
    };
    const auto found = changes.find(node.op);
    if (found != changes.end()) return opset < found->second.since ? found->second.restate : nullptr;
    return is_reduction(node) ? &Speller::restate_reduction : nullptr;
  }

 private:
  void needs(int since, std::string_view what) {
    if (opset_ < since && out_.fault.empty()) out_.fault = fmt::format("{} needs opset {}", what, since);
  }

  Spelling::Operand& input(size_t slot) {
    if (slot >= out_.inputs.size()) out_.inputs.resize(slot + 1);
    return out_.inputs[slot];
  }

  void trim_inputs() {
    while (!out_.inputs.empty() && !out_.inputs.back().present()) out_.inputs.pop_back();
  }

  void restate_reshape() {
    if (!node_.output()->type.shape) return;
    const std::optional<Ints> sizes = known_ints(node_.input(1));
    if (sizes && std::ranges::count(*sizes, 0) == 0) out_.attributes.erase("allowzero");
  }

  void restate_average_pool() {
    out_.attributes.erase(divides_by_kernel);
    if (node_.int_attr("count_include_pad") == 0) return;
    if (node_.has_attr(divides_by_kernel) == (opset_ < 19) || !may_overhang(node_)) return;
    needs(19, "count_include_pad with a window that passes the padding");
    if (opset_ >= 19) out_.fault = "count_include_pad with a window that passes the padding changed in opset 19";
  }

  /// Before opset 11, a size that one branch gives is taken for the other's too.
  void restate_if() {
    if (node_.bodies().size() != 2) return;
    const std::vector<Value*>& firsts = node_.bodies()[0].graph->outputs();
    const std::vector<Value*>& seconds = node_.bodies()[1].graph->outputs();
    for (size_t slot = 0; slot < std::min(firsts.size(), seconds.size()); ++slot) {
      const Shape* first = shape_of(firsts[slot]);
      const Shape* second = shape_of(seconds[slot]);
      const auto agree = [](const Dim& a, const Dim& b) { return a == b || (!a.is_static() && !b.is_static()); };
      if (first && second && !std::ranges::equal(*first, *second, agree))
        needs(11, "If with branches of different shapes");
    }
  }

  void restate_roi_align() {
    if (node_.string_attr("coordinate_transformation_mode") == "half_pixel") needs(16, "half_pixel");
    out_.attributes.erase("coordinate_transformation_mode");
  }

  void restate_dft() {
    if (!node_.input(2)) out_.attributes.set({"axis", -2});
  }

  void restate_top_k() { out_.attributes.erase("sorted"); }

  void restate_scan() { needs(9, "Scan without a batch axis"); }

  void restate_variadic() {
    const auto broadcasts = [&](const Value* v) {
      return !v->type.shape || v->type.shape != node_.output()->type.shape;
    };
    if (std::ranges::any_of(node_.inputs(), broadcasts)) needs(8, "broadcasting in " + node_.op.name());
  }

  /// Replaces a list for some axes with one for all, taking the others from `rest`.
  void spread_over_all_axes(size_t slot, const Ints& axes, std::vector<double> rest) {
    const Tensor* listed = input(slot).constant();
    if (!listed || listed->size() != std::ssize(axes)) return needs(18, "axes");
    const std::vector<double> values = listed->doubles();
    for (size_t i = 0; i < axes.size(); ++i) rest[normal_axis(axes[i], std::ssize(rest))] = values[i];
    input(slot) = {.made = Tensor::from_doubles(listed->dtype(), {std::ssize(rest)}, rest)};
  }

  void restate_resize() {
    const std::string coordinates = node_.string_attr("coordinate_transformation_mode");
    if (coordinates == "half_pixel_symmetric") needs(19, coordinates);
    if (coordinates == "tf_half_pixel_for_nn" && opset_ > 12) out_.fault = coordinates + " ended with opset 12";
    const bool by_sizes = is_absent(node_.input(2));
    if (opset_ < 18 && node_.has_attr("axes")) {
      const std::optional<int64_t> rank = node_.input(0)->rank();
      const std::optional<Ints> dims = node_.input(0)->dims();
      if (node_.input(1) || !rank || (by_sizes && !dims)) return needs(18, "axes");
      spread_over_all_axes(by_sizes ? 3 : 2, node_.ints_attr("axes"),
                           by_sizes ? std::vector<double>(dims->begin(), dims->end()) : std::vector<double>(*rank, 1));
      out_.attributes.erase("axes");
    }
    if (opset_ < 11) return restate_first_resize(coordinates);
    for (size_t slot = 1; opset_ < 13 && slot <= 2; ++slot) {
      if (!input(slot).present()) input(slot).made = Tensor();
    }
  }

  /// Resize-10 and Upsample have only scales, asymmetric coordinates and one way to round.
  void restate_first_resize(const std::string& coordinates) {
    const std::string mode = node_.string_attr("mode");
    if (coordinates != "asymmetric") needs(11, coordinates);
    if (mode == "cubic") needs(11, mode);
    if (is_absent(node_.input(2))) needs(11, "sizes");
    if (node_.int_attr("antialias") != 0) needs(18, "antialias");
    const std::vector<double> scales = resize_scales(node_).value_or(std::vector<double>{2});
    const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
    if (shrinks) needs(10, "shrinking");
    const bool rounds_up = shrinks && std::ranges::max(scales) <= 1;
    if (mode == "nearest" && node_.string_attr("nearest_mode") != (rounds_up ? "ceil" : "floor"))
      needs(11, "nearest_mode");
    out_.op = opset_ < 10 ? OpId("Upsample") : "Resize";
    out_.attributes = {{"mode", mode}};
    input(2);
    out_.inputs = {out_.inputs[0], out_.inputs[2]};
  }

  void restate_split() {
    const bool has_sizes = !is_absent(node_.input(1));
    if (!has_sizes) input(1) = {};
    out_.attributes.erase("num_outputs");
    if (has_sizes) return;
    if (opset_ >= 18) {
      // ONNX Runtime splits an empty axis evenly, but not by num_outputs.
      const Shape* shape = node_.has_attr("num_outputs") ? nullptr : shape_of(node_.input(0));
      if (shape && !provably_positive((*shape)[normal_axis(node_.int_attr("axis"), std::ssize(*shape))])) {
        out_.fault = "an even Split of an axis that may be empty needs its sizes from opset 18";
      }
      return out_.attributes.set({"num_outputs", node_.outputs().size()});
    }
    if (!node_.has_attr("num_outputs")) return;
    Shape sizes;
    for (const Value* part : node_.outputs()) {
      if (!shape_of(part)) return needs(18, "num_outputs");
      sizes.push_back((*shape_of(part))[normal_axis(node_.int_attr("axis"), *part->rank())]);
    }
    if (const std::optional<Ints> fixed = static_dims(sizes)) {
      input(1).made = Tensor::vector(*fixed);
    } else if (sizes.front() != sizes.back()) {
      needs(18, "num_outputs");
    }
  }

  void restate_pad() {
    if (node_.string_attr("mode") == "wrap") needs(19, "wrap");
    if (opset_ >= 18 || !node_.input(3)) return;
    const std::optional<Ints> amounts = pad_amounts(node_);
    if (!amounts) return needs(18, "axes");
    input(1) = {.made = Tensor::vector(*amounts)};
    input(3) = {};
  }

  void restate_slice() {
    const std::optional<Ints> steps = node_.input(4) ? known_ints(node_.input(4)) : Ints();
    if (opset_ < 10 && steps && std::ranges::count(*steps, 1) == std::ssize(*steps)) input(4) = {};
    if (opset_ < 10 && input(4).present()) needs(10, "steps");
    if (opset_ == 10) make_positive(3, node_.input(0)->rank());
  }

  void restate_gather() {
    const Shape* shape = shape_of(node_.input(0));
    const Dim size = shape ? (*shape)[normal_axis(node_.int_attr("axis"), std::ssize(*shape))] : Dim::unknown();
    // Runtimes of these opsets accept negative indices too, so they stay where the size is dynamic.
    if (size.is_static()) make_positive(1, size.value());
  }

  void make_positive(size_t slot, std::optional<int64_t> size) {
    const Tensor* listed = input(slot).constant();
    Ints values = listed ? listed->ints() : Ints();
    if (std::ranges::none_of(values, [](int64_t value) { return value < 0; })) return;
    if (!size) return needs(counts_from_the_end, "a negative axis");
    for (int64_t& value : values) value += value < 0 ? *size : 0;
    input(slot) = {.made = Tensor::from_ints(listed->dtype(), listed->dims(), values)};
  }

  void restate_softmax() {
    const int64_t axis = node_.int_attr("axis");
    const Shape* shape = shape_of(node_.input(0));
    const int64_t rank = shape ? std::ssize(*shape) : 0;
    const bool is_last = axis == -1 || (shape && product(*shape, normal_axis(axis, rank) + 1, rank) == 1);
    if (!is_last) needs(13, node_.op.name() + " along an inner axis");
    out_.attributes.set({"axis", axis});
  }

  void restate_quantization() {
    const bool per_tensor = shape_of(node_.input(1)) && product(*shape_of(node_.input(1))) == 1;
    if (!per_tensor) needs(13, "a scale per channel");
    if (opset_ < 13) out_.attributes.erase("axis");
    const bool quantizes = node_.op == "QuantizeLinear";
    const Value* implies_type = node_.input(quantizes ? 2 : 1);
    const DType implied = implies_type ? implies_type->dtype() : DType::uint8;
    if (opset_ < (quantizes ? 21 : 23) && implied == node_.output()->dtype()) out_.attributes.erase("output_dtype");
  }

  void restate_scatter() {
    const std::string reduction = node_.string_attr("reduction");
    if (reduction == "min" || reduction == "max") needs(18, "the reduction " + reduction);
    if (node_.op == "ScatterElements" && opset_ < 11) out_.op = "Scatter";
  }

  void restate_reduction() {
    if (is_absent(node_.input(1))) {
      input(1) = {};
    } else if (node_.constant_input(1) && opset_ < 18) {
      out_.attributes.erase("noop_with_empty_axes");
    }
  }

  void restate_gemm() {
    const Shape* shape = shape_of(node_.output());
    if (node_.input(2) || !is_arithmetic(node_.output()->dtype())) return;
    const int64_t columns = shape && shape->back().is_static() ? shape->back().value() : 1;
    input(2).made = Tensor::from_doubles(node_.output()->dtype(), {columns}, std::vector<double>(columns));
  }

  void restate_grid_sample() {
    if (node_.input(0)->rank().value_or(4) != 4) needs(20, "a rank other than 4");
    const std::string mode = node_.string_attr("mode");
    if (node_.has_attr("mode") && mode != "nearest") out_.attributes.set({"mode", "bi" + mode});
  }

  void move_inputs_to_attributes() {
    using Form = MovedAttribute::Form;
    for (const MovedAttribute& moved : moved_attributes()) {
      if (opset_ >= moved.since || moved.slot >= out_.inputs.size() || !input(moved.slot).present()) continue;
      if (!moved.ops.contains(out_.op)) continue;
      const Tensor* tensor = input(moved.slot).constant();
      const std::string name(moved.name);
      if (!tensor || !is_arithmetic(tensor->dtype())) {
        needs(moved.since, fmt::format("a run-time value for {}", name));
      } else if (moved.form == Form::int_list) {
        if (tensor->size() > 0 || node_.op == "Pad") out_.attributes.set({name, tensor->ints()});
      } else if (moved.form == Form::float_list) {
        out_.attributes.set({name, tensor->floats()});
      } else if (tensor->size() > 0 && (moved.form == Form::int_scalar || moved.form == Form::int_as_list)) {
        out_.attributes.set({name, tensor->ints()[0]});
      } else if (tensor->size() > 0) {
        const double number = tensor->doubles()[0];
        if (static_cast<float>(number) != number && !std::isnan(number)) needs(moved.since, "a float64 " + name);
        out_.attributes.set({name, number});
      }
      input(moved.slot) = {};
    }
  }

  void make_axes_positive() {
    const Value* ranked = node_.op == "Unsqueeze" ? node_.output() : node_.input(0);
    const auto positive = [&](int64_t axis) {
      // Runtimes read -1 at any opset, and old exporters wrote it.
      return axis < 0 && ranked && ranked->rank() ? axis + *ranked->rank() : axis;
    };
    if (node_.op == "OneHot") return;
    if (const auto* axis = std::get_if<int64_t>(out_.attributes.find("axis")))
      out_.attributes.set({"axis", positive(*axis)});
    if (const auto* listed = std::get_if<Ints>(out_.attributes.find("axes"))) {
      Ints axes = *listed;
      std::ranges::transform(axes, axes.begin(), positive);
      out_.attributes.set({"axes", axes});
    }
  }

  /// The first later opset whose schema passes `test`, for messages.
  template <typename Test>
  void needs_schema(std::string_view what, const Test& test) {
    for (int opset = opset_ + 1; opset <= newest_opset(); ++opset) {
      const Schema* schema = find_schema(node_.op, opset);
      if (schema && !schema->deprecated && test(*schema)) return needs(opset, what);
    }
    if (out_.fault.empty()) out_.fault = fmt::format("{} is in no opset", what);
  }

  [[nodiscard]] bool is_default(const Attribute& attribute) const {
    const Schema::AttributeSpec& spec = *newest_schema(node_.op)->attribute(attribute.name);
    if (const auto* number = std::get_if<int64_t>(&attribute.value))
      return spec.has_default && spec.default_number == static_cast<double>(*number);
    if (const auto* number = std::get_if<float>(&attribute.value))
      return spec.has_default && spec.default_number == *number;
    if (const auto* text = std::get_if<std::string>(&attribute.value))
      return spec.has_default && spec.default_text == *text;
    const auto* list = std::get_if<Ints>(&attribute.value);
    return list && attribute.name == "dilations" && std::ranges::count(*list, 1) == std::ssize(*list);
  }

  void check_operand(size_t slot, DType dtype, bool is_input, const Schema& schema) {
    const auto takes = [&](const Schema& version) {
      const Schema::Parameter* parameter = is_input ? version.input(slot) : version.output(slot);
      return parameter && (dtype == DType::undefined || parameter->allows(dtype));
    };
    if (takes(schema)) return;
    needs_schema(fmt::format("{} with {} as {} {}", node_.op, dtype_name(dtype), is_input ? "input" : "output", slot),
                 takes);
  }

  void check_against_schema() {
    const Schema* schema = find_schema(out_.op, opset_);
    if (!schema || schema->deprecated) return needs_schema(node_.op.name(), [](const Schema&) { return true; });

    for (const Attribute& attribute : node_.attributes) {
      const std::string& name = attribute.name;
      if (!out_.attributes.find(name) || schema->attribute(name) || !newest_schema(node_.op)->attribute(name)) continue;
      if (!is_default(attribute))
        needs_schema(name, [&](const Schema& version) { return version.attribute(name) != nullptr; });
      out_.attributes.erase(name);
    }
    for (size_t slot = 0; slot < out_.inputs.size(); ++slot) {
      const Spelling::Operand& operand = out_.inputs[slot];
      if (operand.present())
        check_operand(slot, operand.made ? operand.made->dtype() : operand.value->dtype(), true, *schema);
    }
    for (size_t slot = 0; slot < node_.outputs().size(); ++slot) {
      if (node_.output(slot)) check_operand(slot, node_.output(slot)->dtype(), false, *schema);
    }
  }

  const Node& node_;
  int opset_;
  Spelling out_;
};

/// A quick yes for the common case, in which the opset's schema takes the node as it stands.
bool is_plainly_writable(const Node& node, int opset) {
  const Schema* schema = find_schema(node.op, opset);
  if (!schema || schema->deprecated || Speller::restatement_for(node, opset)) return false;
  for (const Attribute& attribute : node.attributes) {
    if (!schema->attribute(attribute.name)) return false;
  }
  const auto takes = [](const Schema::Parameter* parameter, const Value* value) {
    return !value || (parameter && parameter->allows(value->dtype()));
  };
  // An operand that was an attribute at this opset has no parameter.
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (!takes(schema->input(slot), node.input(slot))) return false;
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!takes(schema->output(slot), node.output(slot))) return false;
  }
  return true;
}

}  // namespace

Spelling spell(const Node& node, int opset) { return Speller(node, opset).finish(); }

std::string spelling_fault(const Node& node, int opset) {
  return is_plainly_writable(node, opset) ? std::string() : spell(node, opset).fault;
}

}  // namespace onnxfit
