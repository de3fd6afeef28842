#include <algorithm>

#include "ops/geometry.hpp"
#include "ops/patterns/matcher.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// A permutation of the axes of `shape`.
struct Shuffle {
  Shape shape;
  Ints perm;
};

/// The same movement with the fewest axes: none of size 1, and no two that stay neighbours.
Shuffle essence(const Shuffle& shuffle) {
  Ints order = shuffle.perm;
  std::erase_if(order, [&](int64_t axis) { return shuffle.shape[axis] == 1; });
  Ints sorted = order;
  std::ranges::sort(sorted);

  Shuffle merged;
  Ints group_of(shuffle.shape.size(), -1);
  for (size_t i = 0; i < sorted.size(); ++i) {
    const auto position = std::ranges::find(order, sorted[i]);
    if (i > 0 && position != order.begin() && position[-1] == sorted[i - 1]) {
      merged.shape.back() = merged.shape.back() * shuffle.shape[sorted[i]];
    } else {
      group_of[sorted[i]] = std::ssize(merged.shape);
      merged.shape.push_back(shuffle.shape[sorted[i]]);
    }
  }
  for (const int64_t axis : order) {
    if (group_of[axis] >= 0) merged.perm.push_back(group_of[axis]);
  }
  return merged;
}

Shuffle essence_of(const Node& n, Builder& b) { return essence({b.input(0).shape(), *permutation_of(n)}); }

Expr shuffled(Expr x, const Shuffle& shuffle) {
  const Shuffle least = essence(shuffle);
  return least.perm.size() < 2 ? x : transpose(reshape(x, least.shape), least.perm);
}

Outcome merge_axes(const Node& n, Builder& b) {
  const Shuffle least = essence_of(n, b);
  require(std::ssize(least.shape) < b.input(0).rank(), "no axes can merge");
  return reshape(shuffled(b.input(0), least), b.output_shape());
}

/// What is left of `shuffle` after the permutation `step`.
Shuffle after(const Shuffle& shuffle, const Ints& step) {
  Shuffle rest;
  for (const int64_t axis : step) rest.shape.push_back(shuffle.shape[axis]);
  for (const int64_t axis : shuffle.perm) rest.perm.push_back(std::ranges::find(step, axis) - step.begin());
  return rest;
}

Outcome in_two_steps(const Node& n, Builder& b) {
  constexpr int64_t widest_searched = 12;
  const Shuffle least = essence_of(n, b);
  const int64_t rank = std::ssize(least.shape);
  require(rank == b.input(0).rank() && rank > 2 && rank <= widest_searched,
          "there must be 3 to 12 axes, of which none can merge");
  // Swapping two neighbouring runs of axes needs rank 4 at most. Take the swap that leaves the least to do.
  Ints best;
  std::pair lowest_ranks = {rank, rank};
  for (int64_t first = 0; first < rank; ++first) {
    for (int64_t middle = first + 1; middle < rank; ++middle) {
      for (int64_t end = middle + 1; end <= rank; ++end) {
        Ints step = iota(0, rank);
        std::rotate(step.begin() + first, step.begin() + middle, step.begin() + end);
        const int64_t rest = std::ssize(essence(after(least, step)).perm);
        const std::pair ranks = {std::max(rest, std::ssize(essence({least.shape, step}).perm)), rest};
        if (ranks.first == rank || ranks >= lowest_ranks) continue;
        lowest_ranks = ranks;
        best = step;
      }
    }
  }
  require(!best.empty(), "no two steps have a lower rank");
  return reshape(shuffled(shuffled(b.input(0), {least.shape, best}), after(least, best)), b.output_shape());
}

Outcome in_four_axes(const Node& n, Builder& b) {
  Shuffle padded{b.input(0).shape(), *permutation_of(n)};
  const int64_t missing = 4 - std::ssize(padded.shape);
  require(missing > 0, "the rank must be below 4");
  padded.shape.insert(padded.shape.begin(), missing, 1);
  Ints perm = iota(0, missing);
  for (const int64_t axis : padded.perm) perm.push_back(axis + missing);
  return reshape(transpose(reshape(b.input(0), padded.shape), perm), b.output_shape());
}

Outcome as_gather(const Node& n, Builder& b) {
  const Shuffle least = essence_of(n, b);
  if (least.perm.size() < 2) return reshape(b.input(0), b.output_shape());
  // Axes that stay first or last need no indices.
  const int64_t rank = std::ssize(least.perm);
  const int64_t first = least.perm.front() == 0 ? 1 : 0;
  const int64_t end = least.perm.back() == rank - 1 ? rank - 1 : rank;
  const Shape moving(least.shape.begin() + first, least.shape.begin() + end);
  const int64_t count = element_count(require(static_dims(moving), "the axes that move must be static"));
  require(count <= most_indices, "too many elements move");

  Ints perm(least.perm.begin() + first, least.perm.begin() + end);
  for (int64_t& axis : perm) axis -= first;
  const Expr indices = reshape(transpose(reshape(b.ints(iota(0, count)), moving), perm), {count});
  const Shape flat = joined(leading(least.shape, first, {count}), trailing(least.shape, end));
  return reshape(b.op("Gather", {reshape(b.input(0), flat), indices}, {{"axis", first}}), b.output_shape());
}

