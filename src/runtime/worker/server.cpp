#include "runtime/worker/server.hpp"

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "io/onnx_file.hpp"
#include "platform/process.hpp"
#include "runtime/session.hpp"
#include "runtime/worker/allocator.hpp"
#include "runtime/worker/protocol.hpp"

namespace onnxfit::worker {
namespace {

class Server {
 public:
  explicit Server(Channel& channel) : channel_(&channel) {}

  void greet() {
    answer([&] {
      install_allocator();
      reply(Reply::done);
    });
  }

  void take_request() {
    const auto request = static_cast<Request>(channel_->read_number());
    const uint64_t session = channel_->read_number();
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
    const SessionOptions options = channel_->read_options();
    std::string bytes = channel_->read_text();
    Weights weights = receive_weights();
    answer([&] {
      Session session(parse_model(std::move(bytes)), options);
      const Placement placement = session.placement();
      reply(Reply::done);
      channel_->write_number(session.converted_opset());
      channel_->write_placement(placement);
      sessions_[id] = std::make_unique<Loaded>(std::move(session), std::move(weights));
    });
  }

  /// An original and its result share most of their weights, which are then held once.
  Weights receive_weights() {
    Weights weights;
    std::vector<std::shared_ptr<Tensor>> missing;
    Ints positions;
    for (uint64_t i = 0, count = channel_->read_number(); i < count; ++i) {
      const std::string name = channel_->read_text();
      std::weak_ptr<const Tensor>& shared = weights_by_key_[channel_->read_text()];
      if (shared.expired()) {
        shared = missing.emplace_back(std::make_shared<Tensor>());
        positions.push_back(static_cast<int64_t>(i));
      }
      weights[name] = shared.lock();
    }
    channel_->write_tensor(Tensor::vector(positions));
    for (const std::shared_ptr<Tensor>& weight : missing) *weight = channel_->read_tensor();
    return weights;
  }

  void run(const Loaded& loaded) {
    const uint64_t limit = channel_->read_number();
    NamedTensors inputs = channel_->read_tensors();
    for (const auto& [name, weight] : loaded.weights) inputs.emplace(name, *weight);
    const MeteredRun meter(limit);
    answer([&] {
      try {
        const NamedTensors outputs = loaded.session.run(inputs);
        reply(Reply::done);
        channel_->write_tensors(outputs);
        channel_->write_number(meter.allocated());
        channel_->write_number(meter.peak());
      } catch (const Error& error) {
        if (!meter.passed_limit()) throw;
        refuse(Reply::over_memory_limit, error);
      }
    });
  }

  void answer(const std::function<void()>& work) {
    try {
      work();
    } catch (const OutOfMemory& error) {
      refuse(Reply::out_of_memory, error);
    } catch (const Unsupported& error) {
      refuse(Reply::unsupported, error);
    } catch (const Error& error) {
      refuse(Reply::error, error);
    }
  }

  void reply(Reply kind) { channel_->write_number(static_cast<uint64_t>(kind)); }

  void refuse(Reply kind, const Error& error) {
    reply(kind);
    channel_->write_text(error.what());
  }

  Channel* channel_;
  std::map<uint64_t, std::unique_ptr<Loaded>> sessions_;
  std::map<std::string, std::weak_ptr<const Tensor>> weights_by_key_;
};

}  // namespace

void serve() {
  fail_quietly(out_of_memory_status);
  Channel channel(Socket::inherited());
  Server server(channel);
  try {
    // If onnxfit is killed, a model that loops for ever must not run on.
    std::thread([&] {
      channel.socket().wait_until_closed();
      std::_Exit(0);
    }).detach();
    server.greet();
    for (;;) server.take_request();
  } catch (const Socket::Closed&) {
    std::_Exit(0);
  } catch (const std::system_error&) {
    // There was no room for a thread's stack.
    std::_Exit(out_of_memory_status);
  }
}

}  // namespace onnxfit::worker
