// Casts that cancel, and operators that only pass a value on.
#include "ops/patterns/matcher.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Whether casting to `type` keeps every element.
bool survives(const Value& value, DType type) {
  const DType own = value.dtype();
  if (own == type) return true;
  if (is_float(own) && is_float(type) && bit_width(type) > bit_width(own)) return true;
  // NaN becomes true. What integer it becomes, ONNX leaves open.
  if (type == DType::boolean && special_values_of(value).nan >= Presence::from_input) return false;
  return holds_whole_numbers(type, range_of(value));
}

/// The operand of the Cast that feeds this one, if all three types are plain numbers.
Value* before_both_casts(const Node& root) {
  static const Capture x;
  static constexpr auto is_plain = [](const Value& value) { return is_arithmetic(value.dtype()); };
  static const Matcher pattern =
      unary("Cast", unary("Cast", x(Matcher().when(is_plain))).when(is_plain)).when(is_plain);
  return pattern.match(root.output())[x];
}

Outcome cast_chain(const Node& root, Builder& b) {
  const DType type = root.output()->dtype();
  if (type != DType::undefined && root.input(0)->dtype() == type) return b.input(0);
  Value* source = before_both_casts(root);
  if (!source) return decline("it does not follow a Cast");
  const DType between = root.input(0)->dtype();
  if (!survives(*source, between)) return decline("the first Cast may change values");
  // Out of range, an integer wraps but a float does not.
  if (is_integer(type) && is_float(source->dtype()) != is_float(between) && !survives(*source, type)) {
    return decline("the second Cast may overflow");
  }
  return cast(b.use(source), type);
}

Outcome mask_round_trip_without_nan(const Node& root, Builder& b) {
  Value* source = before_both_casts(root);
  if (!source || root.input(0)->dtype() != DType::boolean || survives(*source, DType::boolean) ||
      !holds_whole_numbers(DType::boolean, range_of(*source))) {
    return decline("it does not end a round trip of 0, 1 and NaN through booleans");
  }
  return cast(b.use(source), root.output()->dtype());
}

Outcome cast_pair_via_arithmetic(const Node& root, Builder& b) {
  Value* source = before_both_casts(root);
  if (!source || !is_float(source->dtype()) || !is_float(root.output()->dtype())) {
    return decline("it does not end a round trip from floats");
  }
  const Expr x = accept(Types::floats, b.use(source));
  const DType between = root.input(0)->dtype();
  const Range range = bounds(x);
  if (between == DType::boolean) {
    if (range.whole && !may_be_nan(x)) return cast(at_most(abs(x), 1), root.output()->dtype());
    return cast(1 - indicator(binary("Equal", x, 0), x.dtype()), root.output()->dtype());
  }
  require(is_integer(between), "it must pass through integers or booleans");
  // ONNX leaves a Cast of a float outside the integer's range undefined, but narrow types wrap in practice.
  require((bit_width(between) >= 32 && !is_unsigned(between)) ||
              range.within(lowest_value(between), highest_value(between)),
          "the values must provably fit the integer type");
  if (range.whole) return cast(x, root.output()->dtype());
  return cast(range.low >= 0 ? floor(x) : floor(relu(x)) - floor(relu(-x)), root.output()->dtype());
}

Outcome dropout_in_inference(const Node& root, Builder& b) {
  const auto is_zero = [&](size_t slot) { return root.input(slot) && root.input(slot)->scalar() == 0; };
  if (root.input(2) && !is_zero(2) && !is_zero(1)) return decline("it may be in training mode");
  if (!root.is_output_used(1)) return b.input(0);
  return Exprs{b.input(0), b.fill(root.output(1)->dtype(), b.input(0).shape(), 1)};
}

}  // namespace

