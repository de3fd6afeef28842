#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.hpp"

namespace onnxfit {

/// What the user fixes about a model's inputs. The rest stays dynamic.
struct Pins {
  /// By input name; "" means the only input. A size of -1 stays as it is.
  std::map<std::string, Ints> shapes;
  std::map<std::string, int64_t> dims;
  /// By input name. One number fills the whole tensor. The input becomes a constant.
  std::map<std::string, std::vector<double>> values;

  [[nodiscard]] bool empty() const { return shapes.empty() && dims.empty() && values.empty(); }
};

/// False for the names that exporters give to any size they do not know, such as "?" or "None".
bool names_one_size(const std::string& name);

/// Applies pins to the inputs of a model in either form. Inference is left to the caller.
/// Throws `Error` for an unknown name or an impossible shape or value.
void pin(Model& model, const Pins& pins);

}  // namespace onnxfit
