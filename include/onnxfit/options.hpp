#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onnxfit/array.hpp"
#include "onnxfit/pipeline.hpp"

namespace onnxfit {

/// Most members are the command line's flag of the same name, which the table below describes.
/// New ones go at the end, since designated initializers depend on the order.
struct Options {
  /// NAME, NAME@VERSION or a TOML file; empty for all of ONNX.
  std::string target;
  std::vector<std::string> deny;
  std::vector<std::string> allow;
  std::optional<int> opset;
  std::optional<int> max_rank;
  std::optional<bool> host_fallback;

  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, int64_t> dims;
  std::map<std::string, std::vector<double>> values;
  /// Sample data. The name "" means the only input.
  Arrays inputs;

  bool approximate = false;
  bool maximal_cut = false;
  std::optional<int> max_device_stages;
  std::string boundary_layout = "nchw";
  bool verify = true;
  std::optional<double> tolerance;

  /// More `values`, as arrays of any number type: a double cannot hold every 64-bit integer.
  Arrays value_arrays;
  /// For `verify`: the provider that runs the device stages.
  PipelineOptions runtime;
  /// Empty for what the profile says.
  std::string precision;

  std::optional<std::string> confirm;
  std::string python;
  std::optional<double> timeout;
  std::optional<int> max_rounds;

  /// More `shapes`, `dims`, `values` and `inputs`, as on the command line: "x=1,3,8", "x=x.npy".
  std::vector<std::string> shape_words;
  std::vector<std::string> dim_words;
  std::vector<std::string> value_words;
  std::vector<std::string> input_files;

  std::string dump_passes;
  /// As `shape_words`, for tensors inside the model.
  std::vector<std::string> inner_shape;

  std::optional<int> cache_length;
  /// As on the command line: "tokens=16,1".
  std::string sizes;

  /// The edges that the app has, as on the command line: "x=nhwc", "x=0/255".
  std::vector<std::string> layouts;
  std::vector<std::string> uint8_inputs;
  std::optional<int> batch;
  std::vector<std::string> keep_outputs;
  bool drop_zipmap = false;

