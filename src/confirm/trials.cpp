#include "confirm/trials.hpp"

#include <algorithm>
#include <set>

#include "confirm/features.hpp"
#include "io/onnx_file.hpp"

namespace onnxfit::confirm {
namespace {

using Axis = Variation::Axis;

std::vector<Variation> all_variations() {
  std::vector<Variation> all;
  for (int family = 0; family < std::ssize(type_families()); ++family) all.push_back({Axis::types, family});
  for (const int rank : {0, 1, 2, 3, 5, 6}) all.push_back({Axis::rank, rank});
  for (const auto batch : {Variant::Batch::two, Variant::Batch::dynamic}) {
    all.push_back({Axis::batch, static_cast<int>(batch)});
  }
  return all;
}

class Examiner {
 public:
  Examiner(ExternalCompiler& compiler, OpId op, OpsetRange opsets)
      : compiler_(&compiler), opsets_(opsets), signatures_(signature_opsets(op, opsets)), trials_{op} {}

  Trials examine(const Prospects& prospects) && {
    if (!find_foothold()) return std::move(trials_);
    try_templates(base_);
    if (accepted_.empty()) return std::move(trials_);
    base_ = accepted_.front();
    try_signatures();
    try_operands();
    try_variations(prospects);
    return std::move(trials_);
  }

 private:
  [[nodiscard]] std::optional<TestCase> make(const Variant& variant) const {
    return make_test_case(trials_.op, variant, opsets_);
  }

  /// Nothing if there is no such variant. A refusal that is `tentative` leaves no trace.
  std::optional<Answer::Kind> attempt(const Variant& variant, bool tentative = false) {
    std::optional<TestCase> test_case = make(variant);
    if (!test_case) return std::nullopt;
    const Answer answer = compiler_->ask(*test_case->written, test_case->data);
    trials_.compared |= answer.compared;
    if (answer.accepted()) accepted_.push_back(variant);
    if ((answer.accepted() || !tentative) && recorded_.insert(serialize_model(*test_case->written)).second) {
      trials_.seen.push_back({*std::move(test_case), answer.kind});
    }
    return answer.kind;
  }

  /// Looks for a sign that the command has the operator at all.
  bool find_foothold() {
    if (signatures_.empty()) return false;
    const int newest = signatures_.front();
    std::vector<Variant> plain = {
        {.opset = newest}, {.template_index = 1, .opset = newest}, {.opset = signatures_.back()}};
    if (signatures_.size() > 2) plain.insert(plain.begin() + 2, {.opset = signatures_[1]});
    if (templates_of(trials_.op).size() > 4) plain.push_back({.template_index = 2, .opset = newest});
    plain.push_back({.opset = newest, .with_defaults = true});
    plain.push_back({.opset = newest, .flipped = Variant::all_at_run_time});
    return std::ranges::any_of(plain, [&](const Variant& variant) {
      base_ = variant;
      const std::optional<Answer::Kind> kind = attempt(variant);
      return kind == Answer::Kind::accepts || kind == Answer::Kind::differs;
    });
  }

  void try_templates(Variant variant) {
    for (variant.template_index = 0; variant.template_index < templates_of(trials_.op).size();
         ++variant.template_index) {
      if (attempt(variant).value_or(Answer::Kind::accepts) == Answer::Kind::accepts || variant.flipped != 0) continue;
      // Some importers know no defaults, or the wrong ones.
      Variant spelled = variant;
      spelled.with_defaults = true;
      attempt(spelled);
    }
  }

  [[nodiscard]] bool is_picky() const {
    return std::ranges::any_of(trials_.seen,
                               [](const Observation& each) { return each.answer != Answer::Kind::accepts; });
  }

  void try_signatures() {
    const bool picky = is_picky();
    for (const int opset : signatures_) {
      Variant variant = base_;
      variant.opset = opset;
      // What an operator refuses often depends on whether it comes as an attribute or as an input.
      if (attempt(variant) != Answer::Kind::accepts || picky) try_templates(variant);
    }
  }

