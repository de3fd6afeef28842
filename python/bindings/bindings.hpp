#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <optional>

#include "onnxfit/options.hpp"

// onnxfit._core, which python/onnxfit wraps. Its types are in _core.pyi.
namespace onnxfit::python {

namespace nb = nanobind;

/// Arrays cross as {name: (type, shape, data)}, where data is a buffer or a list of strings. They are copied.
Arrays from_python(nb::handle arrays);
nb::dict to_python(const Arrays& arrays);

/// Runs `work` without the GIL. A Python signal handler that raises, as Ctrl-C's does, stops it.
void run_released(const std::function<void()>& work);

template <typename Work>
auto released(Work work) {
  std::optional<decltype(work())> result;
  run_released([&] { result.emplace(work()); });
  return std::move(*result);
}

/// From `_options.convert` or `_options.make_request`.
Options to_options(const nb::dict& given);

void bind_commands(nb::module_& module);
void bind_pipeline(nb::module_& module);

}  // namespace onnxfit::python
