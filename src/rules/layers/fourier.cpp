// Fourier transforms as products with a constant matrix. A complex number is two reals on the last axis.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

struct Transform {
  int64_t length = 0;
  /// Positions that are read and written. Missing ones are zero.
  int64_t inputs = 0;
  int64_t outputs = 0;
  /// 1 for real numbers, 2 for complex ones.
  int64_t input_parts = 1;
  int64_t output_parts = 2;
  bool inverse = false;

  /// What part `from_part` of input `from` adds to part `to_part` of output `to`.
  [[nodiscard]] double weight(int64_t from, int64_t from_part, int64_t to, int64_t to_part) const {
    const double turns = static_cast<double>(from * to % length) / static_cast<double>(length);
    const double angle = 2 * std::numbers::pi * (inverse ? turns : -turns);
    // Exact zeros stay exact: the imaginary parts of the first and the middle bin are.
    const double sine = 2 * from * to % length == 0 ? 0 : std::sin(angle);
    const double rotation = from_part == to_part ? std::cos(angle) : to_part == 1 ? sine : -sine;
    // A real result comes from half a spectrum, whose inner bins stand for their mirror images too.
    const double copies = output_parts == 1 && from > 0 && 2 * from < length ? 2 : 1;
    return inverse ? rotation * copies / static_cast<double>(length) : rotation;
  }
};

/// [inputs * input_parts, outputs * output_parts].
Expr matrix_of(Builder& b, DType dtype, const Transform& t) {
  require(t.length > 0 && t.length <= most_table_elements, "the length must be positive and moderate");
  require(t.input_parts == 1 || t.input_parts == 2, "the last axis must hold a real or a complex number");
  const int64_t columns = t.outputs * t.output_parts;
  return table(b, dtype, {t.inputs * t.input_parts, columns}, [t, columns](int64_t i) {
    const int64_t row = i / columns;
    const int64_t column = i % columns;
    return t.weight(row / t.input_parts, row % t.input_parts, column / t.output_parts, column % t.output_parts);
  });
}

int64_t whole_number(Expr x) {
  const Ints values = x.ints();
  require(values.size() == 1, "a length or an axis must be one number");
  return values.front();
}

Outcome dft_as_matmul(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t axis = normal_axis(b.input(2) ? whole_number(b.input(2)) : -2, x.rank());
  require(axis < x.rank() - 1, "the last axis must hold a real or a complex number");
  const bool one_sided = n.int_attr("onesided") != 0;
  Transform t{.input_parts = x.size(-1), .inverse = n.int_attr("inverse") != 0};
  const bool real_result = one_sided && t.inverse;
  t.length = b.input(1) ? whole_number(b.input(1)) : real_result ? 2 * (x.size(axis) - 1) : x.size(axis);
  const int64_t half = (t.length / 2) + 1;
  t.inputs = std::min(x.size(axis), real_result ? half : t.length);
  t.outputs = one_sided && !t.inverse ? half : t.length;
  t.output_parts = real_result ? 1 : 2;
  const Expr matrix = matrix_of(b, x.dtype(), t);
  const Expr signals = merge_axes(move_axis(slice(x, axis, 0, t.inputs), axis, -2), x.rank() - 2);
  return move_axis(unmerge_axis(matmul(signals, matrix), -1, t.output_parts), -2, axis);
}

Outcome stft_as_conv(const Node& n, Builder& b) {
  const Expr signal = b.input(0);
  const Expr taper = b.input(2);
  require(signal.rank() == 3 && (taper || b.input(3)), "it needs a batch of signals and a frame length");
  Transform t{.length = taper ? taper.size(0) : whole_number(b.input(3)), .input_parts = signal.size(2)};
  require(t.input_parts == 1, "ONNX and ONNX Runtime disagree on the STFT of a complex signal");
  t.inputs = t.length;
  t.outputs = n.int_attr("onesided") != 0 ? (t.length / 2) + 1 : t.length;
  Expr filters = transpose(unmerge_axis(matrix_of(b, signal.dtype(), t), 0, t.input_parts), {2, 1, 0});
  if (taper) filters = filters * taper;
  Window window = plain_window({t.length});
  window.strides = {whole_number(b.input(1))};
  const Expr samples = unsqueeze(squeeze(signal, {2}), {1});
  return unmerge_axis(transposed(convolve(samples, filters, {}, window)), 2, 2);
}

}  // namespace

void add_fourier_rules(Rules& rules) {
  rules.push_back({
      .name = "dft-as-matmul",
      .roots = "DFT",
      .identity = "A DFT of static length is a product with a matrix of cosines and sines.",
      .fires =
          {"(float[N,8,1] x) => (y) { y = DFT<onesided=1>(x) }",
           "(float[2,6,3,2] x) => (y) <int64 length = {8}, int64 axis = {1}> { y = DFT<inverse=1>(x, length, axis) }",
           "(float[2,7,2] x) => (y) <int64 length = {4}> { y = DFT(x, length) }"},
      .build = dft_as_matmul,
  });
  rules.push_back({
      .name = "stft-as-conv",
      .roots = "STFT",
      .identity = "An STFT is a strided convolution with windowed cosines and sines.",
      .fires = {"(float[N,30,1] x, float[8] W) => (y) <int64 step = {3}> { y = STFT<onesided=1>(x, step, W) }",
                R"((float[2,13,1] x) => (y) <int64 step = {2}, int64 length = {4}> {
                   y = STFT<onesided=0>(x, step, "", length) })"},
      .declines = {"(float[1,30,1] x, int64 step, float[8] W) => (y) { y = STFT(x, step, W) }"},
      .build = stft_as_conv,
  });
}

}  // namespace onnxfit::layers
