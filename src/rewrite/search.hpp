#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/goals.hpp"
#include "rewrite/obstacle.hpp"

namespace onnxfit {

/// What a plan may leave illegal.
enum class LegalizeMode : uint8_t {
  /// Nothing.
  full,
  /// Adapters, in the hope that they cancel against their neighbours'.
  adapters,
  /// Those, and a few light nodes for the host.
  host,
};

/// How to make one illegal node legal.
struct RewritePlan {
  static constexpr double impossible = std::numeric_limits<double>::infinity();
  /// A null rule leaves the node as it is.
  using RuleByKey = std::unordered_map<std::string, const Rule*>;

  double cost = impossible;
  /// The first step; null if the node is to stay as it is.
  const Rule* rule = nullptr;
  /// The steps for all the illegal nodes on the way.
  RuleByKey by_exact_key;
  RuleByKey by_coarse_key;
  /// Without a first step: each rule that was tried, what blocked it, and any limit that the search met.
  std::vector<Obstacle::Route> routes;
  /// A node on the way was refused for the opset alone, so another opset may do better.
  bool met_opset_limits = false;
  /// The search failed, and no rule made a single legal node.
  bool hopeless = false;
};

/// A first step that did not work as planned.
struct Rejection {
  const Rule* rule = nullptr;
  std::string reason;
};

/// The cheapest plan that a bounded best-first search (AO*) finds. Every search starts afresh, and counts the work of
/// a step whether or not `goals` has it already. So the result depends on nothing that was searched before.
RewritePlan search_plan(Goals& goals, Goal& root, LegalizeMode mode, std::span<const Rejection> rejections = {});

/// The plan that takes, for each shape class, the rule that `model` takes. It has no routes.
RewritePlan follow_plan(Goals& goals, Goal& root, LegalizeMode mode, const RewritePlan& model);

}  // namespace onnxfit
