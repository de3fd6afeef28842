#include <chrono>
#include <exception>

#include "base/progress.hpp"
#include "bindings.hpp"
#include "onnxfit/version.hpp"

namespace onnxfit::python {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds signal_interval{50};

Array copy_buffer(const std::string& type, std::vector<int64_t> shape, nb::handle data) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(data.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  return {type, std::move(shape), {static_cast<const std::byte*>(buffer.buf), static_cast<size_t>(buffer.len)}};
}

/// A message may quote a model's bytes, which need not be UTF-8.
void raise_as_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(nb::module_::import_("onnxfit._errors").attr("Error").ptr(), message.ptr());
  }
}

}  // namespace

Arrays from_python(nb::handle arrays) {
  Arrays result;
  for (const auto [name, packed] : nb::borrow<nb::dict>(arrays)) {
    const auto type = nb::cast<std::string>(packed[0]);
    auto shape = nb::cast<std::vector<int64_t>>(packed[1]);
    const nb::object data = packed[2];
    result.emplace(nb::cast<std::string>(name), type == "string"
                                                    ? Array(std::move(shape), nb::cast<std::vector<std::string>>(data))
                                                    : copy_buffer(type, std::move(shape), data));
  }
  return result;
}

nb::dict to_python(const Arrays& arrays) {
  nb::dict result;
  for (const auto& [name, array] : arrays) {
    const nb::object data = array.type() == "string" ? nb::cast(array.strings())
                                                     : nb::bytearray(array.bytes().data(), array.bytes().size());
    result[nb::cast(name)] = nb::make_tuple(std::string(array.type()), array.shape(), data);
  }
  return result;
}

void run_released(const std::function<void()>& work) {
  std::exception_ptr raised;
  Clock::time_point next_look = Clock::now() + signal_interval;
  const Watcher watcher({}, [&] {
    if (!raised && Clock::now() >= next_look) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
      next_look = Clock::now() + signal_interval;
    }
    return raised != nullptr;
  });
  try {
    const nb::gil_scoped_release no_gil;
    work();
  } catch (...) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
}

}  // namespace onnxfit::python

NB_MODULE(_core, module) {
  using namespace onnxfit::python;
  // A stage's callable may refer to its own pipeline, which then lives until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_as_python);
  module.attr("version") = onnxfit::version();
  bind_commands(module);
  bind_pipeline(module);
}
