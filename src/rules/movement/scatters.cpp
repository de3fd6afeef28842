#include <algorithm>
#include <map>

#include "rewrite/expressions.hpp"
#include "rules/movement/families.hpp"
#include "shapes/strided.hpp"

namespace onnxfit {
namespace {

int64_t checked_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "an index is out of range");
  return index < 0 ? index + size : index;
}

/// Writes row i of `updates` to row targets[i] of `rows`, by gathering from both. A reduction takes
/// one round for each time that a row is hit.
Expr scattered(Expr rows, Expr updates, const Ints& targets, const std::string& reduction) {
  static const std::map<std::string, std::string_view> ops = {
      {"add", "Add"}, {"mul", "Mul"}, {"max", "Max"}, {"min", "Min"}};
  const int64_t count = rows.size(0);
  require(count <= most_indices, "the data is too large");
  std::vector<Ints> rounds(1);
  Ints hits(count);
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    const auto round = static_cast<size_t>(reduction == "none" ? 0 : hits[targets[i]]++);
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(i);
  }
  require(std::ssize(rounds) <= most_pieces, "a position is updated too often");

  for (const Ints& round : rounds) {
    Ints sources = iota(0, count);
    Ints written;
    for (const int64_t i : round) {
      sources[targets[i]] = count + std::ssize(written);
      written.push_back(targets[i]);
    }
    Expr values = gather(updates, 0, round);
    if (reduction != "none") values = binary(ops.at(reduction), gather(rows, 0, written), values);
    rows = gather(concat({rows, values}, 0), 0, sources);
  }
  return rows;
}

Outcome scatter_elements_as_gather(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Ints dims = x.dims();
  const Ints strides = row_major(dims).strides;
  const Ints index_dims = b.input(1).dims();
  const int64_t axis = normal_axis(n.int_attr("axis"), x.rank());
  require(index_dims.size() == dims.size() && element_count(index_dims) <= most_indices,
          "the indices must match the data's rank");
  Ints targets = b.input(1).ints();
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    int64_t offset = 0;
    for (int64_t other = x.rank() - 1, rest = i; other >= 0; rest /= index_dims[other--]) {
      offset += checked_index(other == axis ? targets[i] : rest % index_dims[other], dims[other]) * strides[other];
    }
    targets[i] = offset;
  }
  const Expr flat = reshape(x, {element_count(dims)});
  return reshape(scattered(flat, reshape(b.input(2), {std::ssize(targets)}), targets, n.string_attr("reduction")),
                 x.shape());
}

Outcome scatter_nd_as_gather(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t depth = b.input(1).size(-1);
  require(depth > 0 && depth <= x.rank() && b.input(1).tensor().size() <= most_indices,
          "the indices must fit the data");
  const Ints tuples = b.input(1).ints();
  Ints targets(tuples.size() / depth);
  for (size_t i = 0; i < tuples.size(); ++i) {
    const int64_t size = x.size(static_cast<int64_t>(i) % depth);
    targets[i / depth] = (targets[i / depth] * size) + checked_index(tuples[i], size);
  }
  const Dim row = product(x.shape(), depth, x.rank());
  const auto as_rows = [&](Expr tensor, const Dim& count) {
    return reshape(tensor, row == 1 ? Shape{count} : Shape{count, row});
  };
  const Expr rows = as_rows(x, product(x.shape(), 0, depth));
  return reshape(scattered(rows, as_rows(b.input(2), std::ssize(targets)), targets, n.string_attr("reduction")),
                 x.shape());
}

/// In-place updates of a slice, as exporters write `x[..., a:b] = y`.
Outcome scatter_block_as_concat(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t depth = b.input(1).size(-1);
  require(n.string_attr("reduction") == "none" && depth > 0 && depth <= x.rank(), "it must overwrite");
  require(b.input(1).tensor().size() > 0 && b.input(1).tensor().size() <= 8 * most_indices,
          "there must be indices, and not too many");
  const Ints tuples = b.input(1).ints();
  Ints first(depth);
  Ints extent(depth);
  for (int64_t axis = 0; axis < depth; ++axis) {
    first[axis] = checked_index(tuples[axis], x.size(axis));
    extent[axis] = checked_index(tuples[tuples.size() - depth + axis], x.size(axis)) - first[axis] + 1;
    require(extent[axis] > 0, "the indices must list a block in order");
  }
  require(element_count(extent) * depth == std::ssize(tuples), "the indices must list a block in order");
  const Ints strides = row_major(extent).strides;
  for (int64_t i = 0; i < std::ssize(tuples); ++i) {
    const int64_t axis = i % depth;
    require(tuples[i] == first[axis] + (i / depth / strides[axis] % extent[axis]),
            "the indices must list a block in order");
  }

  Shape block = x.shape();
  std::ranges::copy(extent, block.begin());
  Exprs surroundings = {x};
  for (int64_t axis = 0; axis + 1 < depth; ++axis) {
    surroundings.push_back(slice(surroundings.back(), axis, first[axis], first[axis] + extent[axis]));
  }
  Expr result = reshape(b.input(2), block);
  for (int64_t axis = depth - 1; axis >= 0; --axis) {
    const Expr around = surroundings[axis];
    result = concat(
        {slice(around, axis, 0, first[axis]), result, slice(around, axis, first[axis] + extent[axis], x.size(axis))},
        axis);
  }
  return result;
}

