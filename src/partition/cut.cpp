#include "partition/cut.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/traits.hpp"
#include "partition/stages.hpp"
#include "partition/units.hpp"

namespace onnxfit {
namespace {

constexpr int before = 0;
constexpr int between = 1;
constexpr int after = 2;

using Points = std::vector<CutPoint>;
using Values = std::vector<Value*>;

/// The nodes at which the part between begins for a start point.
std::vector<int> entries_of(const NodeTable& table, const CutPoint& start) {
  if (!start.tensor) return {start.node};
  std::vector<int> readers;
  for (const Use& use : start.tensor->uses()) {
    const int reader = table.index_of(enclosing_node(*use.node, table.graph()));
    if (reader != no_index) readers.push_back(reader);
  }
  return readers;
}

int exit_of(const NodeTable& table, const CutPoint& end) {
  const int node = end.tensor ? table.producer_of(*end.tensor) : end.node;
  if (node == no_index) fail("{} is an input of the model, so nothing can end there", in_quotes(end.name));
  return node;
}

/// The nodes that lie on a path from a start to an end.
std::vector<bool> nodes_between(const NodeTable& table, const Points& starts, const Points& ends) {
  std::vector<bool> from_start(table.size(), starts.empty());
  for (const CutPoint& start : starts) {
    for (const int node : entries_of(table, start)) from_start[node] = true;
  }
  table.mark_descendants(from_start);
  std::vector<bool> to_end(table.size(), ends.empty());
  for (const CutPoint& end : ends) {
    if (!from_start[exit_of(table, end)]) fail("the end {} does not come after any start", in_quotes(end.name));
    to_end[exit_of(table, end)] = true;
  }
  table.mark_ancestors(to_end);

  std::vector<bool> inside;
  for (int i = 0; i < table.size(); ++i) inside.push_back(from_start[i] && to_end[i] && table.is_live(i));
  for (const CutPoint& start : starts) {
    if (std::ranges::none_of(entries_of(table, start), [&](int node) { return inside[node]; })) {
      fail("the start {} does not come before any {}", in_quotes(start.name), ends.empty() ? "node" : "end");
    }
  }
  return inside;
}

std::vector<int> assign_parts(const NodeTable& table, const std::vector<bool>& inside, bool has_ends) {
  std::vector<bool> needed = inside;
  table.mark_ancestors(needed);
  std::vector<int> part_of(table.size(), no_index);
  // The first part that reads each node, directly or through copies.
  std::vector<int> first_reader(table.size(), has_ends ? after : between);
  for (int i = table.size() - 1; i >= 0; --i) {
    if (!table.is_live(i)) continue;
    if (table.is_fixed(i)) {
      if (table.gives_output(i)) part_of[i] = first_reader[i];
    } else if (inside[i]) {
      part_of[i] = between;
    } else {
      part_of[i] = needed[i] || !has_ends ? before : after;
    }
    const int part = part_of[i] == no_index ? first_reader[i] : part_of[i];
    for (const int source : table.sources(i)) first_reader[source] = std::min(first_reader[source], part);
  }
  return part_of;
}

Values tensors_at(const NodeTable& table, const Points& points, bool are_starts) {
  Values tensors;
  for (const CutPoint& point : points) {
    if (point.tensor) {
      tensors.push_back(point.tensor);
    } else if (are_starts) {
      tensors.insert(tensors.end(), table.operands(point.node).begin(), table.operands(point.node).end());
    } else {
      std::ranges::copy_if(table.node(point.node).outputs(), std::back_inserter(tensors),
                           [](const Value* v) { return v && !v->uses().empty(); });
    }
  }
  return tensors;
}

void refuse_missed(const NodeTable& table, const Values& crossing, const Values& named, std::string_view side) {
  const std::unordered_set<const Value*> expected(named.begin(), named.end());
  Strings missed;
  for (const Value* value : crossing) {
    if (!expected.contains(value) && !table.is_fixed(*value)) missed.push_back(value->name);
  }
  if (missed.empty()) return;
  constexpr size_t most_shown = 32;
  const bool one = missed.size() == 1;
  fail("the cut misses a branch: {} still {} at the {}; add {} to the {} nodes, or move the cut",
       quoted_list(missed, most_shown), one ? "crosses" : "cross", side, one ? "it" : "them", side);
}

/// The inputs of the part between, less the model's own that have no way through the part before.
Values read_from_before(const Stage& middle, const Stage& first) {
  if (&middle == &first) return {};
  const std::unordered_set<const Value*> upstream(first.inputs.begin(), first.inputs.end());
  Values values;
  std::ranges::copy_if(middle.inputs, std::back_inserter(values),
                       [&](const Value* v) { return !v->is_input() || upstream.contains(v); });
  return values;
}

/// The outputs of the part between that the part after reads.
Values read_after(const Stage& middle, const Stage& last) {
  const std::unordered_set<const Value*> wanted(last.inputs.begin(), last.inputs.end());
  Values values;
  std::ranges::copy_if(middle.outputs, std::back_inserter(values),
                       [&](const Value* v) { return &middle != &last && wanted.contains(v); });
  return values;
}

/// `first`, then the others of `values`, each once.
Values led_by(Values first, const Values& values) {
  first.insert(first.end(), values.begin(), values.end());
  std::unordered_set<const Value*> seen;
  std::erase_if(first, [&](const Value* value) { return !seen.insert(value).second; });
  return first;
}

/// Puts the tensors that the user named first, in the user's order, and gives every end as an output.
void order_interface(Stage& middle, Values starts, const Values& ends) {
  const std::unordered_set<const Value*> inputs(middle.inputs.begin(), middle.inputs.end());
  std::erase_if(starts, [&](const Value* value) { return !inputs.contains(value); });
  middle.inputs = led_by(starts, middle.inputs);
  middle.outputs = led_by(ends, middle.outputs);
}

void type_boundaries(const CanonicalModel& imported, Partition& partition) {
  std::unordered_map<std::string_view, const Value*> inferred;
  for (const Stage& stage : partition.stages) {
    for (const Value* value : stage.outputs) inferred.emplace(value->name, value);
  }
  for (const Node* node : imported.graph->nodes()) {
    for (const Value* output : node->outputs()) {
      if (const auto found = output ? inferred.find(output->name) : inferred.end(); found != inferred.end())
        found->second = output;
    }
  }
  for (const Stage& stage : partition.stages) {
    for (Value* value : stage.outputs) {
      const bool declared = value->is_output() && (value->type.shape || !value->type.opaque.empty());
      if (declared || !value->producer()) continue;
      value->type = inferred.at(value->name)->type;
      if (!is_typed_tensor(value->type) && !value->is_output()) {
        fail("cannot cut at {}, because it is {}; move the cut", in_quotes(value->name),
             value->type.opaque.empty() ? "of unknown type" : "not a tensor");
      }
    }
  }
}

void note_split_groups(const Stage& middle, Strings& notes) {
  const auto quantizes = [](const Use& use) { return has(use.node, Trait::quantize); };
  Strings names;
  for (const auto* values : {&middle.inputs, &middle.outputs}) {
    for (const Value* value : *values) {
      if (!value->producer() || value->is_output()) continue;
      if (has(value->producer(), Trait::dequantize) || std::ranges::any_of(value->uses(), quantizes)) {
        names.push_back(value->name);
      }
    }
  }
  if (names.empty()) return;
  notes.push_back(fmt::format(
      "The cut at {} parts an operator from its quantization. To keep them together, cut after a QuantizeLinear.",
      quoted_list(names)));
}

}  // namespace

Partition cut(FileModel& written, const CanonicalModel& imported, const CutPoints& points) {
  if (points.start.empty() && points.end.empty()) fail("a cut needs start nodes, end nodes or both");
  const NodeTable table(*written.graph);
  const Points starts = find_cut_points(written, table, points.start);
  const Points ends = find_cut_points(written, table, points.end);
  const std::vector<int> part_of = assign_parts(table, nodes_between(table, starts, ends), !ends.empty());

  Partition partition{assemble_stages(table, part_of, {Place::host, Place::device, Place::host})};
  Stage& middle = *std::ranges::find(partition.stages, Place::device, &Stage::place);
  const Values start_tensors = tensors_at(table, starts, true);
  const Values end_tensors = tensors_at(table, ends, false);
  refuse_missed(table, read_from_before(middle, partition.stages.front()), start_tensors, "start");
  refuse_missed(table, read_after(middle, partition.stages.back()), end_tensors, "end");
  const bool only_outputs = std::ranges::all_of(end_tensors, &Value::is_output);
  if (partition.stages.size() > 1 || !only_outputs) order_interface(middle, start_tensors, end_tensors);

  type_boundaries(imported, partition);
  note_split_groups(middle, partition.notes);
  note_unknown_ranks(partition);
  return partition;
}

}  // namespace onnxfit
