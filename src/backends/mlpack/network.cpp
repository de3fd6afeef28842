#include "backends/mlpack/network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/embedded.hpp"
#include "base/text.hpp"

namespace onnxfit::mlpack {
namespace {

constexpr std::string_view native_prefix = "mlpack::";

bool is_native(std::string_view type) { return type.starts_with(native_prefix); }

std::string bare_name(std::string_view type) {
  return std::string(type.substr(is_native(type) ? native_prefix.size() : 0));
}

std::string_view asset(std::string_view name) {
  return embedded_text(fmt::format("src/backends/mlpack/assets/{}.hpp.in", name));
}

/// Replaces each @KEY@ in one pass, so that nothing is sought in text that came from the model.
std::string fill_in(std::string_view form, const std::map<std::string_view, std::string>& fields) {
  std::string text;
  for (size_t open = form.find('@'); open != std::string_view::npos; open = form.find('@')) {
    const size_t close = form.find('@', open + 1);
    text += form.substr(0, open);
    text += fields.at(form.substr(open + 1, close - open - 1));
    form.remove_prefix(close + 1);
  }
  return text += form;
}

/// Lets one program include several networks.
std::string guarded(std::string_view macro, std::string_view code) {
  return fmt::format("#ifndef {0}\n#define {0}\n{1}#endif\n", macro, code);
}

std::string support_code(const std::set<std::string>& types) {
  Strings parts{"Support"};
  for (const std::string& type : types) {
    if (!is_native(type)) parts.push_back(type);
  }
  for (const char* base : {"Selection", "AddedLayer"}) {
    const auto derives = [&](const std::string& part) {
      return asset(part).find(fmt::format("public {}<", base)) != std::string_view::npos;
    };
    if (std::any_of(parts.begin(), parts.end(), derives)) parts.insert(parts.begin() + 1, base);
  }
  std::string code = "namespace onnxfit_mlpack {\n\n";
  for (const std::string& part : parts) code += guarded("ONNXFIT_HAS_" + part, asset(part)) + "\n";
  return code + "}  // namespace onnxfit_mlpack\n";
}

std::string registration_code(const std::set<std::string>& types) {
  std::string code;
  for (const std::string& type : types) {
    code += guarded(
        "ONNXFIT_REGISTERED_" + bare_name(type),
        fmt::format("CEREAL_REGISTER_TYPE({}{}<arma::fmat>)\n", is_native(type) ? "" : "onnxfit_mlpack::", type));
  }
  return code;
}

std::string port_code(const std::vector<Port>& ports) {
  std::string code;
  // `predict` prints the names.
  for (const Port& port : ports) {
    code += fmt::format("    {{{}, {}}},\n", string_code(printable(port.name)), list_code(port.shape));
  }
  return code;
}

std::string layer_code(const std::vector<Layer>& layers) {
  const auto variable = [&](LayerId id) {
    if (id == 0) return std::string("input");
    return fmt::format("{}_{}", layers[id].sums ? "sum" : lower_case(bare_name(layers[id].type)), id);
  };
  std::string code;
  for (LayerId id = 0; id < layers.size(); ++id) {
    const Layer& layer = layers[id];
    if (!layer.source.empty() && (id == 0 || layer.source != layers[id - 1].source)) {
      code += fmt::format("  // {}\n", string_code(layer.source));
    }
    Strings parents;
    for (const LayerId parent : layer.parents) parents.push_back(variable(parent));
    Strings arguments = layer.arguments;
    arguments.insert(arguments.begin(), "{" + join(parents, ", ") + "}");
    code += fmt::format("  {}net.{}({});\n", id + 1 < layers.size() ? "const auto " + variable(id) + " = " : "",
                        layer.sums ? "Sum" : "template Add<" + layer.type + ">", join(arguments, ", "));
  }
  return code;
}

size_t weight_count(const Network& network) {
  size_t count = 0;
  for (const Layer& layer : network.layers) {
    for (const Tensor& weights : layer.weights) count += weights.size();
  }
  return count;
}

}  // namespace

std::string header_of(const Network& network) {
  std::set<std::string> types;
  for (const Layer& layer : network.layers) types.insert(layer.type);
  return fill_in(asset("network"), {{"SUPPORT", support_code(types)},
                                    {"REGISTRATIONS", registration_code(types)},
                                    {"INPUTS", port_code(network.inputs)},
                                    {"OUTPUTS", port_code(network.outputs)},
                                    {"WEIGHT_COUNT", std::to_string(weight_count(network))},
                                    {"INPUT_DIMENSIONS", list_code(network.layers.front().dims)},
                                    {"LAYERS", layer_code(network.layers)}});
}

Bytes weights_of(const Network& network) {
  std::vector<std::byte> all;
  all.reserve(weight_count(network) * sizeof(float));
  for (const Layer& layer : network.layers) {
    for (const Tensor& weights : layer.weights) {
      const bool is_ready = weights.dtype() == DType::float32;
      const Bytes bytes = (is_ready ? weights : Tensor::from_floats(weights.dims(), weights.floats())).bytes();
      all.insert(all.end(), bytes.data, bytes.data + bytes.size);
      bytes.release_pages();
    }
  }
  return Bytes::owning(std::move(all));
}

std::string list_code(std::span<const int64_t> values, std::string_view type) {
  return fmt::format("{}{{{}}}", type, fmt::join(values, ", "));
}

std::string dims_code(std::span<const int64_t> dims) { return list_code(dims, "Dims"); }

std::string number_code(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string numbers_code(std::span<const float> values) {
  std::vector<std::string> numbers;
  for (const float value : values) numbers.push_back(number_code(value));
  return "{" + join(numbers, ", ") + "}";
}

std::string string_code(std::string_view text) {
  // Quotes and backslashes end or join things, and "??/" is a backslash to older compilers.
  constexpr std::string_view special = "\"\\?";
  std::string code = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || special.find(c) != std::string_view::npos) {
      code += fmt::format("\\{:03o}", byte);
    } else {
      code += c;
    }
  }
  return code + '"';
}

}  // namespace onnxfit::mlpack