/// [A, B, C, D] becomes [A, C, B, D] by cutting along B or C, whichever is shorter, and joining on the other side.
Outcome as_slices(const Node& n, Builder& b) {
  Shuffle least = essence_of(n, b);
  const int64_t first = !least.perm.empty() && least.perm.front() == 0 ? 1 : 0;
  if (first == 0) least.shape.insert(least.shape.begin(), 1);
  if (least.shape.size() == 3) least.shape.emplace_back(1);
  require(least.shape.size() == 4 && least.perm[first] == first + 1 && least.perm[first + 1] == first,
          "two neighbours must swap");
  const Dim &outer = least.shape[0], &left = least.shape[1], &right = least.shape[2], &inner = least.shape[3];
  const bool cuts_right = right.is_static() && (!left.is_static() || right.value() <= left.value());
  const Dim& pieces = cuts_right ? right : left;
  require(pieces.is_static() && pieces.value() <= most_pieces, "one of the axes must be short");

  Exprs parts = cuts_right ? split(reshape(b.input(0), {outer * left, right, inner}), 1, Ints(pieces.value(), 1))
                           : split(reshape(b.input(0), {outer, left, right * inner}), 1, Ints(pieces.value(), 1));
  for (Expr& part : parts)
    part = reshape(part, cuts_right ? Shape{outer, 1, left * inner} : Shape{outer * right, 1, inner});
  return reshape(concat(parts, 1), b.output_shape());
}

/// The six-axis view and the permutation that define DepthToSpace or SpaceToDepth.
Shuffle block_shuffle(OpId op, std::string_view mode, const Shape& input, int64_t block) {
  const Dim &n = input[0], &c = input[1], &h = input[2], &w = input[3];
  if (op == "SpaceToDepth") return {{n, c, floor_div(h, block), block, floor_div(w, block), block}, {0, 3, 5, 1, 2, 4}};
  const Dim depth = floor_div(c, block * block);
  if (mode == "CRD") return {{n, depth, block, block, h, w}, {0, 1, 4, 2, 5, 3}};
  return {{n, block, block, depth, h, w}, {0, 3, 4, 1, 5, 2}};
}

Outcome blocks_as_transpose(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  return reshape(shuffled(x, block_shuffle(n.op, n.string_attr("mode", "DCR"), x.shape(), n.int_attr("blocksize"))),
                 b.output_shape());
}

Outcome depth_to_space_other_mode(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t cells = n.int_attr("blocksize") * n.int_attr("blocksize");
  const bool is_crd = n.string_attr("mode") == "CRD";
  const Shape channels = is_crd ? Shape{x.size(1) / cells, cells} : Shape{cells, x.size(1) / cells};
  const Expr regrouped = shuffled(x, {{x.dim(0), channels[0], channels[1], x.dim(2) * x.dim(3)}, {0, 2, 1, 3}});
  return b.like(n, {reshape(regrouped, x.shape())}, {{"mode", is_crd ? "DCR" : "CRD"}});
}

Outcome fuse_blocks(const Node& n, Builder& b) {
  static const Capture source, view, moved;
  static const Matcher pattern = unary("Reshape", moved(unary("Transpose", view(unary("Reshape", source)))));
  const Match m = pattern.match(n.output());
  if (!m || m[source]->rank() != 4 || n.output()->rank() != 4 || !m[view]->rank()) return Declined{};
  const Expr x = b.use(m[source]);
  const Shuffle found = essence({*m[view]->type.shape, *permutation_of(m.node(moved))});
  for (const bool to_space : {true, false}) {
    const std::optional<Dim> block =
        to_space ? exact_div(b.output_shape()[2], x.dim(2)) : exact_div(x.dim(2), b.output_shape()[2]);
    if (!block || !block->is_static() || block->value() < 2) continue;
    const OpId op = to_space ? OpId("DepthToSpace") : "SpaceToDepth";
    for (const char* mode : {"DCR", "CRD"}) {
      const Shuffle wanted = essence(block_shuffle(op, mode, x.shape(), block->value()));
      if (wanted.shape != found.shape || wanted.perm != found.perm) continue;
      Attributes attributes = {{"blocksize", block->value()}};
      if (to_space) attributes.set({"mode", mode});
      return reshape(unary(op, x, attributes), b.output_shape());
    }
  }
  return Declined{};
}

}  // namespace

