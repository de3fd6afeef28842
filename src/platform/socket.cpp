#include "platform/socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/fail.hpp"
#include "base/progress.hpp"

namespace onnxfit {
namespace {

constexpr int checkpoint_milliseconds = 20;
/// Fewer, larger pieces mean fewer switches between the two processes.
constexpr int buffer_bytes = 4 << 20;

bool would_block(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

std::pair<Socket, Socket> Socket::connect() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot connect to another process: {}", std::generic_category().message(errno));
  }
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  return {Socket(ends[0]), Socket(ends[1])};
}

Socket Socket::inherited() { return Socket(STDIN_FILENO); }

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Socket::send(std::span<const std::byte> data) const {
  while (!data.empty()) {
    const ssize_t sent = ::send(descriptor_, data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (would_block(sent)) {
      wait_for(POLLOUT);
    } else if (sent < 0) {
      throw Closed();
    } else {
      data = data.subspan(static_cast<size_t>(sent));
    }
  }
}

size_t Socket::receive(std::span<std::byte> buffer, std::optional<Clock::time_point> deadline) const {
  for (;;) {
    const ssize_t received = recv(descriptor_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (received > 0) return static_cast<size_t>(received);
    if (!would_block(received)) throw Closed();
    if (deadline && Clock::now() > *deadline) throw TimedOut();
    wait_for(POLLIN);
  }
}

void Socket::wait_until_closed() const {
  pollfd end{.fd = descriptor_};
  while (poll(&end, 1, -1) <= 0) {
  }
}

void Socket::wait_for(short event) const {
  pollfd end{.fd = descriptor_, .events = event};
  poll(&end, 1, checkpoint_milliseconds);
  checkpoint();
}

}  // namespace onnxfit
