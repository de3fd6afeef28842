#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <utility>

namespace onnxfit {

/// One end of a stream of bytes between two processes. Waiting on it is a checkpoint.
class Pipe {
 public:
  using Clock = std::chrono::steady_clock;
  /// A descriptor, or a handle on Windows.
  using Handle = intptr_t;

  /// The other end has gone.
  struct Closed : std::exception {};
  struct TimedOut : std::exception {};

  /// Our end, and one for a `Process`. Only ours reads, unless it is `duplex`. Throws `Error`.
  static std::pair<Pipe, Pipe> open(bool duplex);
  /// The end that this process was given as its standard input.
  static Pipe inherited();

  /// Leads nowhere.
  Pipe() = default;
  Pipe(Pipe&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}
  ~Pipe();

  [[nodiscard]] Handle handle() const { return handle_; }

  void send(std::span<const std::byte> data) const;
  /// How many bytes came within that time, perhaps none. Nothing once the other end has gone.
  [[nodiscard]] std::optional<size_t> try_receive(std::span<std::byte> buffer, int milliseconds) const;
  /// Waits for at least one byte, and returns how many came.
  [[nodiscard]] size_t receive(std::span<std::byte> buffer, std::optional<Clock::time_point> deadline) const;
  void wait_until_closed() const;

 private:
  static constexpr int checkpoint_milliseconds = 20;
  /// Fewer, larger pieces mean fewer switches between the two processes.
  static constexpr int buffer_bytes = 4 << 20;

  explicit Pipe(Handle handle) : handle_(handle) {}

  Handle handle_ = -1;
};

}  // namespace onnxfit