void add_transpose_rules(Rules& rules) {
  rules.push_back({.name = "transpose-merge-axes",
                   .roots = "Transpose",
                   .accuracy = Accuracy::exact,
                   .identity = "Axes that stay neighbours move as one, and axes of size 1 need not move.",
                   .fires = {"(float[2,2,4,3,4,6] x) => (y) { y = Transpose<perm = [0,1,3,2,4,5]>(x) }",
                             "(float[N,3,1,4,T] x) => (y) { y = Transpose<perm = [3,4,2,0,1]>(x) }",
                             "(float[1,3,1] x) => (y) { y = Transpose(x) }"},
                   .declines = {"(float[2,3,4] x) => (y) { y = Transpose(x) }"},
                   .build = merge_axes});
  rules.push_back({.name = "transpose-in-two-steps",
                   .roots = "Transpose",
                   .accuracy = Accuracy::exact,
                   .identity = "A permutation is one move of a run of axes, then a permutation of lower rank.",
                   .fires = {"(float[2,3,4,5,2] x) => (y) { y = Transpose<perm = [2,0,3,1,4]>(x) }",
                             "(float[2,3,4,5,2,3] x) => (y) { y = Transpose(x) }",
                             "(float[N,3,4,5] x) => (y) { y = Transpose<perm = [0,2,1,3]>(x) }"},
                   .declines = {"(float[2,3] x) => (y) { y = Transpose(x) }"},
                   .build = in_two_steps});
  rules.push_back({.name = "transpose-in-four-axes",
                   .roots = "Transpose",
                   .accuracy = Accuracy::exact,
                   .identity = "Leading axes of size 1 change nothing.",
                   .fires = {"(float[2,3,4] x) => (y) { y = Transpose<perm = [2,0,1]>(x) }"},
                   .build = in_four_axes});
  rules.push_back({.name = "transpose-as-gather",
                   .roots = "Transpose",
                   .accuracy = Accuracy::exact,
                   .identity = "A Transpose gathers from the flattened axes that move.",
                   .fires = {"(float[N,3,4,5] x) => (y) { y = Transpose<perm = [0,2,1,3]>(x) }",
                             "(float[2,3,4] x) => (y) { y = Transpose(x) }"},
                   .build = as_gather});
  rules.push_back(
      {.name = "transpose-as-slices",
       .roots = "Transpose",
       .accuracy = Accuracy::exact,
       .identity = "Two neighbouring axes swap by cutting along the shorter and joining on the other's far side.",
       .fires = {"(float[N,2,5,3] x) => (y) { y = Transpose<perm = [0,2,1,3]>(x) }",
                 "(float[7,3] x) => (y) { y = Transpose(x) }",
                 "(float[2,7,3] x) => (y) { y = Transpose<perm = [1,0,2]>(x) }"},
       .declines = {"(float[2,3,4] x) => (y) { y = Transpose(x) }"},
       .build = as_slices});
  rules.push_back({.name = "blocks-as-transpose",
                   .roots = "DepthToSpace SpaceToDepth",
                   .accuracy = Accuracy::exact,
                   .identity = "Both are a Reshape, a Transpose and a Reshape.",
                   .fires = {"(float[N,8,3,5] x) => (y) { y = DepthToSpace<blocksize = 2>(x) }",
                             "(float[2,18,H,W] x) => (y) { y = DepthToSpace<blocksize = 3, mode = \"CRD\">(x) }",
                             "(float[2,3,4,6] x) => (y) { y = SpaceToDepth<blocksize = 2>(x) }"},
                   .build = blocks_as_transpose});
  rules.push_back({.name = "depth-to-space-other-mode",
                   .roots = "DepthToSpace",
                   .accuracy = Accuracy::exact,
                   .identity = "DCR and CRD differ by a shuffle of the channels.",
                   .fires = {"(float[N,12,3,5] x) => (y) { y = DepthToSpace<blocksize = 2>(x) }",
                             "(float[2,18,2,3] x) => (y) { y = DepthToSpace<blocksize = 3, mode = \"CRD\">(x) }"},
                   .build = depth_to_space_other_mode});
  rules.push_back({.name = "fuse-block-shuffle",
                   .roots = "Reshape",
                   .kind = Rule::Kind::fusion,
                   .accuracy = Accuracy::exact,
                   .identity = "Reshape, Transpose, Reshape is DepthToSpace or SpaceToDepth where the axes move alike.",
                   .fires = {"(float[2,3,4,6] x) => (y) <int64[6] s = {2,3,2,2,3,2}, int64[4] t = {2,12,2,3}> "
                             "{ a = Reshape(x, s) c = Transpose<perm = [0,3,5,1,2,4]>(a) y = Reshape(c, t) }",
                             "(float[1,12,2,3] x) => (y) <int64[6] s = {1,3,2,2,2,3}, int64[4] t = {1,3,4,6}> "
                             "{ a = Reshape(x, s) c = Transpose<perm = [0,1,4,2,5,3]>(a) y = Reshape(c, t) }"},
                   .declines = {"(float[2,3,4,6] x) => (y) <int64[6] s = {2,3,2,2,3,2}, int64[4] t = {2,12,2,3}> "
                                "{ a = Reshape(x, s) c = Transpose<perm = [0,5,3,1,2,4]>(a) y = Reshape(c, t) }"},
                   .build = fuse_blocks});
}

}  // namespace onnxfit
