#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <utility>

namespace onnxfit {

/// One end of a stream of bytes between two processes. Waiting on it is a checkpoint.
class Socket {
 public:
  using Clock = std::chrono::steady_clock;

  /// The other end has gone.
  struct Closed : std::exception {};
  struct TimedOut : std::exception {};

  /// Two connected ends. Throws `Error`.
  static std::pair<Socket, Socket> connect();
  /// The end that this process was given as its standard input.
  static Socket inherited();

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void send(std::span<const std::byte> data) const;
  /// Waits for at least one byte, and returns how many came.
  [[nodiscard]] size_t receive(std::span<std::byte> buffer, std::optional<Clock::time_point> deadline) const;
  void wait_until_closed() const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  void wait_for(short event) const;

  int descriptor_;
};

}  // namespace onnxfit
