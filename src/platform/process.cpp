#include "platform/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t kept_output = 8192;

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  fail("cannot run {}: {}{}", in_quotes(program), std::generic_category().message(error),
       error == ENOEXEC ? "; a script needs a #! line, or its interpreter's name before it" : "");
}

void redirect(posix_spawn_file_actions_t& actions, int source, int stream) {
  if (source >= 0) {
    posix_spawn_file_actions_adddup2(&actions, source, stream);
  } else {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
}

/// Collects what a program prints.
class OutputPipe {
 public:
  explicit OutputPipe(const std::string& program) {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) fail_to_start(program, errno);
  }
  ~OutputPipe() {
    for (int& end : ends_) close_end(end);
  }
  OutputPipe(const OutputPipe&) = delete;
  OutputPipe& operator=(const OutputPipe&) = delete;

  [[nodiscard]] int writing_end() const { return ends_[1]; }
  void close_writing_end() { close_end(ends_[1]); }

  /// Returns whether anything came within that time.
  bool read_into(std::string& output, int milliseconds) {
    pollfd source{.fd = ends_[0], .events = POLLIN};
    // The end of the output usually means that the exit is moments away.
    if (poll(&source, 1, ends_[0] < 0 ? std::min(milliseconds, 1) : milliseconds) <= 0) return false;
    std::array<char, 65536> block;
    const ssize_t size = read(ends_[0], block.data(), block.size());
    if (size == 0) close_end(ends_[0]);
    if (size <= 0) return false;
    output.append(block.data(), size);
    if (output.size() > kept_output) output.erase(0, output.size() - kept_output);
    return true;
  }

 private:
  static void close_end(int& end) {
    if (end >= 0) close(std::exchange(end, -1));
  }

  std::array<int, 2> ends_{};
};

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace

bool Ending::was_killed() const { return kind == Kind::crashed && code == SIGKILL; }

std::string Ending::text() const {
  return kind == Kind::crashed ? strsignal(code) : fmt::format("exit status {}", code);
}

Process::Process(const std::vector<std::string>& words, int input, int output) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input >= 0) redirect(actions, input, STDIN_FILENO);
  redirect(actions, output, STDOUT_FILENO);
  redirect(actions, output, STDERR_FILENO);
  // Last, because `output` is descriptor 0 if the caller has closed its own input.
  if (input < 0) redirect(actions, input, STDIN_FILENO);

  // Signals that onnxfit or Python ignore would stay ignored in the program.
  sigset_t restored;
  sigemptyset(&restored);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&restored, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawnp(&id_, arguments.front(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_to_start(words.front(), error);
}

Process::~Process() {
  kill(-id_, SIGKILL);
  // It may have left its group.
  kill(id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<Ending> Process::ending() const { return await(WNOHANG); }

Ending Process::wait() const {
  for (;;) {
    if (std::optional<Ending> ended = await(0)) return *std::move(ended);
  }
}

/// Leaves it unreaped, so that no other process can take its number before the group is killed.
std::optional<Ending> Process::await(int flags) const {
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOWAIT | flags) != 0 && errno != EINTR) {
    fail("cannot wait for a program to end: {}", std::generic_category().message(errno));
  }
  if (info.si_pid == 0) return std::nullopt;
  return Ending{info.si_code == CLD_EXITED ? Ending::Kind::exited : Ending::Kind::crashed, info.si_status};
}

void check_program(const std::string& program) {
  if (program.find('/') != std::string::npos) {
    if (access(program.c_str(), X_OK) != 0) fail_to_start(program, errno);
    if (is_folder(program)) fail_to_start(program, EISDIR);
    return;
  }
  const char* path = std::getenv("PATH");
  for (const std::string& folder : split_text(path ? path : "/bin:/usr/bin", ":")) {
    const std::string file = folder + "/" + program;
    if (access(file.c_str(), X_OK) == 0 && !is_folder(file)) return;
  }
  const bool is_here = access(program.c_str(), F_OK) == 0;
  fail("cannot run {}: there is no such program on the PATH{}", in_quotes(program),
       is_here ? "; try " + in_quotes("./" + program) : "");
}

Ending run_process(const std::vector<std::string>& words, double seconds) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  OutputPipe pipe(words.front());
  const Process process(words, -1, pipe.writing_end());
  pipe.close_writing_end();
  std::string output;
  std::optional<Ending> ending = process.ending();
  while (!ending) {
    checkpoint();
    pipe.read_into(output, 20);
    ending = process.ending();
    if (!ending && std::chrono::duration<double>(Clock::now() - start).count() > seconds) {
      ending = {Ending::Kind::timed_out};
    }
  }
  // What it left running may write for ever.
  for (int block = 0; block < 16 && pipe.read_into(output, 0); ++block) {
  }
  ending->output = std::move(output);
  return *std::move(ending);
}

void fail_quietly(int status) {
  static int out_of_memory_status = 0;
  out_of_memory_status = status;
  std::set_new_handler([] { std::_Exit(out_of_memory_status); });
  constexpr rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
}

}  // namespace onnxfit
