#include <algorithm>
#include <cmath>

#include "target/expression.hpp"

namespace onnxfit::language {
namespace {

using Kind = Datum::Kind;

Truth contains(const Datum& list, const Datum& wanted) {
  if (list.kind == Kind::unknown) return std::nullopt;
  Truth found = false;
  for (const Datum& item : list.items) found = either(found, equal(item, wanted));
  return found;
}

Truth at_most(const Datum& a, const Datum& b) {
  if (a.kind == Kind::none || b.kind == Kind::none) return false;
  if (a.kind == Kind::number && b.kind == Kind::dynamic_size && a.number <= 1) return true;
  return either(less(a, b), equal(a, b));
}

Truth compare(std::string_view comparator, const Datum& left, const Datum& right) {
  if (comparator == "==") return equal(left, right);
  if (comparator == "!=") return negated(equal(left, right));
  if (comparator == "in") return contains(right, left);
  const bool reversed = comparator[0] == '>';
  const Datum& low = reversed ? right : left;
  const Datum& high = reversed ? left : right;
  return comparator.size() == 1 ? less(low, high) : at_most(low, high);
}

Datum calculate(std::string_view sign, const Datum& left, const Datum& right) {
  if (left.kind == Kind::none || right.kind == Kind::none) return none();
  if (left.kind != Kind::number || right.kind != Kind::number) return {};
  const double a = left.number;
  const double b = right.number;
  if (sign == "+") return from_number(a + b);
  if (sign == "-") return from_number(a - b);
  if (sign == "*") return from_number(a * b);
  if (b == 0) return {};
  if (sign == "/") return from_number(a / b);
  return from_number(sign == "//" ? std::floor(a / b) : a - (b * std::floor(a / b)));
}

/// Counts from the end if negative. The result may be outside the list.
double position(const Datum& list, const Datum& index) {
  return index.number < 0 ? index.number + static_cast<double>(list.items.size()) : index.number;
}

Datum item_at(Datum list, const Datum& index) {
  if (list.kind == Kind::none) return list;
  if (list.kind != Kind::list || index.kind != Kind::number) return {};
  const double at = position(list, index);
  return at >= 0 && at < static_cast<double>(list.items.size()) ? std::move(list.items[static_cast<size_t>(at)])
                                                                : none();
}

Datum part_of(Datum list, const Datum& from, const Datum& to) {
  if (list.kind != Kind::list) return list.kind == Kind::none ? list : Datum{};
  const auto size = static_cast<double>(list.items.size());
  const auto bound = [&](const Datum& index, double omitted) -> std::optional<ptrdiff_t> {
    if (index.kind == Kind::none) return static_cast<ptrdiff_t>(omitted);
    if (index.kind != Kind::number || std::isnan(index.number)) return std::nullopt;
    return static_cast<ptrdiff_t>(std::clamp(position(list, index), 0.0, size));
  };
  const auto begin = bound(from, 0);
  const auto end = bound(to, size);
  if (!begin || !end) return {};
  return from_list({list.items.begin() + *begin, list.items.begin() + std::max(*begin, *end)});
}

class Evaluator {
 public:
  Evaluator(const Node& node, int opset, Strings* found) : node_(&node), opset_(opset), found_(found) {}

  Datum value_of(const Expression& e) {
    Datum result = compute(e);
    // What a loop variable holds changes from item to item, and a table in [parameters] is no finding.
    if (found_ && !e.spelling.empty() && e.kind != Expression::Kind::list && !starts_at_variable(e))
      record(e.spelling, result);
    return result;
  }

 private:
  static bool starts_at_variable(const Expression& e) {
    if (e.kind == Expression::Kind::index && e.operands[1].kind == Expression::Kind::variable) return true;
    return e.operands.empty() ? e.kind == Expression::Kind::variable : starts_at_variable(e.operands[0]);
  }

  void record(const std::string& spelling, const Datum& datum) {
    std::string entry = spelling + " = " + datum_text(datum);
    if (std::ranges::find(*found_, entry) == found_->end()) found_->push_back(std::move(entry));
  }

