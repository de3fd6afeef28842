#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ops/pins.hpp"
#include "platform/path.hpp"

// The ways in which people type arguments. All throw `Error` for what they cannot read.
namespace onnxfit {

/// Shapes: `x=1,3,8`, `x:1x3x8`, `x:[1, 3, 8]`, a bare `1,3,8`, or several, as in `a:1x3,b:1x4`.
/// Dims: `batch=1,seq=32`. Values: `sr=16000`, `flag=true`, `size=[480,640]`. Names may hold colons.
Pins parse_pins(const Strings& shapes, const Strings& dims, const Strings& values);
std::map<std::string, Ints> parse_shapes(const Strings& words, std::string_view flag);
/// "x=1,3,8".
std::string assignment_text(const std::string& name, const Ints& sizes);
/// The flags that give these pins, unquoted.
Strings pin_words(const Pins& pins);

/// Each word is `Op,Op` or a file of names, with or without a leading '@'. A file may have comments,
/// quotes and any of Windows' encodings, or be ONNX Runtime's required_operators.config.
Strings parse_operators(const Strings& words);
/// The file that such a word names, if it names one.
std::optional<std::string> operator_list_path(const std::string& word);

struct NamedFile {
  /// Empty if none was given.
  std::string name;
  std::string path;
};

/// `x=x.npy`, `x:x.npy` or `x.npy`.
NamedFile parse_named_file(const std::string& typed);

/// "model" for "a/model.onnx".
std::string file_stem(std::string_view path);

}  // namespace onnxfit
