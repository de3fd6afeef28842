#include "rules/math/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_math_rules(Rules& rules) { math::add_clip_rules(rules); }

}  // namespace onnxfit