void add_cast_rules(Rules& rules) {
  constexpr std::string_view mask_or_nan =
      "(float[N,3] x) => (y) { s = Sign(x) r = Relu(s) m = Cast<to = 9>(r) y = Cast<to = 1>(m) }";
  rules.push_back({
      .name = "cast-chain",
      .roots = "Cast",
      .kind = Rule::Kind::cleanup,
      .accuracy = Accuracy::exact,
      .identity =
          "Cast(Cast(x)) = Cast(x) where the first provably keeps every value, and a Cast to the same type is x",
      .fires = {"(bool[N,3] m) => (y) { x = Cast<to = 7>(m) y = Cast<to = 1>(x) }",
                "(float[N,3] x) => (y) { d = Cast<to = 11>(x) y = Cast<to = 1>(d) }",
                "(int8[N,3] nx) => (y) { x = Cast<to = 1>(nx) s = Sign(x) r = Relu(s) m = Cast<to = 9>(r) y = Cast<to "
                "= 1>(m) }",
                "(float[N,3] x) => (y) { y = Cast<to = 1>(x) }"},
      .declines = {"(float[3] x) => (y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }",
                   "(int64[3] x) => (y) { i = Cast<to = 6>(x) y = Cast<to = 7>(i) }",
                   "(int32[3] x) => (y) { f = Cast<to = 1>(x) y = Cast<to = 6>(f) }",
                   "(int8[3] x) => (y) { m = Cast<to = 9>(x) y = Cast<to = 3>(m) }", mask_or_nan},
      .build = cast_chain,
  });
  rules.push_back({
      .name = "cast-chain-without-nan",
      .roots = "Cast",
      .kind = Rule::Kind::cleanup,
      .accuracy = Accuracy::approximate,
      .identity = "The same for 0 and 1 that pass through booleans: wrong only where x is NaN",
      .fires = {mask_or_nan},
      .declines = {"(float[3] x) => (y) { m = Cast<to = 9>(x) y = Cast<to = 1>(m) }"},
      .build = mask_round_trip_without_nan,
  });
  rules.push_back({
      .name = "half-round-trip",
      .roots = "Cast",
      .kind = Rule::Kind::fusion,
      .identity = "float32 values stay float32 between operators that were float16, and are rounded less",
      .fires = {"(float16[N,3] h) => (y) { x = Cast<to = 1>(h) r = Relu(x) g = Cast<to = 10>(r) y = Cast<to = 1>(g) }"},
      .declines = {"(float[3] x) => (y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Value* source = before_both_casts(n);
        const DType between = n.input(0)->dtype();
        if (!source || source->dtype() != DType::float32 || n.output()->dtype() != DType::float32 ||
            !is_float(between) || bit_width(between) != 16) {
          return decline("it does not end a round trip through 16-bit floats");
        }
        return b.use(source);
      },
  });
  rules.push_back({
      .name = "cast-pair-via-arithmetic",
      .roots = "Cast",
      .kind = Rule::Kind::fusion,
      .identity = "A float cast to an integer and back is truncated; to a boolean and back, it is [x != 0]",
      .fires = {"(float[N,8] x) => (y) { m = Cast<to = 9>(x) y = Cast<to = 1>(m) }",
                "(float[N,8] x) => (y) { f = Floor(x) m = Cast<to = 9>(f) y = Cast<to = 1>(m) }",
                "(int64[N,8] ni) => (y) { x = Cast<to = 1>(ni) m = Cast<to = 9>(x) y = Cast<to = 1>(m) }",
                "(float[N,8] x) => (y) <float lo = {-99}, float hi = {99}> "
                "{ c = Clip(x, lo, hi) i = Cast<to = 3>(c) y = Cast<to = 1>(i) }"},
      .declines = {"(float[3] x) => (y) { i = Cast<to = 2>(x) y = Cast<to = 1>(i) }"},
      .build = cast_pair_via_arithmetic,
  });
  rules.push_back({
      .name = "cast-like-via-cast",
      .roots = "CastLike",
      .kind = Rule::Kind::cleanup,
      .accuracy = Accuracy::exact,
      .identity = "CastLike(x, t) = Cast(x) to the type of t",
      .fires = {"(float[N,3] x, double[1] t) => (y) { y = CastLike(x, t) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        Attributes attributes = n.attributes;
        attributes.set({"to", b.input(1).dtype()});
        return unary("Cast", b.input(0), attributes);
      },
  });
  rules.push_back({
      .name = "cast-via-comparison",
      .roots = "Cast",
      .accuracy = Accuracy::exact,
      .identity = "A Cast to booleans is Not(x = 0), and one from booleans is Where(x, 1, 0)",
      .fires = {"(float[N,3] x) => (y) { y = Cast<to = 9>(x) }", "(bool[N,3] m) => (y) { y = Cast<to = 7>(m) }"},
      .declines = {"(float[3] x) => (y) { y = Cast<to = 6>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = b.input(0);
        const DType type = n.output()->dtype();
        if (type == DType::boolean) return negation(binary("Equal", accept(Types::numbers, x), 0));
        require(x.dtype() == DType::boolean && is_arithmetic(type), "it must be to or from booleans");
        return where(x, accept(Types::signed_numbers, b.scalar(type, 1)), b.scalar(type, 0));
      },
  });
  rules.push_back({
      .name = "dropout-in-inference",
      .roots = "Dropout",
      .kind = Rule::Kind::cleanup,
      .accuracy = Accuracy::exact,
      .identity = "Outside training, Dropout(x) = x with a mask that is all true",
      .fires = {"(float[N,3] x) => (y) { y = Dropout(x) }",
                "(float[N,3] x) => (y, m) <float r = {0.3}> { y, m = Dropout(x, r) }"},
      .declines = {"(float[3] x, bool t) => (y) <float r = {0.3}> { y = Dropout(x, r, t) }"},
      .build = dropout_in_inference,
  });
}

}  // namespace onnxfit::math
