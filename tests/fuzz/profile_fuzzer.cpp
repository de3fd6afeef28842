#include <unistd.h>

#include "fuzzer.hpp"
#include "io/onnx_file.hpp"
#include "ops/opsets/import.hpp"
#include "target/target.hpp"

void onnxfit::fuzz::try_input(const Bytes& input) {
  // Judging nodes evaluates the profile's expressions. make_seeds.py writes this model.
  static const Model model = must_succeed([] { return import_model(read_model("seeds/judged.onnx")); });
  const std::string_view text = as_text(input);
  // A profile may extend any file, and the fuzzer is to stay in its own folder.
  if (text.find("extends") != text.npos && text.find_first_of("/\\") != text.npos) return;

  const std::string path = "profile-" + std::to_string(getpid()) + ".toml";
  must_succeed([&] { write_file(path, text); });
  const auto remove = [](const std::string* file) { unlink(file->c_str()); };
  const std::unique_ptr<const std::string, decltype(remove)> remover(&path, remove);
  const Target target = Target::load(path);
  for (const Node* node : model.graph->nodes()) {
    static_cast<void>(target.check_with_bodies(*node, target.max_opset()));
    expect(target.cost_factor(*node) >= 0, "a cost is negative or not a number");
  }
}
