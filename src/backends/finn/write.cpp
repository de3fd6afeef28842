#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "backends/finn/design.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "ir/copy.hpp"
#include "ops/qonnx.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

void annotate(Value& value, const std::string& key, std::string text) {
  std::erase_if(value.annotations, [&](const auto& entry) { return entry.first == key; });
  value.annotations.emplace_back(key, std::move(text));
}

std::string datatype_of(const Stream& stream) {
  if (stream.ranges.empty()) return "FLOAT32";
  return stream.bipolar ? "BIPOLAR" : datatype_name(stream.datatype);
}

std::string parameter_datatype(const Stream& stream, const Floats& numbers) {
  if (stream.on_host) return "FLOAT32";
  if (stream.kind == Kind::xnor) return "BINARY";
  const auto is_sign = [](float number) { return std::abs(number) == 1; };
  if (stream.kind == Kind::matmul && std::ranges::all_of(numbers, is_sign)) return "BIPOLAR";
  const Range inputs = stream.sources.front()->datatype;
  // FINN compares in the datatype of the thresholds.
  if (stream.kind == Kind::threshold) return datatype_name(hull(hull(numbers), inputs));
  // It infers a signed result only from a signed operand, and takes BINARY weights for bits.
  const bool lends_sign = stream.datatype.low < 0 && inputs.low >= 0;
  const Range values = hull(hull(numbers), {lends_sign ? -1.0 : 0.0, 0});
  return datatype_name(datatype_bits(values) == 1 ? Range{0, 3} : values);
}

class Writer {
 public:
  Writer(Graph& original, int64_t samples) : original_(&original), samples_(samples) {}

  std::unique_ptr<Graph> write(const Design& design, const std::vector<Stream*>& streams) && {
    graph_->name = original_->name;
    graph_->extra = original_->extra;
    for (const Value* input : original_->inputs()) {
      Value& copy = graph_->add_input({}, {});
      copy_description(*input, copy);
      copier_.bind(*input, copy);
    }
    for (const Node* node : design.head) copy_to_host(*node);
    for (const Stream* stream : streams) write_stream(*stream);
    for (const Exit& exit : design.exits) write_exit(exit);
    for (const Node* node : design.tail) copy_to_host(*node);
    for (const Value* output : original_->outputs()) graph_->add_output(copier_.map(*output));
    graph_->erase_dead_nodes();
    return std::move(graph_);
  }

 private:
  void copy_to_host(const Node& node) {
    Node& copy = copier_.copy(node);
    copy.on_host = true;
    if (const std::string_view op = qonnx_op(node); !op.empty()) copy.op = OpId::intern(qonnx_domain, op);
  }

  /// Names and places the new nodes and constants behind a value.
  void claim(Value& result, const std::string& stem, const Origin& origin, bool on_host) {
    for (std::vector<Value*> open{&result}; !open.empty();) {
      Value* value = open.back();
      open.pop_back();
      if (!value || !value->name.empty()) continue;
      Node* node = value->producer();
      if (!node) {
        value->name = original_->unique_name(stem + "/constant");
        continue;
      }
      node->name = original_->unique_name(fmt::format("{}/{}", stem, node->op.type()));
      node->origin = {origin.nodes, {"finn-streamlining"}};
      node->on_host = on_host;
      value->name = original_->unique_name(node->name + "_out");
      open.insert(open.end(), node->inputs().begin(), node->inputs().end());
    }
  }

  static Expr describe(Expr x, const std::string& datatype, const char* layout = "['N', 'H', 'W', 'C']") {
    annotate(x.value(), "finn_datatype", datatype);
    annotate(x.value(), "tensor_layout", layout);
    return x;
  }

  Expr parameter(const Stream& stream, std::string_view role, Ints dims, const Floats& numbers) {
    const Expr constant = builder_.constant(Tensor::from_floats(std::move(dims), numbers));
    constant.value().name = original_->unique_name(fmt::format("{}/{}", stream.name, role));
    annotate(constant.value(), "finn_datatype", parameter_datatype(stream, numbers));
    return constant;
  }

  /// The stream's numbers as one row per channel and sample, or as one row if all are alike.
  [[nodiscard]] Floats rows_of(const Stream& stream) const {
    const Floats& numbers = stream.numbers;
    const int64_t width = std::ssize(numbers) / stream.channels();
    if (std::equal(numbers.begin() + width, numbers.end(), numbers.begin())) {
      return {numbers.begin(), numbers.begin() + width};
    }
    Floats rows;
    for (int64_t row = 0; row < stream.channels() * samples_; ++row) {
      const auto first = numbers.begin() + (row / samples_ * width);
      rows.insert(rows.end(), first, first + width);
    }
    return rows;
  }

