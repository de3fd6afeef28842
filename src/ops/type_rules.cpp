#include "ops/type_rules.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/symbols.hpp"

namespace onnxfit {

void TypeRules::add(const OpSet& ops, TypeRule rule) {
  for (const OpId op : ops.ops()) rules_.emplace(op, rule);
}

TypeRule TypeRules::find(OpId op) const {
  const auto found = rules_.find(op);
  return found == rules_.end() ? nullptr : found->second;
}

void set_output(Node& node, size_t slot, DType dtype, std::optional<Shape> shape) {
  if (Value* output = node.output(slot)) output->type = {.dtype = dtype, .shape = std::move(shape)};
}

void set_output(Node& node, std::optional<Shape> shape) {
  set_output(node, 0, node.input(0)->dtype(), std::move(shape));
}

Dim same_size(const Dim& a, const Dim& b, std::string_view what) {
  if (provably_different(a, b)) fail("{} differ: {} and {}", what, printable(a.text()), printable(b.text()));
  // A cache's batch then gives way to that of the tensor it joins, which later nodes meet again.
  const auto preference = [](const Dim& size) {
    if (size.is_static()) return 4;
    if (size.is_anonymous()) return 0;
    return is_broadcast_size(size) ? 3 : size.key() == size.text() ? 2 : 1;
  };
  return preference(b) > preference(a) ? b : a;
}

}  // namespace onnxfit