Outcome tensor_scatter_as_gather(const Node& n, Builder& b) {
  const Expr cache = b.input(0);
  const Expr update = b.input(1);
  const int64_t axis = normal_axis(n.int_attr("axis"), cache.rank());
  const Ints starts = b.input(2) ? b.input(2).ints() : Ints(cache.size(0));
  const int64_t length = cache.size(axis);
  const Ints leading = require(static_dims(std::span(cache.shape()).first(axis)), "the leading axes must be static");
  const int64_t lines = element_count(leading);
  require(axis > 0 && std::ssize(starts) == cache.size(0) && length > 0 && lines * length <= most_indices,
          "the indices must fit the cache");
  Ints targets;
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t step = 0; step < update.size(axis); ++step) {
      const int64_t position = starts[line / (lines / cache.size(0))] + step;
      targets.push_back((line * length) +
                        checked_index(n.string_attr("mode") == "circular" ? position % length : position, length));
    }
  }
  const Dim row = product(cache.shape(), axis + 1, cache.rank());
  return reshape(
      scattered(reshape(cache, {lines * length, row}), reshape(update, {std::ssize(targets), row}), targets, "none"),
      cache.shape());
}

}  // namespace

void add_scatter_rules(Rules& rules) {
  add_exact(
      rules,
      {.name = "scatter-elements-as-gather",
       .roots = "ScatterElements",
       .identity = "With constant indices, each result element comes from a known place in the data or the updates.",
       .fires = {"(float[3,4] x, float[2,2] u) => (y) <int64[2,2] i = {3,-4,1,2}> { y = ScatterElements<axis = 1>(x, "
                 "i, u) }",
                 "(float[3,2] x, float[3,2] u) => (y) <int64[3,2] i = {1,0,1,2,1,0}> "
                 "{ y = ScatterElements<reduction = \"add\">(x, i, u) }"},
       .build = scatter_elements_as_gather});
  add_exact(rules,
            {.name = "scatter-nd-as-gather",
             .roots = "ScatterND",
             .identity = "The same for whole rows.",
             .fires = {"(float[3,4,2] x, float[2,2] u) => (y) <int64[2,2] i = {2,-1,0,1}> { y = ScatterND(x, i, u) }",
                       "(float[4,2] x, float[3,2] u) => (y) <int64[3,1] i = {1,3,1}> "
                       "{ y = ScatterND<reduction = \"max\">(x, i, u) }"},
             .build = scatter_nd_as_gather});
  add_exact(
      rules,
      {.name = "scatter-block-as-concat",
       .roots = "ScatterND",
       .identity = "Overwriting a block is joining the updates with the slices around them.",
       .fires =
           {"(float[3,4,2] x, float[2,2,2] u) => (y) <int64[2,2,2] i = {1,1,1,2,2,1,2,2}> { y = ScatterND(x, i, u) }"},
       .declines = {"(float[3,4] x, float[2] u) => (y) <int64[2,2] i = {0,0,1,1}> { y = ScatterND(x, i, u) }"},
       .build = scatter_block_as_concat});
  add_exact(rules,
            {.name = "tensor-scatter-as-gather",
             .roots = "TensorScatter",
             .identity = "With constant positions, each row of the cache comes from a known place.",
             .fires = {"<opset_import: [\"\" : 24]> (float[2,2,4,3] x, float[2,2,2,3] u) => (y) <int64[2] i = {1,2}> "
                       "{ y = TensorScatter(x, u, i) }"},
             .build = tensor_scatter_as_gather});
}

}  // namespace onnxfit
