#include "platform/pipe.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "platform/files.hpp"

namespace onnxfit {
namespace {

bool wait_for(Pipe::Handle handle, short event, int milliseconds) {
  pollfd end{.fd = static_cast<int>(handle), .events = event};
  return poll(&end, 1, milliseconds) > 0;
}

/// No child process inherits them.
bool connect_ends(int* ends, bool duplex) {
#ifdef __APPLE__
  if ((duplex ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) != 0) return false;
  // There, only this keeps `send` from waiting.
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
  return (duplex ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC)) == 0;
#endif
}

}  // namespace

// A socket would do for both, but a script that writes to /dev/stderr cannot open one.
std::pair<Pipe, Pipe> Pipe::open(bool duplex) {
  std::array<int, 2> ends{};
  if (!connect_ends(ends.data(), duplex)) fail("cannot connect to another process: {}", last_error());
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  return {Pipe(ends[0]), Pipe(ends[1])};
}

Pipe Pipe::inherited() { return Pipe(STDIN_FILENO); }

Pipe::~Pipe() {
  if (handle_ >= 0) close(static_cast<int>(handle_));
}

void Pipe::send(std::span<const std::byte> data) const {
  while (!data.empty()) {
    const ssize_t sent = ::send(static_cast<int>(handle_), data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) throw Closed();
    if (sent > 0) data = data.subspan(static_cast<size_t>(sent));
    if (sent < 0) wait_for(handle_, POLLOUT, checkpoint_milliseconds);
    checkpoint();
  }
}

std::optional<size_t> Pipe::try_receive(std::span<std::byte> buffer, int milliseconds) const {
  if (!wait_for(handle_, POLLIN, milliseconds)) return 0;
  const ssize_t received = read(static_cast<int>(handle_), buffer.data(), buffer.size());
  if (received < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  return received > 0 ? std::optional<size_t>(received) : std::nullopt;
}

void Pipe::wait_until_closed() const {
  while (!wait_for(handle_, POLLHUP, -1)) {
  }
}

}  // namespace onnxfit
