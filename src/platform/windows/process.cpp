#include "platform/process.hpp"

#include <array>
#include <cstdlib>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/windows/win32.hpp"

namespace onnxfit {
namespace {

using namespace win32;

/// As on other systems, a bare name is not sought in the working directory.
Path find_program(const std::string& program) {
  const Path named = program;
  for (const std::string& folder :
       named.has_parent_path() ? std::vector<std::string>{"."} : split_text(environment_variable("PATH"), ";")) {
    for (const char* extension : {".exe", ".bat", ".cmd", ""}) {
      const Path file = Path(folder) / (program + extension);
      if (path_exists(file) && !is_folder(file)) return fs::absolute(file).make_preferred();
    }
  }
  fail("cannot run {}: there is no such program{}", in_quotes(program), named.has_parent_path() ? "" : " on the PATH");
}

/// The inverse of CommandLineToArgvW: backslashes count only before a quote.
std::wstring quoted(const std::wstring& word) {
  if (!word.empty() && word.find_first_of(L" \t\n\"&|<>^()") == std::wstring::npos) return word;
  std::wstring text = L"\"";
  size_t backslashes = 0;
  for (const wchar_t letter : word) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + L'"';
}

/// A handle that a child can inherit.
Handle stream_for(const Pipe& pipe) {
  HANDLE handle = nullptr;
  if (pipe.handle() == -1) {
    SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
    handle = CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited,
                         OPEN_EXISTING, 0, nullptr);
  } else {
    DuplicateHandle(GetCurrentProcess(), reinterpret_cast<HANDLE>(pipe.handle()), GetCurrentProcess(), &handle, 0, TRUE,
                    DUPLICATE_SAME_ACCESS);
  }
  return own(handle);
}

}  // namespace

// Windows refuses memory, and kills nobody for it.
bool Ending::was_killed() const { return false; }

std::string Ending::text() const {
  return kind == Kind::crashed ? fmt::format("exception {:#x}", static_cast<unsigned>(code))
                               : fmt::format("exit status {}", code);
}

Process::Process(const std::vector<std::string>& words, Pipe input, Pipe output) {
  const Path program = find_program(words.front());
  std::wstring line = quoted(program.native());
  for (const std::string& word : std::span(words).subspan(1)) line += L' ' + quoted(wide(word));

  const Handle reads = stream_for(input);
  const Handle writes = stream_for(output);
  // Without the list, it would also inherit the pipes of programs that other threads are starting.
  std::array<HANDLE, 2> streams{reads.get(), writes.get()};
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  STARTUPINFOEXW startup{{.cb = sizeof startup,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = reads.get(),
                          .hStdOutput = writes.get(),
                          .hStdError = writes.get()},
                         reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
  InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
  UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.data(),
                            sizeof streams, nullptr, nullptr);

  Handle job = own(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{{.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE}};
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);

  // It waits until it is in the job, so that its own children are too.
  PROCESS_INFORMATION started{};
  const bool runs = CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE,
                                   CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP | EXTENDED_STARTUPINFO_PRESENT, nullptr,
                                   nullptr, &startup.StartupInfo, &started);
  const std::string cause = runs ? "" : last_failure();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (!runs) fail("cannot run {}: {}", in_quotes(words.front()), cause);
  AssignProcessToJobObject(job.get(), started.hProcess);
  ResumeThread(own(started.hThread).get());
  id_ = reinterpret_cast<intptr_t>(started.hProcess);
  group_ = reinterpret_cast<intptr_t>(job.release());
}

Process::~Process() {
  const Handle process = own(reinterpret_cast<HANDLE>(id_));
  CloseHandle(reinterpret_cast<HANDLE>(group_));
  TerminateProcess(process.get(), 1);
  WaitForSingleObject(process.get(), INFINITE);
}

std::optional<Ending> Process::ending(bool wait) const {
  auto* const process = reinterpret_cast<HANDLE>(id_);
  if (WaitForSingleObject(process, wait ? INFINITE : 0) != WAIT_OBJECT_0) return std::nullopt;
  DWORD code = 0;
  GetExitCodeProcess(process, &code);
  const bool is_exception = code >> 28U == 0xC;
  return Ending{is_exception ? Ending::Kind::crashed : Ending::Kind::exited, static_cast<int>(code)};
}

void check_program(const std::string& program) { find_program(program); }

void disable_crash_reports() { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); }

void keep_freed_memory() {}

std::string environment_variable(const char* name) {
  const wchar_t* value = _wgetenv(wide(name).c_str());
  return value ? narrow(value) : "";
}

void turn_on_variable(const char* name) {
  if (environment_variable(name).empty()) _putenv_s(name, "1");
}

}  // namespace onnxfit
