#include "platform/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/files.hpp"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace onnxfit {
namespace {

[[noreturn]] void fail_to_start(const std::string& program, int error) {
  fail("cannot run {}: {}{}", in_quotes(program), std::generic_category().message(error),
       error == ENOEXEC ? "; a script needs a #! line, or its interpreter's name before it" : "");
}

void redirect(posix_spawn_file_actions_t& actions, const Pipe& source, int stream) {
  if (source.handle() >= 0) {
    posix_spawn_file_actions_adddup2(&actions, static_cast<int>(source.handle()), stream);
  } else {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
}

}  // namespace

bool Ending::was_killed() const { return kind == Kind::crashed && code == SIGKILL; }

std::string Ending::text() const {
  return kind == Kind::crashed ? strsignal(code) : fmt::format("exit status {}", code);
}

Process::Process(const std::vector<std::string>& words, Pipe input, Pipe output) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input.handle() >= 0) redirect(actions, input, STDIN_FILENO);
  redirect(actions, output, STDOUT_FILENO);
  redirect(actions, output, STDERR_FILENO);
  // Last, because `output` is descriptor 0 if the caller has closed its own input.
  if (input.handle() < 0) redirect(actions, input, STDIN_FILENO);

  // Signals that onnxfit or Python ignore would stay ignored in the program.
  sigset_t restored;
  sigemptyset(&restored);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&restored, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  pid_t id = 0;
  const int error = posix_spawnp(&id, arguments.front(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_to_start(words.front(), error);
  id_ = id;
}

Process::~Process() {
  kill(-id_, SIGKILL);
  // It may have left its group.
  kill(id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

/// Leaves it unreaped, so that no other process can take its number before the group is killed.
std::optional<Ending> Process::ending(bool wait) const {
  siginfo_t info{};
  while (waitid(P_PID, id_, &info, WEXITED | WNOWAIT | (wait ? 0 : WNOHANG)) != 0) {
    if (errno != EINTR) fail("cannot wait for a program to end: {}", last_error());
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
  const std::string path = environment_variable("PATH");
  for (const std::string& folder : split_text(path.empty() ? "/bin:/usr/bin" : path, ":")) {
    const std::string file = folder + "/" + program;
    if (access(file.c_str(), X_OK) == 0 && !is_folder(file)) return;
  }
  fail("cannot run {}: there is no such program on the PATH{}", in_quotes(program),
       path_exists(program) ? "; try " + in_quotes("./" + program) : "");
}

void disable_crash_reports() {
  constexpr rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
}

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

void turn_on_variable(const char* name) { setenv(name, "1", 0); }

}  // namespace onnxfit
