#include "verify/sizes.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "ops/valid_sizes.hpp"

namespace onnxfit::verification {
namespace {

/// Of each kind of size.
constexpr size_t most_groups = 4;
constexpr size_t most_unequal = 6;
constexpr size_t most_table_lengths = 4;
constexpr int64_t longest_table = 4096;

struct Axis {
  const Value* input;
  size_t index;

  [[nodiscard]] const Dim& size() const { return (*input->type.shape)[index]; }
  [[nodiscard]] bool is_batch() const { return index == 0 && input->rank() > 1; }
  bool operator==(const Axis&) const = default;
};
using Axes = std::vector<Axis>;

/// Each axis with those that it is `alike`.
void add_groups(const Axes& axes, const std::function<bool(const Axis&, const Axis&)>& alike,
                std::vector<Axes>& groups) {
  for (const Axis& axis : axes) {
    if (groups.size() == most_groups) return;
    Axes group;
    std::ranges::copy_if(axes, std::back_inserter(group), [&](const Axis& other) { return alike(axis, other); });
    if (std::ranges::count(groups, group) == 0) groups.push_back(std::move(group));
  }
}

/// Descending. Some models start their positions at 2.
Ints all_table_lengths(const Graph& inferred) {
  std::set<int64_t, std::greater<>> lengths;
  for (const Node* node : inferred.all_nodes()) {
    for (const int64_t length : table_lengths(*node)) {
      if (length <= longest_table) lengths.insert({length, length - 2});
    }
  }
  return {lengths.begin(), lengths.end()};
}

class EdgeSizes {
 public:
  EdgeSizes(const Graph& graph, const InputShapes& usual) : usual_(usual) {
    for (const Value* input : graph.inputs()) {
      for (size_t index = 0; index < input->type.shape.value_or(Shape()).size(); ++index) {
        if (!(*input->type.shape)[index].is_static()) axes_.push_back({input, index});
      }
    }
    std::ranges::stable_partition(axes_, [](const Axis& axis) { return !axis.is_batch(); });
    // Sizes that must agree do not always share a name.
    add_groups(axes_, [&](const Axis& a, const Axis& b) { return size_of(a) == size_of(b); }, groups_);
    add_groups(axes_, [](const Axis& a, const Axis& b) { return a.size() == b.size(); }, groups_);
    seen_.insert(usual);
  }

  void add_short() {
    for (const int64_t size : {1, 2}) add({with(axes_, size)});
    for (const Axes& group : groups_) add({with(group, 1)});
  }

  void add_unequal() {
    size_t count = 0;
    for (const Axis& axis : axes_) {
      const auto shares_name = [&](const Axis& other) { return other != axis && other.size() == axis.size(); };
      if (std::ranges::none_of(axes_, shares_name) || ++count > most_unequal) continue;
      add({with({axis}, 2 * size_of(axis)), with({axis}, 1)});
    }
  }

  void add_empty() {
    for (const Axes& group : groups_) add({with(group, 0)});
  }

  void add_long(const Ints& tables, double growth) {
    for (const Axes& group : groups_) {
      const int64_t usual = size_of(group.front());
      std::vector<InputShapes> shapes;
      for (const int64_t length : group.front().is_batch() ? Ints() : tables) {
        if (length > usual && shapes.size() < 2 * most_table_lengths) shapes.push_back(with(group, length));
      }
      for (const int64_t size : {1056, 288, 96}) {
        const bool suits = size > usual && static_cast<double>(size) <= growth * static_cast<double>(usual);
        if (suits) shapes.push_back(with(group, size));
      }
      add(std::move(shapes), true);
    }
  }

  [[nodiscard]] InputShapes longer(int64_t divisor) const {
    InputShapes shapes = usual_;
    for (const Axis& axis : axes_)
      shapes[axis.input->name][axis.index] += axis.is_batch() ? 0 : size_of(axis) / divisor;
    return shapes;
  }

  std::vector<Alternatives> all;

 private:
  [[nodiscard]] int64_t size_of(const Axis& axis) const { return usual_.at(axis.input->name)[axis.index]; }

  [[nodiscard]] InputShapes with(const Axes& axes, int64_t size) const {
    InputShapes shapes = usual_;
    for (const Axis& axis : axes) shapes[axis.input->name][axis.index] = size;
    return shapes;
  }

  void add(std::vector<InputShapes> shapes, bool are_long = false) {
    std::erase_if(shapes, [&](const InputShapes& each) { return !seen_.insert(each).second; });
    if (!shapes.empty()) all.push_back({std::move(shapes), are_long});
  }

  const InputShapes& usual_;
  Axes axes_;
  /// Axes that change together.
  std::vector<Axes> groups_;
  std::set<InputShapes> seen_;
};

}  // namespace

std::vector<Alternatives> edge_sizes(const Graph& graph, const Graph& inferred, const InputShapes& usual,
                                     double growth) {
  EdgeSizes sizes(graph, usual);
  sizes.add_short();
  sizes.add_unequal();
  sizes.add_long(all_table_lengths(inferred), growth);
  // Last, because they are the likeliest to crash ONNX Runtime.
  sizes.add_empty();
  return std::move(sizes.all);
}

std::vector<InputShapes> slightly_longer(const Graph& graph, const InputShapes& shapes) {
  const EdgeSizes sizes(graph, shapes);
  std::vector<InputShapes> longer{sizes.longer(8), sizes.longer(4)};
  std::erase(longer, shapes);
  return longer;
}

}  // namespace onnxfit::verification
