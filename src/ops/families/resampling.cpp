// Operators that interpolate an image.
#include "ops/families/family.hpp"

namespace onnxfit::families {
namespace {

Dim scaled_size(const Dim& size, double scale, bool rounds) {
  if (size.is_static()) {
    // Runtimes multiply in float32, which decides whether 3 * (1/3) is 1.
    const double exact = static_cast<float>(size.value()) * static_cast<float>(scale);
    return exact < 0x1p62 ? static_cast<int64_t>(rounds ? std::round(exact) : exact) : Dim::unknown();
  }
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  const double inverse = 1 / scale;
  return !rounds && inverse == std::floor(inverse) && inverse < 0x1p30 ? floor_div(size, static_cast<int64_t>(inverse))
                                                                       : Dim::unknown();
}

void resize_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (!shape) return set_output(node, std::nullopt);
  const int64_t rank = std::ssize(*shape);
  const Ints axes = normal_axes(node.ints_attr("axes", iota(0, rank)), rank);
  const std::optional<std::vector<double>> scales = resize_scales(node);
  const bool by_sizes = is_absent(node.input(2));
  const bool stretches = node.string_attr("keep_aspect_ratio_policy") == "stretch";
  const std::optional<std::vector<Dim>> sizes = by_sizes && stretches ? known_dims(node.input(3)) : std::nullopt;
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& size = (*shape)[axes[i]];
    if (sizes) {
      size = (*sizes)[i];
    } else {
      size = scales ? scaled_size(size, (*scales)[axes[i]], by_sizes) : Dim::unknown();
    }
  }
  set_output(node, std::move(shape));
}

void upgrade_resize(Node& node, bool has_only_scales) {
  if (has_only_scales) {
    if (!node.input(1)) fail("{} has no scales", node.label());
    node.set_inputs({node.input(0), nullptr, node.input(1)});
    if (node.string_attr("mode").ends_with("linear")) node.attributes.set({"mode", "linear"});
    node.attributes.set({"coordinate_transformation_mode", "asymmetric"});
    node.attributes.set({"nearest_mode", "floor"});
    defer(node);
  }
  if (node.input(1) && node.string_attr("coordinate_transformation_mode") != "tf_crop_and_resize") {
    node.set_input(1, nullptr);
  }
  if (node.input(3)) node.set_input(2, nullptr);
}

/// Opset 10 leaves the rounding open. ONNX Runtime rounds up when it shrinks.
void finish_resize(Node& node) {
  if (!node.input(2)->known) return;
  const std::vector<double> scales = node.input(2)->known->doubles();
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  if (shrinks && std::ranges::max(scales) <= 1) node.attributes.set({"nearest_mode", "ceil"});
}

/// Replaces a list for some axes with one for all, taking the others from `rest`.
void spread_over_all_axes(Speller& s, size_t slot, const Ints& axes, std::vector<double> rest) {
  const Tensor* listed = s.input(slot).constant();
  if (!listed || listed->size() != std::ssize(axes)) return s.needs(18, "axes");
  const std::vector<double> values = listed->doubles();
  for (size_t i = 0; i < axes.size(); ++i) rest[normal_axis(axes[i], std::ssize(rest))] = values[i];
  s.input(slot) = {.made = Tensor::from_doubles(listed->dtype(), {std::ssize(rest)}, rest)};
}

/// Resize-10 and Upsample have only scales, asymmetric coordinates and one way to round.
void restate_first_resize(Speller& s, const std::string& coordinates) {
  const std::string mode = s.node.string_attr("mode");
  if (coordinates != "asymmetric") s.needs(11, coordinates);
  if (mode == "cubic") s.needs(11, mode);
  if (is_absent(s.node.input(2))) s.needs(11, "sizes");
  if (s.node.int_attr("antialias") != 0) s.needs(18, "antialias");
  const std::vector<double> scales = resize_scales(s.node).value_or(std::vector<double>{2});
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  if (shrinks) s.needs(10, "shrinking");
  const bool rounds_up = shrinks && std::ranges::max(scales) <= 1;
  if (mode == "nearest" && s.node.string_attr("nearest_mode") != (rounds_up ? "ceil" : "floor"))
    s.needs(11, "nearest_mode");
  s.out.attributes = {{"mode", mode}};
  s.input(2);
  s.out.inputs = {s.out.inputs[0], s.out.inputs[2]};
}

