// Matrix products, attention and recurrent layers.
#include <map>

#include "ops/einsum_sizes.hpp"
#include "ops/families/family.hpp"
#include "ops/infer.hpp"

namespace onnxfit::families {
namespace {

std::optional<Shape> product_shape(const Shape* left, const Shape* right) {
  if (!left || !right) return std::nullopt;
  const auto batch_of = [](const Shape& s) { return Shape(s.begin(), s.end() - std::min<int64_t>(2, std::ssize(s))); };
  same_size(left->back(), (*right)[right->size() > 1 ? right->size() - 2 : 0], "the inner sizes");
  Shape shape = broadcast_shapes(batch_of(*left), batch_of(*right));
  if (left->size() > 1) shape.push_back((*left)[left->size() - 2]);
  if (right->size() > 1) shape.push_back(right->back());
  return shape;
}

void matrix_product_type(Node& node) {
  set_output(node, 0, product_dtype(node),
             product_shape(shape_of_rank(node.input(0), 1), shape_of_rank(node.input(weights_slot(node)), 1)));
}

Range matrix_product_range(const Node& node) {
  if (!first_range(node).whole) return {};
  return sum_of(first_range(node) * operand_range(node, 1), size_along(node, -1), node.output()->dtype());
}

void gemm_type(Node& node) {
  const auto operand = [&](size_t slot, std::string_view flag) {
    Shape shape = shape_of_rank(node.input(slot), 2, 2) ? *shape_of(node.input(slot)) : unknown_shape(2);
    if (node.int_attr(flag) != 0) std::swap(shape[0], shape[1]);
    return shape;
  };
  const Shape left = operand(0, "transA");
  const Shape right = operand(1, "transB");
  const std::optional<Shape> shape = product_shape(&left, &right);
  if (const Shape* bias = shape_of_rank(node.input(2), 0, 2)) broadcast_shapes(*shape, *bias);
  set_output(node, shape);
}

void restate_gemm(Speller& s) {
  const Shape* shape = shape_of(s.node.output());
  if (s.node.input(2) || !is_arithmetic(s.node.output()->dtype())) return;
  const int64_t columns = shape && shape->back().is_static() ? shape->back().value() : 1;
  s.input(2).made = Tensor::from_doubles(s.node.output()->dtype(), {columns}, std::vector<double>(columns));
}

void einsum_type(Node& node) {
  if (ask_libonnx(node)) broadcast_einsum_sizes(node);
}

/// One multiply-add per combination of all letters.
double einsum_work(const Node& node) {
  const std::string equation = node.string_attr("equation");
  const Strings terms = split_text(equation.substr(0, equation.find("->")), ",");
  std::map<char, double> sizes;
  double batch = 1;
  for (size_t slot = 0; slot < terms.size() && node.input(slot); ++slot) {
    std::string term = terms[slot];
    std::erase(term, ' ');
    const size_t ellipsis = term.find('.');
    double lettered = 1;
    for (size_t i = 0; i < term.size(); ++i) {
      if (term[i] == '.') continue;
      const auto axis = static_cast<int64_t>(i) - (i > ellipsis ? std::ssize(term) : 0);
      lettered *= size_at(node.input(slot), axis);
      sizes[term[i]] = std::max(sizes[term[i]], size_at(node.input(slot), axis));
    }
    batch = std::max(batch, elements(node.input(slot)) / lettered);
  }
  for (const auto& [letter, size] : sizes) batch *= size;
  return terms.size() > 1 ? batch : 0;
}

void recurrence_type(Node& node) {
  const Shape input = shape_of_rank(node.input(0), 3, 3) ? *shape_of(node.input(0)) : unknown_shape(3);
  const Shape* weights = shape_of_rank(node.input(1), 3, 3);
  const Shape* recurrent = shape_of_rank(node.input(2), 3, 3);
  if (weights) same_size(input[2], (*weights)[2], "the input's and the weights' features");
  Dim hidden = recurrent ? (*recurrent)[2] : Dim::unknown();
  if (node.has_attr("hidden_size")) hidden = same_size(hidden, node.int_attr("hidden_size"), "the hidden sizes");
  const Dim directions = node.string_attr("direction") == "bidirectional" ? 2 : 1;
  const bool batch_first = node.int_attr("layout") != 0;
  set_output(node, batch_first ? Shape{input[0], input[1], directions, hidden}
                               : Shape{input[0], directions, input[1], hidden});
  const Shape state = batch_first ? Shape{input[0], directions, hidden} : Shape{directions, input[1], hidden};
  for (const size_t slot : {1, 2}) set_output(node, slot, node.input(0)->dtype(), state);
}

double recurrence_work(const Node& node) {
  return elements(node.input(0)) / size_at(node.input(0), -1) * (elements(node.input(1)) + elements(node.input(2)));
}

/// libonnx gives 0 for sizes that depend on dynamic ones.
void attention_type(Node& node) {
  const auto by_head = [&](size_t slot, std::string_view heads_attribute) {
    const Shape* shape = shape_of_rank(node.input(slot), 3, 4);
    if (!shape || shape->size() == 4) return shape ? *shape : unknown_shape(4);
    const int64_t heads = node.int_attr(heads_attribute, 0);
    if (heads < 1) fail("inputs of rank 3 need {}", heads_attribute);
    return Shape{(*shape)[0], heads, (*shape)[1], floor_div((*shape)[2], heads)};
  };
  const Shape query = by_head(0, "q_num_heads");
  const Shape key = by_head(1, "kv_num_heads");
  const Shape value = by_head(2, "kv_num_heads");
  Dim total = key[2];
  if (node.input(4))
    total = shape_of_rank(node.input(4), 4, 4) ? (*shape_of(node.input(4)))[2] + total : Dim::unknown();
  std::optional<Shape> result;
  if (node.input(0)->rank() == 3) result = Shape{query[0], query[2], query[1] * value[3]};
  if (node.input(0)->rank() == 4) result = Shape{query[0], query[1], query[2], value[3]};
  set_output(node, std::move(result));
  set_output(node, 1, node.input(1)->dtype(), Shape{key[0], key[1], total, key[3]});
  set_output(node, 2, node.input(2)->dtype(), Shape{value[0], value[1], total, value[3]});
  set_output(node, 3, node.input(0)->dtype(), Shape{query[0], query[1], query[2], total});
}

/// A mask may hide a whole row, whose Softmax is NaN.
SpecialValues of_attention(const Node& node) { return node.input(3) ? SpecialValues{} : of_layer(node); }

}  // namespace

void add_products(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({.traits = matrix_product, .roles = {data, weights}, .type = matrix_product_type, .special_values = of_layer,
           .multiply_adds = product_work}, {
    {.ops = "MatMul", .traits = bilinear, .range = matrix_product_range},
    {.ops = "Gemm", .traits = bilinear, .type = gemm_type, .history = {.restate = restate_gemm, .restate_before = 11}},
    {.ops = "Einsum", .traits = bilinear, .type = einsum_type,
     .special_values = [](const Node& n) { return n.input(1) ? of_layer(n) : defined_everywhere(n); },
     .multiply_adds = einsum_work},
    {.ops = "MatMulInteger", .traits = quantized, .roles = {data, weights, setting, setting}},
    {.ops = "QLinearMatMul", .traits = quantized, .roles = qlinear_roles, .float_op = "MatMul"},
  });
  ops.add({}, {
    {.ops = "Attention", .traits = attention, .type = attention_type, .special_values = of_attention,
     .multiply_adds = attention_work},
    {.ops = "LinearAttention", .traits = attention, .special_values = of_layer, .multiply_adds = attention_work},
    {.ops = "GRU LSTM RNN", .traits = recurrent | transcendental | coarse_near_zero,
     .roles = {data, weights, weights, data, count},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(0), n.int_attr("layout")).value_or(1); },
     .type = recurrence_type, .special_values = of_layer, .multiply_adds = recurrence_work},
    {.ops = "RotaryEmbedding", .roles = {data, data, data, index},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(1), 0).value_or(1); },
     .special_values = defined_everywhere},
    {.ops = "Det ai.onnx.preview:FlexAttention"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
