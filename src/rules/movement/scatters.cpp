#include <algorithm>
#include <map>

#include "ops/strided.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

int64_t checked_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "an index is out of range");
  return index < 0 ? index + size : index;
}

/// Writes row i of `updates` to row targets[i] of `rows`, by gathering from both. A reduction takes
/// one round for each time that a row is hit.
Expr scattered(Expr rows, Expr updates, const Ints& targets, const std::string& reduction) {
  static const std::map<std::string, OpId> ops = {
      {"add", OpId("Add")}, {"mul", OpId("Mul")}, {"max", OpId("Max")}, {"min", OpId("Min")}};
  require(reduction == "none" || rows.dtype() != DType::boolean, "only numbers can be reduced");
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
  const int64_t axis = axis_of(n, b);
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

/// The positions on each leading axis, where the indices list all their combinations in order.
std::vector<Ints> grid_of(Expr x, Expr indices) {
  const int64_t depth = indices.size(-1);
  require(depth > 0 && depth <= x.rank() && indices.tensor().size() > 0 && indices.tensor().size() <= 8 * most_indices,
          "there must be indices, and not too many");
  const Ints tuples = indices.ints();
  const int64_t count = std::ssize(tuples) / depth;
  const auto at = [&](int64_t tuple, int64_t axis) { return tuples[(tuple * depth) + axis]; };
  std::vector<Ints> grid(depth);
  int64_t stride = 1;
  for (int64_t axis = depth - 1; axis >= 0; --axis) {
    const int64_t size = x.size(axis);
    Ints& positions = grid[axis];
    for (int64_t tuple = 0; tuple < count; tuple += stride) {
      const int64_t position = checked_index(at(tuple, axis), size);
      if (!positions.empty() && position <= positions.back()) break;
      positions.push_back(position);
    }
    for (int64_t tuple = 0; tuple < count; ++tuple) {
      require(checked_index(at(tuple, axis), size) == positions[tuple / stride % std::ssize(positions)],
              "the indices must list a grid in order");
    }
    stride *= std::ssize(positions);
  }
  require(stride == count, "the indices must list a grid in order");
  return grid;
}

/// The distance between evenly spaced positions.
int64_t step_of(const Ints& positions) {
  const int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  require(std::ranges::adjacent_find(positions, [&](int64_t a, int64_t b) { return b - a != step; }) == positions.end(),
          "the positions must be evenly spaced");
  return step;
}

/// `x` with `updates` at evenly spaced positions of one axis.
using Overwrite = Expr (*)(Expr x, Expr updates, int64_t axis, const Ints& positions);

Expr overwritten_in_runs(Expr x, Expr updates, int64_t axis, const Ints& positions) {
  const int64_t run = step_of(positions) == 1 ? std::ssize(positions) : 1;
  require(2 * std::ssize(positions) / run <= most_pieces, "there would be too many slices");
  Exprs pieces;
  int64_t end = 0;
  for (int64_t i = 0; i < std::ssize(positions); i += run) {
    pieces.insert(pieces.end(), {slice(x, axis, end, positions[i]), slice(updates, axis, i, i + run)});
    end = positions[i] + run;
  }
  pieces.push_back(slice(x, axis, end, x.size(axis)));
  return concat(pieces, axis);
}

/// Folded into rows of one step, the positions are one column. The last one may lack the rest of its row.
Expr overwritten_as_column(Expr x, Expr updates, int64_t axis, const Ints& positions) {
  const int64_t step = step_of(positions);
  if (step == 1) return overwritten_in_runs(x, updates, axis, positions);
  const int64_t column = positions.front() % step;
  const int64_t begin = positions.front() - column;
  const int64_t rows = std::min(std::ssize(positions), (x.size(axis) - begin) / step);
  const int64_t end = begin + (rows * step);
  Shape folded = x.shape();
  folded[axis] = step;
  folded.insert(folded.begin() + axis, rows);
  const Expr table = overwritten_in_runs(reshape(slice(x, axis, begin, end), folded),
                                         unsqueeze(slice(updates, axis, 0, rows), {axis + 1}), axis + 1, {column});
  Shape flat = x.shape();
  flat[axis] = end - begin;
  Expr rest = slice(x, axis, end, x.size(axis));
  if (rows < std::ssize(positions))
    rest = overwritten_in_runs(rest, slice(updates, axis, rows, rows + 1), axis, {column});
  return concat({slice(x, axis, 0, begin), reshape(table, flat), rest}, axis);
}

/// In-place updates of a slice, as exporters write `x[..., a:b:c] = y`.
Expr scatter_grid(const Node& n, Builder& b, const std::vector<Ints>& grid, Overwrite overwrite) {
  require(n.string_attr("reduction") == "none", "it must overwrite");
  const int64_t depth = std::ssize(grid);
  Shape block = b.input(0).shape();
  Exprs surroundings = {b.input(0)};
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Ints& positions = grid[axis];
    block[axis] = std::ssize(positions);
    surroundings.push_back(
        slice(surroundings.back(), axis, positions.front(), positions.back() + 1, step_of(positions)));
  }
  Expr result = reshape(b.input(2), block);
  for (int64_t axis = depth - 1; axis >= 0; --axis) result = overwrite(surroundings[axis], result, axis, grid[axis]);
  return result;
}