  Datum compute(const Expression& e) {
    if (--steps_left_ < 0) return {};
    switch (e.kind) {
      case Expression::Kind::truth:
        return from_truth(e.number != 0);
      case Expression::Kind::number:
        return from_number(e.number);
      case Expression::Kind::text:
        return from_text(e.text);
      case Expression::Kind::list:
        return list_of(e.operands, [&](const Expression& item) { return value_of(item); });
      case Expression::Kind::call:
        return counted(functions()[e.index].apply(value_of(e.operands[0])));
      case Expression::Kind::index:
        return item_at(compute(e.operands[0]), value_of(e.operands[1]));
      case Expression::Kind::slice:
        return part_of(compute(e.operands[0]), compute(e.operands[1]), compute(e.operands[2]));
      case Expression::Kind::comprehension:
        return comprehension(e);
      case Expression::Kind::choice:
        return choice(e);
      case Expression::Kind::all_of:
        return settle(e, true, both);
      case Expression::Kind::any_of:
        return settle(e, false, either);
      case Expression::Kind::negation:
        return from_truth(negated(value_of(e.operands[0]).truth()));
      case Expression::Kind::comparison:
      case Expression::Kind::arithmetic:
        return binary(e);
      case Expression::Kind::variable:
        return counted(variables_[e.index]);
      case Expression::Kind::input:
        return from_tensor(node_->input(e.index));
      case Expression::Kind::output:
        return from_tensor(node_->output(e.index));
      case Expression::Kind::node_term:
      case Expression::Kind::attribute:
        return counted(of_node(e));
      case Expression::Kind::tensor_term:
        return counted(of_tensor(e));
      default:
        return none();
    }
  }

  Datum counted(Datum datum) {
    steps_left_ -= static_cast<int64_t>(datum.items.size());
    return datum;
  }

  Datum binary(const Expression& e) {
    const Datum left = value_of(e.operands[0]);
    const Datum right = value_of(e.operands[1]);
    return e.kind == Expression::Kind::arithmetic ? calculate(e.text, left, right)
                                                  : from_truth(compare(e.text, left, right));
  }

  /// Stops at the first operand that settles the answer.
  Datum settle(const Expression& e, bool neutral, Truth (*combine)(Truth, Truth)) {
    Truth result = neutral;
    for (size_t i = 0; i < e.operands.size() && result != !neutral; ++i) {
      result = combine(result, value_of(e.operands[i]).truth());
    }
    return from_truth(result);
  }

  Datum choice(const Expression& e) {
    const Truth condition = value_of(e.operands[1]).truth();
    return condition ? value_of(e.operands[*condition ? 0 : 2]) : Datum{};
  }

  Datum comprehension(const Expression& e) {
    Datum source = value_of(e.operands[0]);
    if (source.kind != Kind::list && source.kind != Kind::none) return {};
    Datum result = from_list({});
    for (Datum& item : source.items) {
      if (item.kind == Kind::none) continue;
      variables_.push_back(std::move(item));
      const Truth wanted = value_of(e.operands[2]).truth();
      if (wanted == true) result.items.push_back(value_of(e.operands[1]));
      variables_.pop_back();
      if (!wanted) return {};
    }
    return result;
  }

  Datum of_node(const Expression& e) {
    const Node* node = node_;
    if (!e.operands.empty()) {
      Datum owner = compute(e.operands[0]);
      if (owner.kind != Kind::node) return owner.kind == Kind::none ? owner : Datum{};
      node = owner.node;
    }
    if (e.kind == Expression::Kind::node_term) {
      const NodeTerm& term = node_terms()[e.index];
      if (e.operands.empty() || term.ops.contains(node->op)) return term.read(*node, opset_);
    }
    return read_attribute(*node, e.text);
  }

  Datum of_tensor(const Expression& e) {
    const Datum owner = compute(e.operands[0]);
    const TensorTerm& term = tensor_terms()[e.index];
    if (owner.kind == Kind::tensor) return term.read(*owner.tensor);
    if (owner.kind != Kind::none) return {};
    if (term.sort.base != Sort::Base::truth) return none();
    // An omitted operand needs nothing at run time.
    return from_truth(term.name == "constant" || term.name == "weight" || term.name == "static");
  }

  const Node* node_;
  int opset_;
  Strings* found_;
  std::vector<Datum> variables_;
  /// Loops within loops end as unknown rather than run for hours.
  int64_t steps_left_ = 2'000'000;
};

}  // namespace

Datum evaluate(const Expression& expression, const Node& node, int opset, Strings* found) {
  return Evaluator(node, opset, found).value_of(expression);
}

}  // namespace onnxfit::language