void restate_resize(Speller& s) {
  const std::string coordinates = s.node.string_attr("coordinate_transformation_mode");
  if (coordinates == "half_pixel_symmetric") s.needs(19, coordinates);
  if (coordinates == "tf_half_pixel_for_nn" && s.opset > 12) s.out.fault = coordinates + " ended with opset 12";
  const bool by_sizes = is_absent(s.node.input(2));
  if (s.opset < 18 && s.node.has_attr("axes")) {
    const std::optional<int64_t> rank = s.node.input(0)->rank();
    const std::optional<Ints> dims = s.node.input(0)->dims();
    if (s.node.input(1) || !rank || (by_sizes && !dims)) return s.needs(18, "axes");
    spread_over_all_axes(s, by_sizes ? 3 : 2, s.node.ints_attr("axes"),
                         by_sizes ? std::vector<double>(dims->begin(), dims->end()) : std::vector<double>(*rank, 1));
    s.out.attributes.erase("axes");
  }
  if (s.opset < 11) return restate_first_resize(s, coordinates);
  for (size_t slot = 1; s.opset < 13 && slot <= 2; ++slot) {
    if (!s.input(slot).present()) s.input(slot).made = Tensor();
  }
}

void upgrade_grid_sample(Node& node, int /*opset*/) {
  const std::string mode = node.string_attr("mode");
  if (mode.starts_with("bi")) node.attributes.set({"mode", mode.substr(2)});
}

void restate_grid_sample(Speller& s) {
  if (s.node.input(0)->rank().value_or(4) != 4) s.needs(20, "a rank other than 4");
  const std::string mode = s.node.string_attr("mode");
  if (s.node.has_attr("mode") && mode != "nearest") s.out.attributes.set({"mode", "bi" + mode});
}

void upgrade_roi_align(Node& node, int opset) {
  if (opset < 16) node.attributes.set({"coordinate_transformation_mode", "output_half_pixel"});
}

void restate_roi_align(Speller& s) {
  if (s.node.string_attr("coordinate_transformation_mode") == "half_pixel") s.needs(16, "half_pixel");
  s.out.attributes.erase("coordinate_transformation_mode");
}

}  // namespace

void add_resampling(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({}, {
    {.ops = "Resize", .traits = resampling | homogeneous, .roles = {data, setting, count, count},
     .limit = [](const Node&, size_t) -> Limit { return 2; }, .type = resize_type, .special_values = defined_everywhere,
     .effort = 4,
     .history = {.upgrade = [](Node& n, int opset) { upgrade_resize(n, opset < 11); }, .finish = finish_resize,
                 .restate = restate_resize, .predecessor = "Upsample", .succeeded_in = 10}},
    {.ops = "Upsample", .traits = resampling, .roles = {data, setting},
     .history = {.moved = {{{"scales", 1, 9, Moved::float_list}}}, .upgrade = [](Node& n, int) { upgrade_resize(n, true); },
                 .successor = "Resize"}},
    {.ops = "GridSample", .special_values = defined_everywhere,
     .history = {.upgrade = upgrade_grid_sample, .restate = restate_grid_sample, .restate_before = 20}},
    {.ops = "RoiAlign", .roles = {data, data, index}, .limit = batch_size, .special_values = defined_everywhere,
     .history = {.upgrade = upgrade_roi_align, .restate = restate_roi_align, .restate_before = 16}},
    {.ops = "MaxRoiPool"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
