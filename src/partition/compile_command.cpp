#include "partition/compile_command.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "io/files.hpp"
#include "partition/stages.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// The stage's file begins and ends at these nodes anyway, so the list is left out if a name would
/// be ambiguous, or would pass for an option.
void add_nodes(Strings& words, const std::string& flag, const std::vector<const Node*>& nodes, const Stage& stage) {
  std::unordered_map<std::string_view, int> counts;
  for (const Node* node : stage.nodes) ++counts[node->name];
  const auto is_usable = [&](const Node* node) {
    return !node->name.empty() && !node->name.starts_with('-') && counts[node->name] == 1;
  };
  if (flag.empty() || nodes.empty() || !std::ranges::all_of(nodes, is_usable)) return;
  words.push_back(flag);
  for (const Node* node : nodes) words.push_back(node->name);
}

/// None if the stage starts where the model does, or if one of them also reads a result from inside
/// the stage, which a compiler would cut off.
std::vector<const Node*> start_nodes(const Stage& stage) {
  if (std::ranges::all_of(stage.inputs, &Value::is_input)) return {};
  const std::unordered_set<const Node*> inside(stage.nodes.begin(), stage.nodes.end());
  std::vector<const Node*> nodes = first_nodes(stage);
  for (const Node* node : nodes) {
    if (std::ranges::any_of(node->operands(), [&](const Value* v) { return inside.contains(v->producer()); }))
      return {};
  }
  return nodes;
}

std::vector<const Node*> last_nodes(const Stage& stage) {
  std::unordered_set<const Node*> seen{nullptr};
  std::vector<const Node*> nodes;
  for (const Value* output : stage.outputs) {
    if (seen.insert(output->producer()).second) nodes.push_back(output->producer());
  }
  return nodes;
}

}  // namespace

std::optional<std::string> compile_command(const Target& target, const Stage& stage, const std::string& path,
                                           const std::function<std::string(std::string_view)>& respell) {
  const std::optional<CompileCommand>& command = target.profile().compile_command;
  if (!command || stage.place != Place::device) return std::nullopt;
  Strings words = command->words;
  if (respell) std::ranges::transform(words, words.begin(), respell);
  const std::string file = path.starts_with('-') ? "./" + path : path;
  constexpr std::string_view folder = "{folder}";
  for (std::string& word : words) {
    if (word == "{}") {
      word = file;
    } else if (word.starts_with(folder)) {
      word.replace(0, folder.size(), folder_of(file));
    }
  }
  add_nodes(words, command->start_nodes_flag, start_nodes(stage), stage);
  add_nodes(words, command->end_nodes_flag, last_nodes(stage), stage);
  for (std::string& word : words) word = shell_word(word);
  return join(words, " ");
}

}  // namespace onnxfit
