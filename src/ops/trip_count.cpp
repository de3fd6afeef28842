#include "ops/trip_count.hpp"

#include "ir/graph.hpp"
#include "ir/symbols.hpp"
#include "ops/operands.hpp"

namespace onnxfit {

std::optional<Dim> trip_count(const Node& loop) {
  const std::optional<std::vector<Dim>> count = known_dims(loop.input(0));
  if (!count || count->size() != 1) return std::nullopt;
  if (loop.input(1) && known_ints(loop.input(1)) != Ints{1}) return std::nullopt;

  const Graph& body = *loop.body("body");
  const Value* keeps_going = body.outputs()[0];
  while (const Node* copy = keeps_going->produced_by("Identity")) keeps_going = copy->input(0);
  if (keeps_going != body.inputs()[1] && known_ints(keeps_going) != Ints{1}) return std::nullopt;
  return at_least_zero(count->front());
}

}  // namespace onnxfit
