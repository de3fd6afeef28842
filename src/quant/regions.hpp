#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// The graph's codes, in regions that can each change between a signed and an unsigned type. Codes and zero points
/// move by the same half of the type's range, so every real stays the same.
///
/// A region holds all that must have one type: what passes through views, pools and Concat, or through a QLinear
/// operator. Where codes come from or go to anything else, such as the model's inputs and outputs, the type stays, and
/// a DequantizeLinear and a QuantizeLinear convert it.
///
/// Until `finish`, the graph is not sorted and holds converters that may be idle.
class CodeRegions {
 public:
  explicit CodeRegions(Graph& graph);

  [[nodiscard]] size_t size() const { return regions_.size(); }
  [[nodiscard]] bool is_signed(size_t region) const;
  [[nodiscard]] bool is_weight(size_t region) const { return regions_[region].values.empty(); }
  [[nodiscard]] bool is_flipped(size_t region) const { return regions_[region].flipped; }
  /// The user's nodes that read or give its codes.
  [[nodiscard]] const std::vector<Node*>& nodes(size_t region) const { return regions_[region].nodes; }
  /// The nodes that only a flipped region needs.
  [[nodiscard]] std::vector<Node*> converters(size_t region) const;

  /// Changes to the other type, or back.
  void flip(size_t region);
  /// Removes idle converters, and records `rule` in the nodes that changed. Returns how many regions are flipped.
  size_t finish(std::string_view rule);

 private:
  /// A constant operand: weights, a zero point, Pad's value.
  struct Constant {
    Node* node = nullptr;
    size_t slot = 0;
    /// Null if it is omitted. It then stands for zeros of `dims`.
    Value* original = nullptr;
    Ints dims;
    /// Made when it is first needed.
    Value* flipped = nullptr;
  };
  struct Converter {
    Node* dequantize = nullptr;
    Node* quantize = nullptr;
    bool leaves_region = false;
  };
  struct Region {
    DType type = DType::undefined;
    bool flipped = false;
    std::vector<Node*> nodes;
    /// The operands that are neither constants nor parameters.
    std::vector<Use> uses;
    std::vector<Value*> results;
    /// Those that the region's own nodes and converters give, with their facts in the original type.
    std::vector<std::pair<Value*, Facts>> values;
    std::vector<Constant> constants;
    std::vector<Converter> converters;
  };

  static std::vector<Region> regions_within(Node& node);
  /// False, with nothing changed, if it needs converters and has a type too narrow for them.
  static bool add_converters(Region& region);
  Value* flipped_constant(const Constant& constant, DType type);

  Graph* graph_;
  std::vector<Region> regions_;
  /// So that what nodes shared, they still share.
  std::unordered_map<const Value*, Value*> flipped_constants_;
};

inline constexpr std::string_view signedness_rule = "change-signedness";

using NodeTest = std::function<bool(const Node&)>;

/// Changes codes between signed and unsigned types where that leaves fewer nodes `refused`. Returns how many regions
/// changed: see quant/regions.hpp.
size_t choose_signedness(Graph& graph, const NodeTest& refused);

}  // namespace onnxfit
