// The partitioner against brute force, and on graphs too large for anything but linear time.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <random>
#include <set>

#include "partition/min_cut.hpp"
#include "partition/partition.hpp"

namespace onnxfit {
namespace {

// The device runs the heavy and the light operator.
constexpr OpId heavy = "MatMul";
constexpr OpId light = "Sum";
constexpr OpId refused = "Max";

bool runs(const Node& node) { return node.op != refused; }

Partition split(const Model& model, const PartitionOptions& options = {}) {
  static const Target target = Target::load("");
  return partition(model, target, runs, options);
}

class Sketch {
 public:
  Sketch() { input = &model.graph->add_input("x", {DType::float32, Shape{1}}); }

  Value* add(OpId op, std::vector<Value*> operands, int64_t size = 1) const {
    Value& value =
        model.graph->add_node(op, std::move(operands)).add_output("t" + std::to_string(model.graph->node_count()));
    value.type = {DType::float32, Shape{size}};
    return &value;
  }
  /// Makes an output of all that nothing reads.
  const Model& finish() const {
    for (const Node* node : model.graph->nodes()) {
      if (node->output()->uses().empty()) model.graph->add_output(*node->output());
    }
    return model;
  }

  CanonicalModel model;
  Value* input;
};

CanonicalModel random_model(std::mt19937& random, const std::vector<OpId>& ops) {
  Sketch sketch;
  std::vector<Value*> values{sketch.input};
  for (auto count = 1 + (random() % 10); count > 0; --count) {
    std::vector<Value*> operands{values[values.size() - 1 - (random() % std::min<size_t>(values.size(), 3))]};
    if (random() % 2 == 0) operands.push_back(values[random() % values.size()]);
    values.push_back(sketch.add(ops[random() % ops.size()], operands, 1 + (random() % 9)));
  }
  sketch.finish();
  return std::move(sketch.model);
}

/// Device stages, all stages, and the elements that cross.
using Score = std::tuple<size_t, size_t, int64_t>;

/// Checks that every stage has what it reads, and that every node runs once and where it may.
Score score_of(const Model& model, const Partition& plan) {
  std::set<const Value*> given(model.graph->inputs().begin(), model.graph->inputs().end());
  std::set<const Value*> crossing;
  size_t nodes = 0;
  for (const Stage& stage : plan.stages) {
    std::set<const Value*> local(stage.inputs.begin(), stage.inputs.end());
    for (const Value* input : stage.inputs) {
      EXPECT_TRUE(given.contains(input));
      if (!input->is_input()) crossing.insert(input);
    }
    for (const Node* node : stage.nodes) {
      EXPECT_TRUE(std::ranges::all_of(node->inputs(), [&](const Value* v) { return local.contains(v); }));
      EXPECT_TRUE(stage.place == Place::host || runs(*node));
      local.insert(node->output());
    }
    for (const Value* output : stage.outputs) EXPECT_TRUE(local.contains(output));
    given.insert(stage.outputs.begin(), stage.outputs.end());
    nodes += stage.nodes.size();
  }
  for (const Value* output : model.graph->outputs()) EXPECT_TRUE(given.contains(output));
  EXPECT_EQ(nodes, model.graph->node_count());
  int64_t elements = 0;
  for (const Value* value : crossing) elements += value->dims()->front();
  return {plan.device_stage_count(), plan.stages.size(), elements};
}

/// Tries every way to lay the nodes into a row of stages that take turns between the two places.
class BruteForce {
 public:
  explicit BruteForce(const Model& model) : nodes_(model.graph->nodes()) {
    for (const Node* node : nodes_) {
      std::vector<size_t>& sources = sources_.emplace_back();
      for (const Value* operand : node->inputs()) {
        if (operand->producer()) sources.push_back(std::ranges::find(nodes_, operand->producer()) - nodes_.begin());
      }
    }
  }

  /// Rows are tried in order of device stages, then of length, so the first that works is the best.
  Score best() {
    for (int devices = 0;; ++devices) {
      for (int length = std::max((2 * devices) - 1, 1); length <= (2 * devices) + 1; ++length) {
        for (first_ = 0; first_ < 2; ++first_) {
          end_ = first_ + length;
          if (end_ / 2 == devices) place_next();
        }
        if (cheapest_) return {devices, length, *cheapest_};
      }
    }
  }

 private:
  void place_next() {
    const size_t node = slots_.size();
    if (node == nodes_.size()) return record();
    int least = first_;
    for (const size_t source : sources_[node]) least = std::max(least, slots_[source]);
    for (int slot = least; slot < end_; ++slot) {
      if (nodes_[node]->op == (slot % 2 == 0 ? heavy : refused)) continue;
      slots_.push_back(slot);
      place_next();
      slots_.pop_back();
    }
  }

  void record() {
    unsigned crossed = 0;
    int64_t elements = 0;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const size_t source : sources_[node]) {
        if (slots_[source] == slots_[node] || (crossed >> source & 1U) != 0) continue;
        crossed |= 1U << source;
        elements += nodes_[source]->output()->type.shape->front().value();
      }
    }
    cheapest_ = std::min(cheapest_.value_or(elements), elements);
  }

  std::vector<Node*> nodes_;
  std::vector<std::vector<size_t>> sources_;
  std::vector<int> slots_;
  int first_ = 0;
  int end_ = 0;
  std::optional<int64_t> cheapest_;
};

bool has_heavy(const Model& model) {
  return std::ranges::any_of(model.graph->nodes(), [](const Node* node) { return node->op == heavy; });
}

