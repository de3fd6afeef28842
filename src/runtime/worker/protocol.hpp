#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays.hpp"
#include "platform/socket.hpp"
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

/// Buffered values over a socket. Reading sends what was written.
class Channel {
 public:
  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  /// For reading.
  std::optional<Socket::Clock::time_point> deadline;

  void write_number(uint64_t number);
  void write_text(std::string_view text);
  /// Weights go a piece at a time.
  void write_tensor(const Tensor& tensor);
  void write_tensors(const NamedTensors& tensors);
  void write_options(const SessionOptions& options);
  void write_placement(const Placement& placement);
  void flush();

  uint64_t read_number();
  std::string read_text();
  Tensor read_tensor();
  NamedTensors read_tensors();
  SessionOptions read_options();
  Placement read_placement();

  [[nodiscard]] const Socket& socket() const { return socket_; }

 private:
  void write(std::span<const std::byte> data);
  void read(std::span<std::byte> data);

  Socket socket_;
  std::vector<std::byte> unsent_;
  std::vector<std::byte> received_;
  std::span<const std::byte> unread_;
};

}  // namespace onnxfit::worker
