#include <cstdio>
#include <new>
#include <stdexcept>

#include "commands.hpp"
#include "onnxfit/error.hpp"

namespace onnxfit::cli {
namespace {

struct Handler {
  std::string_view name;
  Status (*run)(const Arguments&, Terminal&);
};

constexpr Handler handlers[] = {
    {"check", check_command}, {"fit", fit_command},     {"cut", cut_command},         {"verify", verify_command},
    {"run", run_command},     {"probe", probe_command}, {"targets", targets_command}, {"rules", rules_command},
};

Status dispatch(int count, const char* const* words) {
  const std::optional<Arguments> arguments = parse_arguments(count, words);
  if (!arguments) return yes;
  Terminal terminal(*arguments);
  for (const Handler& handler : handlers) {
    if (handler.name == arguments->command) return handler.run(*arguments, terminal);
  }
  throw std::logic_error("no handler for " + arguments->command);
}

Status complain(std::string_view message) {
  std::fputs(error_text(message).c_str(), stderr);
  return bad_input;
}

}  // namespace
}  // namespace onnxfit::cli

int main(int count, char** words) {
  using namespace onnxfit::cli;
  try {
    const std::vector<std::string> arguments = onnxfit::program_arguments(count, words);
    std::vector<const char*> utf8;
    for (const std::string& word : arguments) utf8.push_back(word.c_str());
    return dispatch(static_cast<int>(utf8.size()), utf8.data());
  } catch (const onnxfit::Interrupted&) {
    std::fputs("onnxfit: interrupted\n", stderr);
    onnxfit::end_by_stop_signal();
  } catch (const onnxfit::Error& error) {
    return complain(error.what());
  } catch (const std::bad_alloc&) {
    return complain("out of memory");
  } catch (const std::exception& error) {
    return complain(std::string("a fault in onnxfit itself, please report it: ") + error.what());
  }
}
