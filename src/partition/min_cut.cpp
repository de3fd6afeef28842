#include "partition/min_cut.hpp"

#include <algorithm>
#include <utility>

#include "base/progress.hpp"

namespace onnxfit {

int MinCut::add_vertex() {
  vertices_.emplace_back();
  return static_cast<int>(vertices_.size()) - 1;
}

void MinCut::add_edge(int from, int to, int64_t capacity) {
  // The search finds the smallest far side. For the smallest near side, it runs from the sink.
  if (reversed_) std::swap(from, to);
  const auto arc = static_cast<int>(arcs_.size());
  arcs_.push_back({to, std::exchange(vertices_[from].first_arc, arc), capacity});
  arcs_.push_back({from, std::exchange(vertices_[to].first_arc, arc + 1), 0});
}

std::vector<int> MinCut::measure_heights(int origin, int goal) {
  for (Vertex& vertex : vertices_) {
    vertex.height = unreachable();
    vertex.current_arc = vertex.first_arc;
  }
  vertices_[goal].height = 0;
  std::vector<int> reached{goal};
  for (size_t i = 0; i < reached.size(); ++i) {
    const Vertex& vertex = vertices_[reached[i]];
    for (int arc = vertex.first_arc; arc >= 0; arc = arcs_[arc].next) {
      const int other = arcs_[arc].to;
      if (other == origin || arcs_[arc ^ 1].room == 0 || vertices_[other].height != unreachable()) continue;
      vertices_[other].height = vertex.height + 1;
      reached.push_back(other);
    }
  }
  work_ = 0;
  return reached;
}

void MinCut::sweep(int origin, int goal) {
  const std::vector<int> nearest_first = measure_heights(origin, goal);
  for (size_t i = nearest_first.size() - 1; i > 0; --i) push_downhill(nearest_first[i]);
}

void MinCut::push(int from, int arc, int64_t amount) {
  const int to = arcs_[arc].to;
  if (amount > 0 && vertices_[to].excess == 0 && to != source && to != sink) active_.push_back(to);
  arcs_[arc].room -= amount;
  arcs_[arc ^ 1].room += amount;
  vertices_[from].excess -= amount;
  vertices_[to].excess += amount;
}

void MinCut::push_downhill(int index) {
  Vertex& vertex = vertices_[index];
  while (vertex.excess > 0 && vertex.current_arc >= 0) {
    ++work_;
    const int arc = vertex.current_arc;
    if (vertices_[arcs_[arc].to].height < vertex.height) push(index, arc, std::min(vertex.excess, arcs_[arc].room));
    if (vertex.excess > 0) vertex.current_arc = arcs_[arc].next;
  }
}

void MinCut::discharge(int index) {
  Vertex& vertex = vertices_[index];
  while (vertex.height < unreachable()) {
    push_downhill(index);
    if (vertex.excess == 0) return;
    vertex.height = unreachable();
    vertex.current_arc = vertex.first_arc;
    for (int arc = vertex.first_arc; arc >= 0; arc = arcs_[arc].next) {
      if (arcs_[arc].room > 0) vertex.height = std::min(vertex.height, vertices_[arcs_[arc].to].height + 1);
    }
  }
}

std::vector<bool> MinCut::solve() {
  const int origin = reversed_ ? sink : source;
  const int goal = reversed_ ? source : sink;
  for (int arc = vertices_[origin].first_arc; arc >= 0; arc = arcs_[arc].next) push(origin, arc, arcs_[arc].room);
  sweep(origin, goal);
  while (!active_.empty()) {
    checkpoint();
    for (const int vertex : std::exchange(active_, {})) discharge(vertex);
    if (work_ > arcs_.size()) sweep(origin, goal);
  }
  measure_heights(origin, goal);

  std::vector<bool> with_source;
  for (const Vertex& vertex : vertices_) with_source.push_back((vertex.height == unreachable()) != reversed_);
  return with_source;
}

}  // namespace onnxfit