  void try_operands() {
    constexpr size_t most_operands = 9;
    const std::vector<Variant> variants = accepted_;
    for (size_t slot = 0; slot < most_operands; ++slot) {
      for (Variant variant : variants) {
        variant.flipped = 1U << slot;
        if (attempt(variant)) break;
      }
    }
    Variant variant = base_;
    variant.opset = signatures_.front();
    variant.flipped = Variant::all_at_run_time;
    attempt(variant);
    if (is_picky()) try_templates(variant);
  }

  [[nodiscard]] std::optional<Variant> varied(Variant variant, const Variation& variation) const {
    if (variation.axis == Axis::rank) variant.rank = variation.value;
    if (variation.axis == Axis::batch) variant.batch = static_cast<Variant::Batch>(variation.value);
    if (variation.axis != Axis::types) return make(variant) ? std::optional(variant) : std::nullopt;
    for (const DType type : type_families()[variation.value]) {
      variant.dtype = type;
      if (make(variant)) return variant;
    }
    return std::nullopt;
  }

  /// Types that it gives as a result may still be refused as an input.
  [[nodiscard]] bool has_met(const Variation& variation) const {
    if (variation.axis != Axis::types) return false;
    const DType type = type_families()[variation.value].front();
    return std::ranges::any_of(trials_.seen, [&](const Observation& each) {
      return each.answer == Answer::Kind::accepts &&
             std::ranges::count(tensors_of(*each.test_case.node), type, &Value::dtype) > 0;
    });
  }

  void try_alone(const Variation& variation) {
    if (const auto variant = varied(base_, variation)) {
      trials_.variations[variation] = attempt(*variant) == Answer::Kind::accepts;
    }
  }

  /// Takes one variation of each axis out of `pending`. They are told apart only if they are refused.
  void try_together(std::vector<Variation>& pending) {
    Variant variant = base_;
    std::vector<Variation> group;
    for (const Variation& variation : pending) {
      if (!group.empty() && group.back().axis == variation.axis) continue;
      const std::optional<Variant> next = varied(variant, variation);
      if (next) variant = *next;
      if (next) group.push_back(variation);
    }
    if (group.empty()) return pending.clear();
    const bool accepted = group.size() > 1 && attempt(variant, true) == Answer::Kind::accepts;
    for (const Variation& variation : group) {
      std::erase(pending, variation);
      trials_.variations[variation] = accepted;
      if (!accepted) try_alone(variation);
    }
  }

  void try_variations(const Prospects& prospects) {
    const auto open =
        std::ranges::find_if(accepted_, [&](const Variant& each) { return varied(each, {Axis::rank, 3}).has_value(); });
    if (open != accepted_.end()) base_ = *open;
    std::vector<Variation> pending;
    for (const Variation& variation : all_variations()) {
      const auto known = prospects.find(variation);
      const Prospect prospect = known == prospects.end() ? Prospect::mixed : known->second;
      if (prospect == Prospect::hopeless && !has_met(variation)) continue;
      if (prospect != Prospect::good) {
        try_alone(variation);
      } else if (varied(base_, variation)) {
        pending.push_back(variation);
      }
    }
    while (!pending.empty()) try_together(pending);
  }

  ExternalCompiler* compiler_;
  OpsetRange opsets_;
  std::vector<int> signatures_;
  Trials trials_;
  std::set<std::string> recorded_;
  Variant base_;
  std::vector<Variant> accepted_;
};

}  // namespace

const std::vector<std::vector<DType>>& type_families() {
  using enum DType;
  static const std::vector<std::vector<DType>> families = {
      {float16},
      {float64},
      {int64},
      {int32},
      {uint8},
      {int8},
      {boolean},
      {int16, uint16},
      {uint32},
      {uint64},
      {bfloat16},
      {float8e4m3fn, float8e4m3fnuz, float8e5m2, float8e5m2fnuz, float8e8m0, int4, uint4, float4e2m1, int2, uint2},
      {string, complex64, complex128},
  };
  return families;
}

bool Trials::any(Answer::Kind kind) const { return std::ranges::count(seen, kind, &Observation::answer) > 0; }

Trials try_operator(ExternalCompiler& compiler, OpId op, OpsetRange opsets, const Prospects& prospects) {
  return Examiner(compiler, op, opsets).examine(prospects);
}

}  // namespace onnxfit::confirm