  Expr with_operand(const Stream& stream, OpId op, Expr x, const Floats& operand) {
    return binary(op, x, parameter(stream, op == "Mul" ? "factors" : "offsets", {std::ssize(operand)}, operand));
  }

  Expr custom(std::string_view op, const Exprs& inputs, Attributes attributes) {
    return builder_.op(OpId::intern(qonnx_domain, op), inputs, std::move(attributes));
  }

  Expr input(const Stream& stream) {
    Expr x = cast(Expr(builder_, copier_.map(*stream.tensor)), DType::float32);
    const Ints& dims = stream.dims;
    const Node* producer = x.value().produced_by("Transpose");
    if (stream.stride == 1 || dims[3] == 1) {
      x = reshape_to_dims(x, dims);
    } else if (stream.stride != dims[1] * dims[2]) {
      const Ints planes{stream.pixels() / stream.stride, dims[3], stream.stride};
      x = reshape_to_dims(transpose(reshape_to_dims(x, planes), {0, 2, 1}), dims);
    } else if (producer && permutation_of(*producer) == Ints{0, 3, 1, 2} && producer->input(0)->dims() == dims) {
      x = Expr(builder_, *producer->input(0));
    } else {
      x = transpose(reshape_to_dims(x, {dims[0], dims[3], dims[1], dims[2]}), {0, 2, 3, 1});
    }
    return samples_ == 1 ? x : reshape_to_dims(transpose(x, {1, 2, 3, 0}), {1, dims[1], dims[2], dims[3] * samples_});
  }

  void write_exit(const Exit& exit) {
    const Ints& dims = exit.stream->dims;
    const Expr stream = values_.at(exit.stream);
    Expr x = stream;
    if (samples_ > 1) x = transpose(reshape_to_dims(x, {dims[1], dims[2], dims[3], samples_}), {3, 0, 1, 2});
    if (exit.stride > 1 && dims[3] > 1) {
      const Ints planes{exit.stream->pixels() / exit.stride, exit.stride, dims[3]};
      x = exit.stride == dims[1] * dims[2] ? transpose(x, {0, 3, 1, 2})
                                           : transpose(reshape_to_dims(x, planes), {0, 2, 1});
    }
    x = cast(reshape_to_dims(x, *exit.tensor->dims()), exit.tensor->dtype());
    if (&x.value() == &stream.value() && (!exit.stream->on_host || !exit.stream->ranges.empty())) {
      x = builder_.op("Identity", {x});
    }
    claim(x.value(), exit.tensor->name, exit.origin, true);
    x.value().name = exit.tensor->name;
    x.value().extra = exit.tensor->extra;
    copier_.bind(*exit.tensor, x.value());
  }

  Expr image_to_columns(const Stream& stream, Expr x) {
    const Ints dims = x.dims();
    return custom("Im2Col", {x},
                  {{"kernel_size", stream.window.kernel},
                   {"stride", stream.window.strides},
                   {"dilations", stream.window.dilations},
                   {"pad_amount", stream.window.pads},
                   {"pad_value", 0},
                   {"depthwise", stream.depthwise},
                   {"input_shape", AttributeValue(fmt::format("({},{},{},{})", dims[0], dims[1], dims[2], dims[3]))}});
  }

  Expr product(const Stream& stream, Expr x) {
    const int64_t rows = stream.sources.front()->channels();
    const Ints dims{rows * samples_, stream.channels() * samples_};
    if (byte_size(DType::float32, dims) > limits::folded_bytes) {
      fail("the weights for {} would pass 2 GB; try a batch of 1 with --shape", stream.name);
    }
    Floats matrix(element_count(dims), 0);
    for (int64_t column = 0; column < dims[1]; ++column) {
      const float* weights = &stream.numbers[column / samples_ * rows];
      for (int64_t row = 0; row < rows; ++row) {
        matrix[(((row * samples_) + (column % samples_)) * dims[1]) + column] = weights[row];
      }
    }
    const Expr weights = parameter(stream, "weights", dims, matrix);
    if (stream.depthwise) {
      const Ints& kernel = stream.sources.front()->window.kernel;
      annotate(weights.value(), "tensor_sparsity",
               fmt::format("{{'dw': {{'kernel_shape': [{}, {}]}}}}", kernel[0], kernel[1]));
    }
    return stream.kind == Kind::xnor ? custom("XnorPopcountMatMul", {x, weights}, {})
                                     : builder_.op("MatMul", {x, weights});
  }

