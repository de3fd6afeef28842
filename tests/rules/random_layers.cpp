#include "rules/random_layers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace onnxfit::test {
namespace {

int64_t between(std::mt19937& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

bool one_in(std::mt19937& random, int64_t count) { return between(random, 1, count) == 1; }

std::string any_of(std::mt19937& random, std::string_view words) {
  const std::vector<std::string> choices = split_text(words, " ");
  return choices[random() % choices.size()];
}

Ints several(std::mt19937& random, int64_t count, int64_t low, int64_t high) {
  Ints values(count);
  for (int64_t& value : values) value = between(random, low, high);
  return values;
}

Ints chain(Ints head, const Ints& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

struct RandomWindow {
  RandomWindow(std::mt19937& random, bool pads_within_kernel) {
    const int64_t rank = one_in(random, 2) ? 2 : between(random, 1, 3);
    kernel = several(random, rank, 1, rank == 1 ? 9 : 6 - rank);
    strides = one_in(random, 3) ? Ints(rank, between(random, 1, 2)) : several(random, rank, 1, 3);
    dilations = several(random, rank, 1, one_in(random, 3) ? 3 : 1);
    const bool padded = !one_in(random, 4);
    for (int64_t i = 0; i < 2 * rank; ++i) {
      pads.push_back(padded ? between(random, 0, pads_within_kernel ? kernel[i % rank] - 1 : 3) : 0);
    }
    for (int64_t i = 0; i < rank; ++i) image.push_back(((kernel[i] - 1) * dilations[i]) + between(random, 1, 6));
    text = fmt::format("kernel_shape={}, strides={}, dilations={}, ", list_text(kernel), list_text(strides),
                       list_text(dilations));
    // ONNX Runtime has no automatic padding with dilation, and lets it go negative under a large stride.
    automatic =
        one_in(random, 4) && std::ranges::max(dilations) == 1 && std::ranges::max(strides) <= std::ranges::min(kernel);
    text += automatic ? fmt::format(R"(auto_pad="{}")", any_of(random, "SAME_UPPER SAME_LOWER VALID"))
                      : "pads=" + list_text(pads);
  }

  Ints kernel, strides, dilations, pads, image;
  bool automatic = false;
  std::string text;
};

Form convolution(std::mt19937& random, const RandomWindow& window, bool transposed, const std::string& more) {
  const Ints sizes = several(random, 4, 1, 3);
  const int64_t groups = one_in(random, 2) ? 1 : sizes[0];
  const Ints filters = transposed ? Ints{groups * sizes[1], sizes[2]} : Ints{groups * sizes[2], sizes[1]};
  return {
      chain({sizes[3], groups * sizes[1]}, window.image),
      fmt::format(", float{} W, float[{}] B) => (y) {{ y = {}<group={}, {}{}>(x, W{}) }}",
                  list_text(chain(filters, window.kernel)), groups * sizes[2], transposed ? "ConvTranspose" : "Conv",
                  groups, window.text, more, one_in(random, 3) ? "" : ", B")};
}

}  // namespace

Form random_conv(std::mt19937& random) { return convolution(random, RandomWindow(random, false), false, ""); }

Form random_conv_transpose(std::mt19937& random) {
  RandomWindow window(random, false);
  Ints extra;
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    extra.push_back(window.automatic ? 0 : between(random, 0, window.strides[i] - 1));
    window.image[i] =
        ((window.pads[i] + window.pads[i + window.kernel.size()]) / window.strides[i]) + between(random, 2, 4);
  }
  return convolution(random, window, true, ", output_padding=" + list_text(extra));
}

Form random_pool(std::mt19937& random) {
  const RandomWindow window(random, true);
  const std::string op = any_of(random, "MaxPool MaxPool AveragePool AveragePool LpPool");
  std::string more = fmt::format(", ceil_mode={}", window.automatic ? 0 : between(random, 0, 1));
  // ONNX Runtime 1.24 miscounts padding that differs between the sides.
  const bool even = !window.automatic && std::ranges::min(window.pads) == std::ranges::max(window.pads);
  if (op == "AveragePool" && (even || window.kernel.size() == 1))
    more += fmt::format(", count_include_pad={}", between(random, 0, 1));
  return {chain({2, 2}, window.image), fmt::format(") => (y) {{ y = {}<{}{}>(x) }}", op, window.text, more)};
}

Form random_resize(std::mt19937& random) {
  const std::string mode = any_of(random, "nearest nearest linear cubic");
  const std::string coordinates =
      any_of(random, "half_pixel pytorch_half_pixel half_pixel_symmetric asymmetric align_corners");
  const std::string rounding = any_of(random, "floor ceil round_prefer_floor round_prefer_ceil");
  const Ints dims = chain({2, 2}, several(random, mode == "cubic" ? 2 : between(random, 1, 3), 3, 7));
  const bool by_sizes = one_in(random, 3);
  const std::string_view scales = one_in(random, 2) ? "1 2 2 3 4" : "0.5 0.75 1.5 2 2.25";
  std::vector<std::string> values(2, by_sizes ? "2" : "1");
  while (values.size() < dims.size())
    values.push_back(by_sizes ? std::to_string(between(random, 1, 14)) : any_of(random, scales));
  return {dims,
          fmt::format(R"() => (y) <{}[{}] s = {{{}}}> {{ y = Resize<mode="{}", nearest_mode="{}", exclude_outside={},
                                coordinate_transformation_mode="{}">(x, "", {}s) }})",
                      by_sizes ? "int64" : "float", dims.size(), join(values, ","), mode, rounding,
                      mode == "cubic" ? between(random, 0, 1) : 0, coordinates, by_sizes ? R"("", )" : "")};
}

