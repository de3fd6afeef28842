#include "ops/operands.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

/// Split's sizes are the only such list that gets long.
constexpr int64_t longest_list = limits::nodes;

}  // namespace

const Shape* shape_of(const Value* value) { return value && value->type.shape ? &*value->type.shape : nullptr; }

std::optional<Ints> known_ints(const Value* value) {
  if (!value || !value->known || value->known->size() > longest_list) return std::nullopt;
  return value->known->ints();
}

std::optional<std::vector<Dim>> known_dims(const Value* value) {
  if (const std::optional<Ints> ints = known_ints(value)) return to_shape(*ints);
  return value ? value->contents.optional() : std::nullopt;
}

std::optional<size_t> list_length(const Value* value) {
  const std::optional<Ints> dims = value ? value->dims() : std::nullopt;
  if (!dims) return std::nullopt;
  const auto length = static_cast<size_t>(element_count(*dims));
  if (length > limits::rank) throw LimitError(fmt::format("rank {} passes the limit of {}", length, limits::rank));
  return length;
}

bool is_absent(const Value* value) { return !value || (shape_of(value) && product(*shape_of(value)) == 0); }

Ints normal_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normal_axis(axis, rank);
  Ints sorted = axes;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) fail("the axes {} name one twice", list_text(axes));
  return axes;
}

Shape unknown_shape(size_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, Dim::unknown);
  return shape;
}

}  // namespace onnxfit
