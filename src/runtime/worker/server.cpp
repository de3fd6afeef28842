#include "runtime/worker/protocol.hpp"

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "io/onnx_file.hpp"
#include "platform/process.hpp"
#include "runtime/session.hpp"
#include "runtime/worker/allocator.hpp"

namespace onnxfit::worker {
namespace {

class Server {
 public:
  explicit Server(Channel& channel) : channel_(&channel) {}

  void greet() {
    answer([&] {
      install_allocator();
      channel_->write(Reply::done);
    });
  }

  void take_request() {
    const auto request = channel_->read<Request>();
    const auto session = channel_->read<uint64_t>();
    if (request == Request::load) load(session);
    if (request == Request::run) run(*sessions_.at(session));
    if (request == Request::release) sessions_.erase(session);
  }

 private:
  using Weights = std::map<std::string, std::shared_ptr<const Tensor>>;
  struct Loaded {
    Session session;
    /// By input name.
    Weights weights;
  };

  void load(uint64_t id) {
    const auto options = channel_->read<SessionOptions>();
    auto bytes = channel_->read<std::string>();
    Weights weights = receive_weights();
    answer([&] {
      Session session(parse_model(std::move(bytes)), options);
      channel_->write(Reply::done, session.converted_opset(), session.placement());
      sessions_[id] = std::make_unique<Loaded>(std::move(session), std::move(weights));
    });
  }

  /// An original and its result share most of their weights, which are then held once.
  Weights receive_weights() {
    Weights weights;
    std::vector<std::shared_ptr<Tensor>> missing;
    Ints positions;
    for (uint64_t i = 0, count = channel_->read<uint64_t>(); i < count; ++i) {
      const auto name = channel_->read<std::string>();
      std::weak_ptr<const Tensor>& shared = weights_by_key_[channel_->read<std::string>()];
      if (shared.expired()) {
        shared = missing.emplace_back(std::make_shared<Tensor>());
        positions.push_back(static_cast<int64_t>(i));
      }
      weights[name] = shared.lock();
    }
    channel_->write(positions);
    for (const std::shared_ptr<Tensor>& weight : missing) *weight = channel_->read<Tensor>();
    return weights;
  }

  void run(const Loaded& loaded) {
    const auto limit = channel_->read<uint64_t>();
    auto inputs = channel_->read<NamedTensors>();
    for (const auto& [name, weight] : loaded.weights) inputs.emplace(name, *weight);
    const MeteredRun meter(limit);
    answer([&] {
      try {
        const NamedTensors outputs = loaded.session.run(inputs);
        channel_->write(Reply::done, outputs, meter.allocated(), meter.peak());
      } catch (const Error& error) {
        if (!meter.passed_limit()) throw;
        channel_->write(Reply::over_memory_limit, std::string(error.what()));
      }
    });
  }

  void answer(const std::function<void()>& work) {
    try {
      work();
    } catch (const OutOfMemory& error) {
      channel_->write(Reply::out_of_memory, std::string(error.what()));
    } catch (const Unsupported& error) {
      channel_->write(Reply::unsupported, std::string(error.what()));
    } catch (const Error& error) {
      channel_->write(Reply::error, std::string(error.what()));
    }
  }

  Channel* channel_;
  std::map<uint64_t, std::unique_ptr<Loaded>> sessions_;
  std::map<std::string, std::weak_ptr<const Tensor>> weights_by_key_;
};

}  // namespace

void serve() {
  std::set_new_handler([] { std::_Exit(out_of_memory_status); });
  disable_crash_reports();
  Channel channel(Pipe::inherited());
  Server server(channel);
  try {
    // If onnxfit is killed, a model that loops for ever must not run on.
    std::thread([&] {
      channel.pipe().wait_until_closed();
      std::_Exit(0);
    }).detach();
    server.greet();
    for (;;) server.take_request();
  } catch (const Pipe::Closed&) {
    std::_Exit(0);
  } catch (const std::system_error&) {
    // There was no room for a thread's stack.
    std::_Exit(out_of_memory_status);
  }
}

}  // namespace onnxfit::worker