Form random_einsum(std::mt19937& random) {
  const std::map<char, int64_t> sizes{{'a', 2}, {'b', 3}, {'c', 4}, {'d', 1}, {'e', 2}};
  const auto some_of = [&](std::string letters) {
    std::string chosen;
    for (int64_t left = between(random, 1, std::min<int64_t>(4, std::ssize(letters))); left > 0; --left) {
      chosen += letters[random() % letters.size()];
      std::erase(letters, chosen.back());
    }
    return chosen;
  };
  Form form;
  std::vector<std::string> terms(between(random, 2, 3));
  std::string operands = "x";
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = some_of("abcde");
    Ints dims;
    for (const char letter : terms[i]) dims.push_back(sizes.at(letter));
    if (i == 0) {
      form.dims = dims;
    } else {
      form.rest += fmt::format(", float{} W{}", list_text(dims), i);
      operands += fmt::format(", W{}", i);
    }
  }
  std::string used = "abcde";
  std::erase_if(used, [all = join(terms, "")](char letter) { return all.find(letter) == std::string::npos; });
  form.rest +=
      fmt::format(R"() => (y) {{ y = Einsum<equation="{}->{}">({}) }})", join(terms, ","), some_of(used), operands);
  return form;
}

Form random_matmul(std::mt19937& random) {
  const Ints batch = several(random, 2, 1, 3);
  const int64_t depth = between(random, 1, 4);
  const auto operand = [&](const Ints& matrix) {
    if (one_in(random, 6)) return Ints{depth};
    Ints own(batch.begin() + between(random, 0, 2), batch.end());
    for (int64_t& size : own) size = one_in(random, 4) ? 1 : size;
    return chain(own, matrix);
  };
  const Ints left = operand({3, depth});
  const Ints right = operand({depth, 2});
  const bool x_first = !one_in(random, 3);
  return {x_first ? left : right, fmt::format(", float{} W) => (y) {{ y = MatMul({}) }}",
                                              list_text(x_first ? right : left), x_first ? "x, W" : "W, x")};
}

Form random_recurrent(std::mt19937& random) {
  const std::string op = any_of(random, "LSTM GRU RNN");
  const std::string direction = any_of(random, "forward reverse bidirectional");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t rows = op == "LSTM" ? 8 : op == "GRU" ? 6 : 2;
  std::string operands = "x, W, R";
  for (const std::string& name : split_text(op == "LSTM" ? "B lengths H C P" : "B lengths H", " ")) {
    operands += ", " + (one_in(random, 2) ? name : R"("")");
  }
  std::string more = one_in(random, 3) ? ", clip=0.7" : "";
  if (op != "RNN")
    more += fmt::format(", {}={}", op == "LSTM" ? "input_forget" : "linear_before_reset", between(random, 0, 1));
  return {{3, 2, 4},
          fmt::format(R"(, float[{0},{1},4] W, float[{0},{1},2] R, float[{0},{2}] B, float[{0},2,2] H, float[{0},2,2] C,
                         float[{0},6] P) => ({3}) <int32[2] lengths = {{{4}}}> {{
                         {3} = {5}<hidden_size=2, direction="{6}"{7}>({8}) }})",
                      directions, rows, 2 * rows, op == "LSTM" ? "y, h, c" : "y, h",
                      fmt::join(several(random, 2, 1, 3), ","), op, direction, more, operands)};
}

Form random_grid_sample(std::mt19937& random) {
  const std::string mode = any_of(random, "nearest linear cubic");
  const std::string padding = any_of(random, "zeros border reflection");
  const int64_t rank = mode == "cubic" ? 2 : between(random, 2, 3);
  return {chain({2, 2}, several(random, rank, 2, 5)),
          fmt::format(R"(, float{} G) => (y) <float reach = {{3}}> {{ grid = Mul(G, reach)
                         y = GridSample<mode="{}", padding_mode="{}", align_corners={}>(x, grid) }})",
                      list_text(chain(Ints(rank + 1, 2), {rank})), mode, padding, between(random, 0, 1))};
}

}  // namespace onnxfit::test
