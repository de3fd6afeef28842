#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <tuple>
#include <vector>

#include "platform/pipe.hpp"
#include "runtime/session.hpp"

/// What onnxfit and its worker process say to each other. Both come from one build.
namespace onnxfit::worker {

enum class Request : uint8_t {
  /// Session, options, model, and its weights' names and keys. The worker answers with the positions of the
  /// weights that no other session has, and gets those. It replies with the converted opset and the placement.
  load,
  /// Session, memory limit, inputs. It replies with the outputs and the bytes that the run allocated.
  run,
  /// Session. There is no reply.
  release,
};

/// Starts each reply, and the worker's life. A failure is followed by its message alone.
enum class Reply : uint8_t { done, error, unsupported, over_memory_limit, out_of_memory };

/// The worker's exit status where it cannot reply.
inline constexpr int out_of_memory_status = 71;

/// The members of a struct, in the order in which they are sent.
inline auto fields(SessionOptions& o) {
  return std::tie(o.optimize, o.threads, o.provider, o.library, o.provider_library, o.provider_options,
                  o.emulator_options, o.must_know_placement);
}
inline auto fields(Placement& placement) { return std::tie(placement.cpu_nodes, placement.without_chip); }
template <typename First, typename Second>
auto fields(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Buffered values over a pipe: numbers, tensors, structs with `fields`, and containers of those. Reading sends what
/// was written.
class Channel {
 public:
  explicit Channel(Pipe pipe) : pipe_(std::move(pipe)) {}

  /// For reading.
  std::optional<Pipe::Clock::time_point> deadline;

  template <typename... Values>
  void write(const Values&... values) {
    (put(values), ...);
  }

  template <typename T>
  T read() {
    T value{};
    get(value);
    return value;
  }

  [[nodiscard]] const Pipe& pipe() const { return pipe_; }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      // One width for all, so that the two sides need not agree on it.
      const auto wide = static_cast<uint64_t>(value);
      put_bytes(std::as_bytes(std::span(&wide, 1)));
    } else if constexpr (std::ranges::range<T>) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else {
      std::apply([&](const auto&... each) { write(each...); }, fields(const_cast<T&>(value)));
    }
  }

  template <typename T>
  void get(T& value) {
    if constexpr (Number<T>) {
      uint64_t wide = 0;
      get_bytes(std::as_writable_bytes(std::span(&wide, 1)));
      value = static_cast<T>(wide);
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto& entry : read<std::vector<std::pair<std::string, typename T::mapped_type>>>())
        value.insert(std::move(entry));
    } else if constexpr (std::ranges::range<T>) {
      value.resize(read<size_t>());
      for (auto& element : value) get(element);
    } else {
      std::apply([&](auto&... each) { (get(each), ...); }, fields(value));
    }
  }

  void put(const std::string& text);
  void get(std::string& text);
  /// Weights go a piece at a time.
  void put(const Tensor& tensor);
  void get(Tensor& tensor);
  void put_bytes(std::span<const std::byte> data);
  void get_bytes(std::span<std::byte> data);
  void flush();

  Pipe pipe_;
  std::vector<std::byte> unsent_;
  std::vector<std::byte> received_;
  std::span<const std::byte> unread_;
};

/// All that the worker process does: answers the requests on its standard input, and ends when that closes.
[[noreturn]] void serve();

}  // namespace onnxfit::worker
