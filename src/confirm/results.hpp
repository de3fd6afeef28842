#pragma once

#include <string>
#include <vector>

// What `fit --confirm` and `probe` found, as plain data.
namespace onnxfit {

struct Confirmation {
  struct Finding {
    /// "Conv when max(dilations) >= 2". Empty if nothing could be learned.
    std::string form;
    /// "refuses", "crashes", "hangs" or "differs".
    std::string outcome;
    /// One line of what the command said.
    std::string message;
    /// The user's names for the nodes of the reproducer.
    std::vector<std::string> nodes;
    std::string reproducer;
    /// The reproducer holds some of the model's own weights, because the command accepts it without them.
    bool real_weights = false;
  };

  /// The command took every device stage.
  bool accepted = false;
  /// It gave outputs for every device stage, and they match.
  bool outputs_match = false;
  /// One sentence: what it accepted, or why the search ended.
  std::string summary;
  size_t rounds = 0;
  size_t runs = 0;
  std::vector<Finding> findings;
  /// The profile that was learned. This and the reproducers are paths, empty unless they were written.
  std::string profile;
};

struct ProbeReport {
  std::string profile;
  int min_opset = 0;
  int max_opset = 0;
  /// Operators that the command took in every variant, in some, and in none.
  std::vector<std::string> supported;
  std::vector<std::string> limited;
  std::vector<std::string> missing;
  /// Those for which it computed something else, in some variant.
  std::vector<std::string> differing;
  bool compared = false;
  size_t runs = 0;
  /// Answers from an interrupted probe.
  size_t resumed = 0;
};

}  // namespace onnxfit
