#pragma once

#include <string>
#include <string_view>

#include "ir/attribute.hpp"

namespace onnxfit::confirm {

/// The user's compiler or runtime, as a program and its arguments.
class Command {
 public:
  /// What takes the place of {}, {inputs} and {outputs}.
  struct Files {
    std::string model;
    std::string inputs;
    std::string outputs;
  };

  /// Throws `Error` if it lacks {}.
  explicit Command(std::string_view line);

  [[nodiscard]] bool takes_inputs() const { return mentions("{inputs}"); }
  [[nodiscard]] bool gives_outputs() const { return mentions("{outputs}"); }
  [[nodiscard]] const std::string& program() const { return words_.front(); }
  [[nodiscard]] Strings words_for(const Files& files) const;

 private:
  [[nodiscard]] bool mentions(std::string_view placeholder) const;

  Strings words_;
};

}  // namespace onnxfit::confirm