TEST(RandomGraphs, HaveTheFewestStagesAndTheCheapestSingleCut) {
  std::mt19937 random(1);
  std::map<size_t, int> lengths;
  int costlier = 0;
  for (int seed = 0; seed < 4000; ++seed) {
    const Model model =
        random_model(random, seed % 2 == 0 ? std::vector{heavy, refused} : std::vector{heavy, refused, light});
    const auto [devices, stages, elements] = score_of(model, split(model));
    if (!has_heavy(model)) continue;
    const auto [least_devices, least_stages, least_elements] = BruteForce(model).best();
    ASSERT_EQ(devices, least_devices) << seed;
    ASSERT_EQ(stages, least_stages) << seed;
    ASSERT_TRUE(stages > 2 || elements == least_elements) << seed;
    ++lengths[stages];
    if (elements != least_elements) ++costlier;
  }
  // Longer rows are cut one stage at a time, which rarely misses the optimum.
  EXPECT_LT(costlier, 10);
  for (size_t stages = 1; stages <= 6; ++stages) EXPECT_GT(lengths[stages], 10) << stages;
}

TEST(RandomGraphs, KeepToALimitOnDeviceStages) {
  std::mt19937 random(2);
  for (int seed = 0; seed < 1000; ++seed) {
    const CanonicalModel model = random_model(random, {heavy, refused, light});
    const size_t most = seed % 3;
    const size_t devices = std::get<0>(score_of(model, split(model, {.max_device_stages = most})));
    ASSERT_EQ(devices, std::min(most, split(model).device_stage_count())) << seed;
  }
}

TEST(RandomGraphs, KeepOneIslandWhenNothingIsHeavy) {
  std::mt19937 random(3);
  for (int seed = 0; seed < 500; ++seed) {
    const CanonicalModel model = random_model(random, {light, refused});
    const bool any = std::ranges::any_of(model.graph->nodes(), [](const Node* node) { return runs(*node); });
    ASSERT_EQ(std::get<0>(score_of(model, split(model))), any ? 1 : 0) << seed;
  }
}

TEST(MinCut, FindsTheCheapestCutWithTiesOnTheAskedSide) {
  std::mt19937 random(4);
  constexpr int count = 7;
  for (int seed = 0; seed < 500; ++seed) {
    const bool to_source = seed % 2 == 0;
    MinCut cut(to_source ? MinCut::Ties::to_source : MinCut::Ties::to_sink);
    for (int i = 2; i < count; ++i) cut.add_vertex();
    std::vector<std::array<unsigned, 3>> edges(14);
    for (auto& edge : edges) {
      edge = {unsigned(random() % count), unsigned(random() % count), unsigned(random() % 5)};
      cut.add_edge(edge[0], edge[1], edge[2]);
    }
    std::tuple<unsigned, int, unsigned> best{1000, 0, 0};
    for (unsigned side = 1; side < 1U << count; side += 4) {
      unsigned cost = 0;
      for (const auto& [from, to, capacity] : edges) cost += (side >> from & ~side >> to & 1U) * capacity;
      best = std::min(best, {cost, to_source ? -std::popcount(side) : std::popcount(side), side});
    }
    const std::vector<bool> found = cut.solve();
    for (unsigned i = 0; i < count; ++i) ASSERT_EQ(found[i], (std::get<2>(best) >> i & 1U) != 0) << seed;
  }
}

constexpr int large = 20'000;

TEST(LargeGraphs, AChainIsCutAtItsNarrowestPoint) {
  const Sketch sketch;
  Value* last = sketch.add(heavy, {sketch.input}, large);
  for (int i = 1; i < large; ++i) last = sketch.add(light, {last}, 1 + std::abs(i - (large / 2)));
  sketch.add(refused, {last});
  EXPECT_EQ(split(sketch.finish()).stages.at(0).outputs.at(0)->dims(), Ints{1});
}

TEST(LargeGraphs, ACombPassesItsTeeth) {
  const Sketch sketch;
  Value* spine = sketch.add(heavy, {sketch.input}, large);
  std::vector<Value*> teeth;
  for (int i = 0; i < large / 2; ++i) {
    spine = sketch.add(light, {spine}, large);
    teeth.push_back(sketch.add(light, {spine}));
  }
  sketch.add(refused, teeth);
  EXPECT_EQ(split(sketch.finish()).stages.at(0).outputs, teeth);
}

TEST(LargeGraphs, ALadderIsCutAtItsNarrowestRung) {
  const Sketch sketch;
  std::vector<Value*> rung{sketch.add(heavy, {sketch.input}, 4 * large)};
  for (int i = large / 2; i > 0; --i) rung = {sketch.add(light, rung, i), sketch.add(light, rung, i)};
  sketch.add(refused, rung);
  EXPECT_EQ(split(sketch.finish()).stages.at(0).outputs, rung);
}

TEST(LargeGraphs, AFanWaitsAcrossThousandsOfStages) {
  const Sketch sketch;
  std::vector<Value*> fan;
  for (int i = 0; i < large / 2; ++i) fan.push_back(sketch.add(light, {sketch.input}, 100));
  Value* last = sketch.input;
  for (int i = 0; i < large / 4; ++i) last = sketch.add(refused, {sketch.add(heavy, {last})});
  fan.push_back(last);
  sketch.add(heavy, fan);
  const Partition plan = split(sketch.finish());
  EXPECT_EQ(plan.stages.size(), (large / 2) + 1);
  EXPECT_EQ(plan.stages.back().inputs.size(), 2);
}

}  // namespace
}  // namespace onnxfit
