#include "onnxfit/pipeline.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <memory>

#include "bindings.hpp"
#include "onnxfit/buffers.hpp"

namespace onnxfit::python {
namespace {

/// A Python object that any thread may hold and drop.
std::shared_ptr<nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

Executor to_executor(nb::object function) {
  if (function.is_none()) return {};
  return [held = shared(std::move(function))](const Arrays& inputs) {
    const nb::gil_scoped_acquire gil;
    return from_python((*held)(to_python(inputs)));
  };
}

FrameSource to_source(nb::object function) {
  return [held = shared(std::move(function))]() -> std::optional<Arrays> {
    const nb::gil_scoped_acquire gil;
    const nb::object frame = (*held)();
    if (frame.is_none()) return std::nullopt;
    return from_python(frame);
  };
}

/// A stream's threads may be waiting for the GIL, so it is never waited for with the GIL held.
class OpenStream {
 public:
  explicit OpenStream(Stream stream) : stream_(std::make_shared<Stream>(std::move(stream))) {}
  OpenStream(OpenStream&&) = default;
  ~OpenStream() { close(); }

  nb::object next() {
    if (!stream_) return nb::none();
    std::shared_ptr<Stream> held = stream_;
    const std::optional<Arrays> frame = released([&] { return std::exchange(held, nullptr)->next(); });
    return frame ? to_python(*frame) : nb::none();
  }

  void close() {
    std::shared_ptr<Stream> last = std::move(stream_);
    if (!last) return;
    const nb::gil_scoped_release no_gil;
    last.reset();
  }

 private:
  std::shared_ptr<Stream> stream_;
};

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors)
    list.append(nb::make_tuple(tensor.name, tensor.type, tensor.shape, tensor.layout));
  return list;
}

nb::list describe_stages(const Pipeline& pipeline) {
  nb::list list;
  for (const StageInfo& stage : pipeline.stages()) {
    list.append(nb::make_tuple(stage.file, stage.place, describe(stage.inputs), describe(stage.outputs),
                               describe(stage.optional_inputs)));
  }
  return list;
}

nb::list describe_state(const Pipeline& pipeline) {
  nb::list list;
  for (const StateInfo& state : pipeline.state()) list.append(nb::make_tuple(state.input, state.output));
  return list;
}

nb::list describe_variants(const Pipeline& pipeline) {
  nb::list list;
  for (const VariantInfo& variant : pipeline.variants()) {
    list.append(nb::make_tuple(describe(variant.inputs), describe(variant.outputs), variant.stages));
  }
  return list;
}

nb::list describe_timings(const Pipeline& pipeline) {
  nb::list list;
  for (const StageTiming& timing : released([&] { return pipeline.timings(); })) {
    list.append(nb::make_tuple(timing.runs, timing.total_seconds, timing.fastest_seconds, timing.slowest_seconds));
  }
  return list;
}

nb::list check_stage(const Pipeline& pipeline, size_t stage, nb::handle inputs, double tolerance) {
  const Arrays arrays = from_python(inputs);
  const ExecutorCheck check = released([&] { return pipeline.check(stage, arrays, tolerance); });
  nb::list list;
  for (const auto& output : check.outputs) list.append(nb::make_tuple(output.name, output.error, output.matches));
  return list;
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  nb::class_<OpenStream>(module, "Stream").def("next", &OpenStream::next).def("close", &OpenStream::close);

  nb::class_<Pipeline>(module, "Pipeline")
      .def("__init__",
           [](Pipeline* self, const std::string& folder, const nb::dict& runtime) {
             const PipelineOptions options = to_options(runtime).runtime;
             new (self) Pipeline(released([&] { return Pipeline(folder, options); }));
           })
      .def("cpu_nodes",
           [](const Pipeline& self, size_t stage) { return released([&] { return self.cpu_nodes(stage); }); })
      .def("inputs", [](const Pipeline& self) { return describe(self.inputs()); })
      .def("optional_inputs", [](const Pipeline& self) { return describe(self.optional_inputs()); })
      .def("verification",
           [](const Pipeline& self) { return std::pair(self.verification().status, self.verification().summary); })
      .def("outputs", [](const Pipeline& self) { return describe(self.outputs()); })
      .def("stages", describe_stages)
      .def("state", describe_state)
      .def("variants", describe_variants)
      .def("reset_state", &Pipeline::reset_state, nb::call_guard<nb::gil_scoped_release>())
      .def("run",
           [](const Pipeline& self, nb::handle inputs) {
             return to_python(released([&, arrays = from_python(inputs)] { return self.run(arrays); }));
           })
      .def("stream",
           [](const Pipeline& self, nb::object source, size_t queue_size) {
             const FrameSource frames = to_source(std::move(source));
             return OpenStream(released([&] { return self.stream(frames, queue_size); }));
           })
      .def(
          "replace",
          [](Pipeline& self, size_t stage, nb::object function,
             const std::map<std::string, std::tuple<std::string, double, int32_t>>& given) {
            std::map<std::string, BufferEncoding> encodings;
            for (const auto& [name, own] : given)
              encodings[name] = {std::get<0>(own), std::get<1>(own), std::get<2>(own)};
            const Executor executor =
                with_integer_buffers(self.stages().at(stage), to_executor(std::move(function)), encodings);
            run_released([&] { self.replace(stage, executor); });
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("check", check_stage)
      .def("timings", describe_timings)
      .def("reset_timings", &Pipeline::reset_timings, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace onnxfit::python
