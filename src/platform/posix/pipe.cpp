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

}  // namespace

// A socket would do for both, but a script that writes to /dev/stderr cannot open one.
std::pair<Pipe, Pipe> Pipe::open(bool duplex) {
  std::array<int, 2> ends{};
  if ((duplex ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) : pipe2(ends.data(), O_CLOEXEC)) != 0) {
    fail("cannot connect to another process: {}", last_error());
  }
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
  if (received < 0 && errno == EINTR) return 0;
  return received > 0 ? std::optional<size_t>(received) : std::nullopt;
}

void Pipe::wait_until_closed() const {
  while (!wait_for(handle_, POLLHUP, -1)) {
  }
}

}  // namespace onnxfit
