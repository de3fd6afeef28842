#include "platform/process.hpp"

#include <array>
#include <thread>

#include "base/progress.hpp"

namespace onnxfit {

size_t Pipe::receive(std::span<std::byte> buffer, std::optional<Clock::time_point> deadline) const {
  for (;; checkpoint()) {
    const std::optional<size_t> received = try_receive(buffer, checkpoint_milliseconds);
    if (!received) throw Closed();
    if (*received > 0) return *received;
    if (deadline && Clock::now() > *deadline) throw TimedOut();
  }
}

Ending run_process(const std::vector<std::string>& words, double seconds) {
  constexpr size_t kept_output = 8192;
  const auto deadline = Pipe::Clock::now() + std::chrono::duration<double>(seconds);
  auto [ours, theirs] = Pipe::open(false);
  const Process process(words, {}, std::move(theirs));
  std::string output;
  const auto collect = [&](int milliseconds) {
    std::array<char, 65536> block;
    const std::optional<size_t> size = ours.try_receive(std::as_writable_bytes(std::span(block)), milliseconds);
    // The end of the output usually means that the exit is moments away.
    if (!size && milliseconds > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    output.append(block.data(), size.value_or(0));
    if (output.size() > kept_output) output.erase(0, output.size() - kept_output);
    return size > 0;
  };
  std::optional<Ending> ending;
  while (!ending) {
    checkpoint();
    collect(20);
    ending = process.ending();
    if (!ending && Pipe::Clock::now() > deadline) ending = {Ending::Kind::timed_out};
  }
  // What it left running may write for ever.
  for (int block = 0; block < 16 && collect(0); ++block) {
  }
  ending->output = std::move(output);
  return *std::move(ending);
}

}  // namespace onnxfit