Outcome scatter_block_as_concat(const Node& n, Builder& b) {
  return scatter_grid(n, b, grid_of(b.input(0), b.input(1)), overwritten_in_runs);
}

Outcome strided_scatter_as_column(const Node& n, Builder& b) {
  const std::vector<Ints> grid = grid_of(b.input(0), b.input(1));
  require(std::ranges::any_of(grid, [](const Ints& positions) { return step_of(positions) > 1; }),
          "it must have a step");
  return scatter_grid(n, b, grid, overwritten_as_column);
}

Outcome tensor_scatter_as_gather(const Node& n, Builder& b) {
  const Expr cache = b.input(0);
  const Expr update = b.input(1);
  const int64_t axis = axis_of(n, b);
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
  rules.push_back(
      {.name = "scatter-elements-as-gather",
       .roots = "ScatterElements",
       .accuracy = Accuracy::exact,
       .identity = "With constant indices, each result element comes from a known place in the data or the updates.",
       .fires = {"(float[3,4] x, float[2,2] u) => (y) <int64[2,2] i = {3,-4,1,2}> { y = ScatterElements<axis = 1>(x, "
                 "i, u) }",
                 "(float[3,2] x, float[3,2] u) => (y) <int64[3,2] i = {1,0,1,2,1,0}> "
                 "{ y = ScatterElements<reduction = \"add\">(x, i, u) }"},
       .build = scatter_elements_as_gather});
  rules.push_back(
      {.name = "scatter-nd-as-gather",
       .roots = "ScatterND",
       .accuracy = Accuracy::exact,
       .identity = "The same for whole rows.",
       .fires = {"(float[3,4,2] x, float[2,2] u) => (y) <int64[2,2] i = {2,-1,0,1}> { y = ScatterND(x, i, u) }",
                 "(float[4,2] x, float[3,2] u) => (y) <int64[3,1] i = {1,3,1}> "
                 "{ y = ScatterND<reduction = \"max\">(x, i, u) }"},
       .build = scatter_nd_as_gather});
  rules.push_back(
      {.name = "scatter-block-as-concat",
       .roots = "ScatterND",
       .accuracy = Accuracy::exact,
       .identity = "Overwriting a block, or every k-th row of one, is joining the updates with the slices around them.",
       .fires =
           {"(float[3,4,2] x, float[2,2,2] u) => (y) <int64[2,2,2] i = {1,1,1,2,2,1,2,2}> { y = ScatterND(x, i, u) }",
            "(float[3,6] x, float[2,2] u) => (y) <int64[2,2,2] i = {0,1,0,4,2,1,-1,4}> { y = ScatterND(x, i, u) }"},
       .declines = {"(float[3,4] x, float[2] u) => (y) <int64[2,2] i = {0,0,1,1}> { y = ScatterND(x, i, u) }"},
       .build = scatter_block_as_concat});
  rules.push_back(
      {.name = "strided-scatter-as-column",
       .roots = "ScatterND",
       .accuracy = Accuracy::exact,
       .identity = "Overwriting every k-th element is overwriting one column of the axis folded into rows of k.",
       .fires = {"(float[6,N] x, float[3,N] u) => (y) <int64[3,1] i = {1,3,5}> { y = ScatterND(x, i, u) }",
                 "(float[3,9] x, float[2,2] u) => (y) <int64[2,2,2] i = {0,4,0,7,2,4,2,7}> { y = ScatterND(x, i, u) }"},
       .declines = {"(float[6] x, float[3] u) => (y) <int64[3,1] i = {0,2,5}> { y = ScatterND(x, i, u) }"},
       .build = strided_scatter_as_column});
  rules.push_back(
      {.name = "tensor-scatter-as-gather",
       .roots = "TensorScatter",
       .accuracy = Accuracy::exact,
       .identity = "With constant positions, each row of the cache comes from a known place.",
       .fires = {"<opset_import: [\"\" : 24]> (float[2,2,4,3] x, float[2,2,2,3] u) => (y) <int64[2] i = {1,2}> "
                 "{ y = TensorScatter(x, u, i) }"},
       .build = tensor_scatter_as_gather});
}

}  // namespace onnxfit
