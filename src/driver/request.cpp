#include "driver/request.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "confirm/runner.hpp"
#include "driver/parse_arguments.hpp"
#include "io/onnx_file.hpp"
#include "partition/plan.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "target/precision.hpp"
#include "target/profile_source.hpp"

namespace onnxfit {
namespace {

Pins take_pins(Options& o) {
  Pins pins =
      parse_pins(std::exchange(o.shape_words, {}), std::exchange(o.dim_words, {}), std::exchange(o.value_words, {}));
  const auto add = [](auto& pinned, const std::string& name, const auto& content) {
    if (!pinned.emplace(name, content).second) fail("{} is given two values", in_quotes(name));
  };
  for (const auto& [name, sizes] : o.shapes) add(pins.shapes, name, sizes);
  for (const auto& [name, size] : o.dims) add(pins.dims, name, size);
  for (const auto& [name, numbers] : o.values) add(pins.values, name, PinnedNumbers(numbers.begin(), numbers.end()));
  for (const auto& [name, tensor] : to_tensors(o.value_arrays)) {
    if (!is_arithmetic(tensor.dtype())) fail("the value of {} must be an array of numbers", in_quotes(name));
    add(pins.values, name, pinned_numbers(tensor));
  }
  return pins;
}

/// Adds the words that would give a member its value.
struct Printer {
  std::string flag;
  Strings words;

  void print(bool on) { words.resize(on != flag.starts_with("--no-") ? 1 : 0, flag); }
  void print(const auto& value) { words.insert(words.end(), {flag, fmt::format("{}", value)}); }
  void print(const Strings& values) {
    for (const std::string& value : values) print(value);
  }
  void print(const std::map<std::string, std::string>& values) {
    for (const auto& [key, value] : values) print(fmt::format("{}={}", key, value));
  }
  template <typename Value>
  void print(const std::optional<Value>& value) {
    if (value) print(*value);
  }
};

Strings words_of(const detail::Option& option) {
  Printer printer{split_text(option.flags, ",").back()};
  std::visit([&](const auto* member) { printer.print(*member); }, option.member);
  return printer.words;
}

/// Of the options that `fit` takes, those that differ from their defaults and do or do not describe the target.
Strings option_words(Options options, bool of_target) {
  Options defaults;
  const auto table = detail::option_table(options);
  const auto usual = detail::option_table(defaults);
  Strings words;
  for (size_t i = 0; i < table.size(); ++i) {
    if ((table[i].title == "Target") != of_target || table[i].commands.find("fit") == std::string_view::npos) continue;
    for (size_t row = 0; row < table[i].options.size(); ++row) {
      const Strings given = words_of(table[i].options[row]);
      if (given != words_of(usual[i].options[row])) words.insert(words.end(), given.begin(), given.end());
    }
  }
  return words;
}

}  // namespace

FileModel Source::read(Strings* data_files) const { return bytes ? parse_model(*bytes) : read_model(path, data_files); }

Request::Request(Options options) : Options(std::move(options)), pins(take_pins(*this)) {
  boundary_layout = parse_layout(boundary_layout) == Layout::nhwc ? "nhwc" : "nchw";
  inner_shapes = parse_shapes(inner_shape, "--inner-shape");
  precision = lower_case(precision);
  parse_precision(precision);
  if (tolerance && !(std::isfinite(*tolerance) && *tolerance >= 0)) {
    fail("the tolerance must be a finite number, 0 or more, but is {}", *tolerance);
  }
  if (max_error && !(*max_error > 0)) fail("--max-error must be above 0, but is {}", *max_error);
  if (max_error && activation_bits(parse_precision(precision)) == 0)
    fail("--max-error needs --precision int8 or int16");
  if (max_device_stages.value_or(1) < 1) fail("at least one device stage must be allowed");
  if (batch.value_or(1) < 1) fail("a batch must have at least one sample");
  if (batch && cache_length)
    fail("--batch and --cache-length do not go together; fit the result of one with the other");
  if (max_rounds.value_or(1) < 1) fail("at least one round must be allowed");
  if (!confirm && (timeout || max_rounds)) fail("--timeout and --max-rounds need --confirm");
  if (!python.empty() && confirm != confirm::vendor_command) fail("--python needs --confirm vendor");
}

Strings override_words(Options options) { return option_words(std::move(options), true); }

Strings fit_words(const Request& request) {
  Strings words = override_words(request);
  for (const Strings& more : {pin_words(request.pins), option_words(request, false)}) {
    words.insert(words.end(), more.begin(), more.end());
  }
  return words;
}

Target load_target(const std::string& spec, const Options& options, const Model& model, std::string profile_text) {
  const TargetOverrides overrides{parse_operators(options.deny),
                                  parse_operators(options.allow),
                                  options.opset,
                                  options.max_rank,
                                  options.host_fallback,
                                  std::move(profile_text),
                                  activation_bits(parse_precision(options.precision)) > 0};
  // An empty list would allow everything.
  if (overrides.allow.empty() && !options.allow.empty())
    fail("--allow {} names no operator", quoted_list(options.allow));
  return Target::load(spec, overrides, &model);
}

Strings input_files(const Source& source, Strings data_files, const Options& options) {
  Strings files = std::move(data_files);
  files.insert(files.begin(), source.path);
  for (const std::string& typed : options.input_files) files.push_back(parse_named_file(typed).path);
  for (const Strings* words : {&options.deny, &options.allow}) {
    for (const std::string& word : *words) {
      if (const std::optional<std::string> path = operator_list_path(word)) files.push_back(*path);
    }
  }
  for (const ProfileSource& profile : profile_chain(options.target)) {
    if (!profile.builtin) files.push_back(profile.path);
  }
  return files;
}

}  // namespace onnxfit