  std::optional<double> max_error;
  std::string image_resize;
  /// One number, or one for each channel between commas.
  std::string image_mean;
  std::string image_scale;
  bool image_bgr = false;
};

// Not part of the API. The command line, Python's keywords and the commands that reports print all come from here.
namespace detail {

struct Option {
  /// Python's keyword is the long flag without its "no-", with underscores.
  std::string_view flags;
  /// The type decides how it is read. A number of type int is 1 or more, and a list takes one word for each flag.
  std::variant<bool*, std::optional<bool>*, int*, std::optional<int>*, std::optional<double>*, std::string*,
               std::optional<std::string>*, std::vector<std::string>*, std::map<std::string, std::string>*>
      member;
  std::string_view example;
  std::string_view help;
};

struct OptionGroup {
  /// In --help.
  std::string_view title;
  /// Those that take these options, between spaces.
  std::string_view commands;
  std::vector<Option> options;
};

inline std::vector<OptionGroup> option_table(Options& o) {
  // clang-format off
  return {
    {"Target", "check fit", {
      {"--allow", &o.allow, "OPS", "The only operators that it has: Op,Op or a file"},
      {"--deny", &o.deny, "OPS", "Operators that it lacks: Op,Op or a file"},
      {"--opset", &o.opset, "N", "The opset that it reads"},
      {"--max-rank", &o.max_rank, "N", "The most dimensions that a tensor may have"},
      {"--host-fallback", &o.host_fallback, "", "The host runs what does not fit; a profile has a default"},
      {"--no-host-fallback", &o.host_fallback, "", "Everything must run on the device"}}},
    {"Inputs (repeatable)", "check fit cut verify", {
      {"--shape", &o.shape_words, "x=1,3,64,64", "Pin an input's shape; -1 leaves a size open, * matches any text"},
      {"--dim", &o.dim_words, "batch=1", "Pin a named dimension"},
      {"--value", &o.value_words, "sr=16000", "Make an input a constant"}}},
    {"Inputs (repeatable)", "check fit", {
      {"--inner-shape", &o.inner_shape, "t=1,80,128",
       "Pin an inner tensor whose size depends on the data; a run with another size fails"}}},
    {"Inputs (repeatable)", "check fit cut verify run", {
      {"-i,--input", &o.input_files, "x=x.npy",
       "An input's data, as .npy, .pb, .jpg or .png; data.npz; or a folder of them"}}},
    {"The app's edges", "check fit verify", {
      {"--layout", &o.layouts, "x=nhwc", "The layout in which an input comes or an output goes: nhwc or nchw"},
      {"--uint8", &o.uint8_inputs, "x=MEAN/SCALE", "An input comes as uint8, and the model gets (x - MEAN) / SCALE"},
      {"--batch", &o.batch, "N", "Change a batch that was fixed at export"},
      {"--keep-output", &o.keep_outputs, "NAME", "Keep only the outputs that are named"},
      {"--drop-zipmap", &o.drop_zipmap, "", "A classifier gives its scores as a tensor, not as maps"}}},
    {"Images", "check fit cut verify run", {
      {"--image-resize", &o.image_resize, "crop", "How they get the input's size: stretch, crop or letterbox"},
      {"--image-mean", &o.image_mean, "R,G,B", "Taken from each pixel, which is 0 to 255; default 0"},
      {"--image-scale", &o.image_scale, "R,G,B", "What each is then divided by, such as 255"},
      {"--image-bgr", &o.image_bgr, "", "The model takes blue first"}}},
    {"Fitting", "fit", {
      {"--sizes", &o.sizes, "tokens=16,1", "Fit at each of these sizes, with one copy of the weights"}}},
    {"Fitting", "check fit", {
      {"--cache-length", &o.cache_length, "N", "Give a decoder's caches N slots, as inputs and as outputs"},
      {"--approximate", &o.approximate, "", "Also use rules that hold only within a bound"},
      {"--precision", &o.precision, "float16",
       "The device's arithmetic, float32, float16, int8 or int16; by default, the profile's"},
      {"--maximal-cut", &o.maximal_cut, "",
       "Keep all that can run on the device, even where int8 would hurt or a stage would not pay"},
      {"--max-device-stages", &o.max_device_stages, "N", "Leave the rest to the host"}}},
    {"Options", "fit cut", {
      {"--boundary-layout", &o.boundary_layout, "nhwc", "Host stages take and give channels last"},
      {"--no-verify", &o.verify, "", "Do not compare the result with the original"}}},
    {"Options", "fit cut verify probe", {
      {"--tolerance", &o.tolerance, "1e-3", "The relative error allowed; by default, what rounding explains"}}},
    {"Options", "fit", {
      {"--dump-passes", &o.dump_passes, "DIR", "Add the model after each pass to this folder, for debugging"}}},
    {"Options", "fit", {
      {"--max-error", &o.max_error, "0.7", "The relative error beyond which a quantized result is refused"}}},
    {"Confirming", "fit", {
      {"--confirm", &o.confirm, "'COMMAND {}'",
       "Your compiler, which must exit 0 for each device stage {}, or the word `vendor` for the target's own "
       "software; what it refuses is fitted anew"},
      {"--python", &o.python, "FILE", "The Python that has the vendor's package"},
      {"--max-rounds", &o.max_rounds, "N", "Give up after this many fits; default 50"}}},
    {"Confirming", "fit probe", {
      {"--timeout", &o.timeout, "SECONDS", "The time limit for each run of the command; default 300"}}},
    {"Provider", "verify run", {
      {"--provider", &o.runtime.provider, "NAME", "ONNX Runtime's execution provider for device stages"},
      {"--provider-library", &o.runtime.provider_library, "FILE", "The plugin that holds it"},
      {"--provider-option", &o.runtime.provider_options, "KEY=VALUE", "Laid over the target's own; KEY= removes one"},
      {"--ort-library", &o.runtime.ort_library, "FILE", "Your own build of ONNX Runtime"}}},
    {"Options", "run", {
      {"--threads", &o.runtime.threads, "N", "Threads for each stage"}}},
  };
  // clang-format on
}

}  // namespace detail
}  // namespace onnxfit
