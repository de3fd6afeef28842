#include "referee/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "formats/files.hpp"

namespace onnxfit::referee {
namespace {

constexpr size_t kept_output = 8192;

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  fail("cannot run {}: {}{}", in_quotes(program), std::generic_category().message(error),
       error == ENOEXEC ? "; a script needs a #! line, or its interpreter's name before it" : "");
}

int spawn(const Strings& words, int output, pid_t& pid) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  // Signals that onnxfit or Python ignore would stay ignored in the program.
  sigset_t restored;
  sigemptyset(&restored);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&restored, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawnp(&pid, arguments.front(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

class Child {
 public:
  explicit Child(const Strings& words) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(words.front(), errno);
    const int error = spawn(words, ends[1], pid_);
    close(ends[1]);
    if (error != 0) {
      close(ends[0]);
      fail_to_start(words.front(), error);
    }
    pipe_ = ends[0];
  }

  ~Child() {
    kill(-pid_, SIGKILL);
    // It may have left its group.
    kill(pid_, SIGKILL);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
    if (pipe_ >= 0) close(pipe_);
  }

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Leaves it unreaped, so that no other process can take its number before the group is killed.
  bool has_ended(Ending& ending) const {
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 && errno != EINTR) {
      fail("cannot wait for the command: {}", std::generic_category().message(errno));
    }
    if (info.si_pid == 0) return false;
    ending.kind = info.si_code == CLD_EXITED ? Ending::Kind::exited : Ending::Kind::crashed;
    ending.code = info.si_status;
    return true;
  }

  /// Returns whether anything came within that time.
  bool read_output(std::string& output, int milliseconds) {
    pollfd source{.fd = pipe_, .events = POLLIN};
    // The end of the output usually means that the exit is moments away.
    if (poll(&source, 1, pipe_ < 0 ? std::min(milliseconds, 1) : milliseconds) <= 0) return false;
    std::array<char, 65536> block;
    const ssize_t size = read(pipe_, block.data(), block.size());
    if (size == 0) close(std::exchange(pipe_, -1));
    if (size <= 0) return false;
    output.append(block.data(), size);
    if (output.size() > kept_output) output.erase(0, output.size() - kept_output);
    return true;
  }

 private:
  pid_t pid_ = 0;
  int pipe_ = -1;
};

}  // namespace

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

Ending run_process(const Strings& words, double seconds) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Child child(words);
  Ending ending;
  while (!child.has_ended(ending)) {
    checkpoint();
    if (std::chrono::duration<double>(Clock::now() - start).count() > seconds) {
      ending.kind = Ending::Kind::timed_out;
      break;
    }
    child.read_output(ending.output, 20);
  }
  // What it left running may write for ever.
  for (int block = 0; block < 16 && child.read_output(ending.output, 0); ++block) {
  }
  return ending;
}

}  // namespace onnxfit::referee
