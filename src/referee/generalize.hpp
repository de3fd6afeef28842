#pragma once

#include <vector>

#include "referee/lessons.hpp"
#include "referee/narrow.hpp"

namespace onnxfit::referee {

/// Limits on all operators that would explain the refusal: a plain operator, which is otherwise
/// accepted, is refused at the culprit's rank, with its type, or with a dynamic size.
std::vector<Lesson> general_lessons(Evidence& evidence, const Culprit& culprit);

/// What to avoid, after trying like forms. Where several nodes are refused only together, avoiding any
/// one of the lessons will do. `model` holds the culprit's nodes, and `oldest` is the target's first opset.
std::vector<Lesson> operator_lessons(Evidence& evidence, const Model& model, const Culprit& culprit, int oldest);

}  // namespace onnxfit::referee
