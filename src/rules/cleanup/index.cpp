#include "rules/cleanup/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_cleanup_rules(Rules& rules) { add_view_cleanups(rules); }

}  // namespace onnxfit
