#include "platform/pipe.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "platform/files.hpp"
#include "platform/windows/win32.hpp"

namespace onnxfit {
namespace {

/// One read or write, which is cancelled if it has not ended with this object.
class Transfer {
 public:
  template <typename Function, typename Byte>
  Transfer(Function start, Pipe::Handle pipe, std::span<Byte> data) : pipe_(reinterpret_cast<HANDLE>(pipe)) {
    const auto size = static_cast<DWORD>(std::min<size_t>(data.size(), 1U << 30U));
    started_ = start(pipe_, data.data(), size, nullptr, &state_) || GetLastError() == ERROR_IO_PENDING;
  }
  ~Transfer() { finish(); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  bool ends_within(DWORD milliseconds) {
    return !started_ || HasOverlappedIoCompleted(&state_) ||
           WaitForSingleObject(event_.get(), milliseconds) != WAIT_TIMEOUT;
  }

  /// The bytes that were moved. Nothing if the other end has gone.
  std::optional<size_t> finish() {
    if (!std::exchange(started_, false)) return std::nullopt;
    if (!HasOverlappedIoCompleted(&state_)) CancelIoEx(pipe_, &state_);
    DWORD count = 0;
    if (GetOverlappedResult(pipe_, &state_, &count, TRUE) || GetLastError() == ERROR_OPERATION_ABORTED) return count;
    return std::nullopt;
  }

 private:
  HANDLE pipe_;
  win32::Handle event_ = win32::own(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  OVERLAPPED state_{.hEvent = event_.get()};
  bool started_ = false;
};

}  // namespace

// Only a named pipe can be waited on with a time limit. The other end blocks, as programs expect of their streams.
std::pair<Pipe, Pipe> Pipe::open(bool /*duplex*/) {
  const std::wstring name = win32::wide(random_name(R"(\\.\pipe\onnxfit-)"));
  Pipe ours(reinterpret_cast<Handle>(
      CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
                       PIPE_REJECT_REMOTE_CLIENTS, 1, buffer_bytes, buffer_bytes, 0, nullptr)));
  Pipe theirs(reinterpret_cast<Handle>(
      CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING, 0, nullptr)));
  if (ours.handle_ == -1 || theirs.handle_ == -1) fail("cannot connect to another process: {}", win32::last_failure());
  return {std::move(ours), std::move(theirs)};
}

Pipe Pipe::inherited() { return Pipe(reinterpret_cast<Handle>(GetStdHandle(STD_INPUT_HANDLE))); }

Pipe::~Pipe() {
  if (handle_ != -1) CloseHandle(reinterpret_cast<HANDLE>(handle_));
}

void Pipe::send(std::span<const std::byte> data) const {
  while (!data.empty()) {
    Transfer transfer(WriteFile, handle_, data);
    while (!transfer.ends_within(checkpoint_milliseconds)) checkpoint();
    const std::optional<size_t> sent = transfer.finish();
    if (!sent) throw Closed();
    data = data.subspan(*sent);
  }
}

std::optional<size_t> Pipe::try_receive(std::span<std::byte> buffer, int milliseconds) const {
  Transfer transfer(ReadFile, handle_, buffer);
  transfer.ends_within(milliseconds);
  return transfer.finish();
}

// This process ends with its parent's job object. A call on the pipe would hold up those of other threads.
void Pipe::wait_until_closed() const { Sleep(INFINITE); }

}  // namespace onnxfit
