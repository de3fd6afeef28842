#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ops/patterns/fusions.hpp"
#include "target/expression.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// What a profile asks of every operator, or of one. What is not set does not limit.
struct Limits {
  std::optional<int> min_opset;
  std::optional<int> max_opset;
  std::optional<std::vector<DType>> dtypes;
  std::optional<bool> static_shapes;
  /// Exempts axis 0 from `static_shapes`.
  std::optional<bool> dynamic_batch;
  std::optional<bool> empty_tensors;
  std::optional<bool> bodies;
  std::optional<int> max_rank;
  std::optional<int64_t> max_dimension;
};

/// An expression of a profile, compiled on first use: a model needs few of a profile's operators.
class Formula {
 public:
  /// `place` is "file:line". `op` is empty for a formula that all operators share.
  Formula(std::string source, std::string place, std::string op, language::Sort sort);

  [[nodiscard]] const std::string& source() const { return state_->source; }
  /// Throws `Error`, naming the place, if it does not compile.
  [[nodiscard]] const language::Expression& compiled(const language::Parameters& parameters) const;

 private:
  struct State {
    std::string source;
    std::string place;
    std::string op;
    language::Sort sort;
    std::mutex compiling;
    std::optional<language::Expression> expression;
  };
  std::shared_ptr<State> state_;
};

/// Where `when` holds, `that` must hold too. An absent `when` is true and an absent `that` is false.
struct Requirement {
  std::optional<Formula> when;
  std::optional<Formula> that;
  std::string why;
  Legality::Cause cause = Legality::Cause::constraint;
};

struct OpRules {
  Limits limits;
  std::vector<Requirement> requirements;
  std::optional<Formula> cost;
  /// Where this holds, `max_rank` does not apply.
  std::optional<Formula> any_rank_when;
};

/// The part of a profile that judges single nodes.
struct NodeRules {
  struct Entry : OpRules {
    /// Why the operator is refused outright; empty if it is not.
    std::string refusal;
    /// A model that has the operator is written at its `min_opset` or later, in preference to rewriting it.
    bool raises_opset = false;
  };

  /// For every operator. An operator's own limits replace these, and its requirements add to them.
  OpRules shared;
  std::map<std::string, Entry, std::less<>> ops;
  /// Why operators without an entry are refused; empty if they are not.
  std::string unlisted_refusal;
  language::Parameters parameters;
  /// What the runtime fuses first. The last node of a pattern is legal only if the fused node is too.
  std::vector<const Fusion*> fusions;
  /// The patterns that its compiler looks for. Clean-up keeps them whole, even where rules wrote them.
  Strings patterns;

  /// Compiles every formula now, to report a mistake before any work starts.
  void validate() const;
  [[nodiscard]] Legality check(const Node& node, int opset) const;
  [[nodiscard]] double cost_factor(const Node& node, int opset) const;
};

inline constexpr std::string_view not_listed = "the target does not have this operator";

/// "float32 or uint8".
std::string dtypes_text(const std::vector<DType>& dtypes);

/// Whether the rank is known, and every size from that axis on.
bool is_static_from(const Type& type, int first_axis);

}  // namespace onnxfit
