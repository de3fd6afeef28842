#pragma once

#include <cstdint>
#include <vector>

namespace onnxfit {

/// A minimum cut of a directed graph, by first-in first-out push-relabel. Unlike augmenting paths,
/// that stays near-linear on a long chain with many small side branches.
class MinCut {
 public:
  static constexpr int source = 0;
  static constexpr int sink = 1;
  /// For an edge that is never cut. It may not touch the source or the sink, and all other
  /// capacities together must be smaller.
  static constexpr int64_t uncuttable = int64_t{1} << 62U;

  /// Which side gets the vertices that cost the same on both.
  enum class Ties : uint8_t { to_source, to_sink };

  explicit MinCut(Ties ties) : reversed_(ties == Ties::to_sink) {}

  int add_vertex();
  /// Costs `capacity` if `from` is on the source's side and `to` is not.
  void add_edge(int from, int to, int64_t capacity);
  /// Whether each vertex is on the source's side.
  std::vector<bool> solve();

 private:
  /// Arcs 2k and 2k + 1 are each other's reverse.
  struct Arc {
    int to;
    int next;
    int64_t room;
  };
  struct Vertex {
    int first_arc = -1;
    int current_arc = -1;
    /// At most the distance to the sink.
    int height = 0;
    int64_t excess = 0;
  };

  [[nodiscard]] int unreachable() const { return static_cast<int>(vertices_.size()); }
  /// Returns the vertices that can reach the goal, nearest first.
  std::vector<int> measure_heights(int origin, int goal);
  /// Retires trapped flow, which would else climb step by step, and carries the rest as far as it goes.
  void sweep(int origin, int goal);
  void push_downhill(int vertex);
  void push(int from, int arc, int64_t amount);
  void discharge(int vertex);

  bool reversed_;
  std::vector<Vertex> vertices_{2};
  std::vector<Arc> arcs_;
  std::vector<int> active_;
  size_t work_ = 0;
};

}  // namespace onnxfit