  Expr thresholds(const Stream& stream, Expr x) {
    const Floats rows = rows_of(stream);
    const auto steps = static_cast<int64_t>(width_of(stream.levels));
    const Expr table = parameter(stream, "thresholds", {std::ssize(rows) / steps, steps}, rows);
    return custom("MultiThreshold", {x, table},
                  {{"out_dtype", datatype_of(stream).c_str()},
                   {"out_scale", stream.bipolar ? 2.0 : 1.0},
                   {"out_bias", stream.bipolar ? -1.0 : stream.levels.low},
                   {"data_layout", "NHWC"}});
  }

  /// QONNX has no operator for this, but FINN builds a ConvTranspose from such a layer.
  Expr with_zeros_between(const Stream& stream, Expr x) {
    const int64_t channels = x.size(3);
    Floats identity(channels * channels, 0);
    for (int64_t channel = 0; channel < channels; ++channel) identity[channel * (channels + 1)] = 1;
    const char* planar = "['N', 'C', 'H', 'W']";
    const Expr planes =
        describe(builder_.op("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}}), datatype_of(stream), planar);
    const Window& window = stream.window;
    const Expr spread = builder_.op(
        "ConvTranspose", {planes, parameter(stream, "identity", {channels, channels, 1, 1}, identity)},
        {{"kernel_shape", window.kernel}, {"strides", window.strides}, {"pads", window.pads}, {"group", 1}});
    return builder_.op("Transpose", {describe(spread, datatype_of(stream), planar)}, {{"perm", Ints{0, 2, 3, 1}}});
  }

  Expr window_sum(const Stream& stream, Expr x) {
    const Range range = stream.sources.front()->datatype;
    return custom("QuantAvgPool2d", {x},
                  {{"kernel", stream.window.kernel[0]},
                   {"stride", stream.window.strides[0]},
                   {"ibits", datatype_bits(range)},
                   {"obits", pool_sum_bits(stream)},
                   {"signed", range.low < 0},
                   {"data_layout", "NHWC"}});
  }

  Expr repeated_pixels(const Stream& stream, Expr x) {
    Floats scales;
    for (size_t axis = 0; axis < 4; ++axis)
      scales.push_back(static_cast<float>(stream.dims[axis]) / stream.sources[0]->dims[axis]);
    const Expr no_region = builder_.constant(Tensor());
    return builder_.op(
        "Resize", {x, no_region, parameter(stream, "repeats", {4}, scales)},
        {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }

  Expr operation(const Stream& stream, const Exprs& x) {
    const Window& window = stream.window;
    switch (stream.kind) {
      case Kind::input:
        return input(stream);
      case Kind::window:
        return image_to_columns(stream, x[0]);
      case Kind::pad:
        return pad(x[0], {0, window.pads[0], window.pads[1], 0, 0, window.pads[2], window.pads[3], 0});
      case Kind::insert_zeros:
        return with_zeros_between(stream, x[0]);
      case Kind::matmul:
      case Kind::xnor:
        return product(stream, x[0]);
      case Kind::threshold:
        return thresholds(stream, x[0]);
      case Kind::multiply:
        return with_operand(stream, "Mul", x[0], rows_of(stream));
      case Kind::offset:
        return with_operand(stream, "Add", x[0], rows_of(stream));
      case Kind::add:
        return builder_.op("Add", x);
      case Kind::product:
        return builder_.op("Mul", x);
      case Kind::concat:
        return builder_.op("Concat", x, {{"axis", 3}});
      case Kind::max_pool:
        return custom("MaxPoolNHWC", x,
                      {{"kernel_shape", window.kernel}, {"strides", window.strides}, {"pads", window.pads}});
      case Kind::sum_pool:
        return window_sum(stream, x[0]);
      case Kind::upsample:
        return repeated_pixels(stream, x[0]);
      case Kind::round:
        return builder_.op("Round", x);
    }
    return {};
  }

  void write_stream(const Stream& stream) {
    checkpoint();
    Exprs sources;
    for (const Stream* source : stream.sources) sources.push_back(values_.at(source));
    const Expr result = operation(stream, sources);
    claim(result.value(), stream.name, stream.origin, stream.on_host);
    describe(result, datatype_of(stream));
    if (std::optional<Hint> hint = stream.hint) {
      hint->samples = samples_;
      hint->annotate(result.value());
    }
    values_.emplace(&stream, result);
  }

  Graph* original_;
  int64_t samples_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Builder builder_{*graph_};
  Copier copier_{*graph_};
  std::unordered_map<const Stream*, Expr> values_;
};

}  // namespace

std::unique_ptr<Graph> write_graph(Graph& original, const Design& design, const std::vector<Stream*>& streams) {
  return Writer(original, samples_per_pixel(streams)).write(design, streams);
}

}  // namespace onnxfit::finn
