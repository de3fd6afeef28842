// Exporters use sequences for lists of tensors whose length is fixed. No accelerator has them.

#include <algorithm>

#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

constexpr int64_t longest_sequence = 4096;

Exprs parts_of_split(const Node& n, Builder& b) {
  const Expr x = b.use(n.input(0));
  const int64_t axis = n.int_attr("axis");
  const Expr listed = b.use(n.input(1));
  Ints sizes = listed ? listed.ints() : Ints{1};
  if (!listed || listed.rank() == 0) {
    const int64_t chunk = sizes[0];
    require(chunk > 0 && x.size(axis) / chunk <= longest_sequence, "the sequence is too long");
    sizes.assign(x.size(axis) / chunk, chunk);
    if (x.size(axis) % chunk != 0) sizes.push_back(x.size(axis) % chunk);
  }
  Exprs parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice(x, axis, start, start + size));
    if (!listed && n.int_attr("keepdims") == 0) parts.back() = squeeze(parts.back(), {axis});
    start += size;
  }
  return parts;
}

/// The tensors of a sequence that is built in plain sight.
Exprs elements_of(const Value& sequence, Builder& b) {
  std::vector<const Node*> edits;
  const Node* source = sequence.producer();
  for (; source && source->is_any("SequenceInsert SequenceErase"); source = source->input(0)->producer()) {
    edits.push_back(source);
    require(std::ssize(edits) <= longest_sequence, "the sequence is too long");
  }
  require(source && source->is_any("SequenceConstruct SequenceEmpty SplitToSequence"),
          "the sequence must be built in sight");
  Exprs elements = source->op == "SplitToSequence" ? parts_of_split(*source, b) : Exprs();
  if (source->op == "SequenceConstruct") {
    for (Value* element : source->inputs()) elements.push_back(b.use(element));
  }
  std::ranges::reverse(edits);
  for (const Node* edit : edits) {
    const bool inserts = edit->op == "SequenceInsert";
    const int64_t last = std::ssize(elements) - (inserts ? 0 : 1);
    const Expr given = b.use(edit->input(inserts ? 2 : 1));
    int64_t position = given ? given.ints().at(0) : last;
    position += position < 0 ? std::ssize(elements) : 0;
    require(position >= 0 && position <= last, "a position is out of range");
    inserts ? elements.insert(elements.begin() + position, b.use(edit->input(1)))
            : elements.erase(elements.begin() + position);
  }
  return elements;
}

Outcome read_sequence(const Node& n, Builder& b) {
  Exprs elements = elements_of(*n.input(0), b);
  if (n.op == "SequenceLength") return b.scalar(DType::int64, static_cast<double>(elements.size()));
  if (n.op == "SequenceAt") return elements[normal_axis(b.input(1).ints().at(0), std::ssize(elements))];
  const int64_t axis = n.int_attr("axis");
  for (Expr& element : elements) element = n.int_attr("new_axis") != 0 ? unsqueeze(element, {axis}) : element;
  return concat(elements, axis);
}

}  // namespace

void add_sequence_cleanups(Rules& rules) {
  rules.push_back(
      {.name = "read-sequence",
       .roots = "ConcatFromSequence SequenceAt SequenceLength",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "Reading a sequence that is built in the same model is reading the tensors that went into it.",
       .fires =
           {"(float[2,5] x) => (y) <int64 c = {2}, int64 i = {-1}> "
            "{ s = SplitToSequence<axis = 1>(x, c) y = SequenceAt(s, i) }",
            "(float[2,3] x) => (y) <int64 i = {1}> { s = SplitToSequence<keepdims = 0>(x) y = SequenceAt(s, i) }",
            "(float[2] x, float[2] z) => (y) <int64 i = {0}> { s = SequenceConstruct(x, x) t = SequenceInsert(s, z, i) "
            "u = SequenceErase(t) y = ConcatFromSequence<axis = -1, new_axis = 1>(u) }"},
       .build = read_sequence});
}

}  // namespace onnxfit
