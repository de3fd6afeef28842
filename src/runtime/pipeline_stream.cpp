#include "runtime/pipeline_stream.hpp"

#include <chrono>

#include "base/progress.hpp"

namespace onnxfit {

bool Channel::wait_for_room() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return cancelled_ || parcels_.size() < capacity_; });
  return !cancelled_;
}

void Channel::send(Parcel parcel) {
  if (!wait_for_room()) return;
  const std::scoped_lock lock(mutex_);
  parcels_.push_back(std::move(parcel));
  changed_.notify_all();
}

Parcel Channel::receive() {
  constexpr std::chrono::milliseconds patience(100);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, patience, [&] { return cancelled_ || !parcels_.empty(); })) {
    // The caller may be interrupted while it waits. That check may run its code, so not under the lock.
    lock.unlock();
    checkpoint();
    lock.lock();
  }
  if (cancelled_) return {};
  Parcel parcel = std::move(parcels_.front());
  parcels_.pop_front();
  changed_.notify_all();
  return parcel;
}

void Channel::cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  changed_.notify_all();
}

Stream::State::~State() {
  cancel();
  for (std::thread& thread : threads) thread.join();
}

void Stream::State::start(size_t queue_size) {
  for (size_t i = 0; i <= steps.stages.size(); ++i) channels.emplace_back(queue_size);
  for (size_t i = 0; i < steps.stages.size(); ++i) threads.emplace_back([this, i] { work(i); });
  threads.emplace_back([this] { feed(); });
}

void Stream::State::cancel() {
  for (Channel& channel : channels) channel.cancel();
}

void Stream::State::feed() {
  // Asking only when there is room keeps a live source's frames fresh.
  for (bool more = true; more && channels.front().wait_for_room();) {
    Parcel parcel;
    try {
      parcel.frame = steps.first();
    } catch (...) {
      parcel.error = std::current_exception();
    }
    more = parcel.frame.has_value();
    channels.front().send(std::move(parcel));
  }
}

void Stream::State::work(size_t stage) {
  for (bool more = true; more;) {
    Parcel parcel = channels[stage].receive();
    try {
      if (parcel.frame) steps.stages[stage](*parcel.frame);
    } catch (...) {
      parcel = {.error = std::current_exception()};
    }
    more = parcel.frame.has_value();
    channels[stage + 1].send(std::move(parcel));
  }
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

std::optional<Arrays> Stream::next() {
  if (!state_) return std::nullopt;
  Parcel parcel = state_->channels.back().receive();
  if (parcel.frame) return state_->steps.last(*parcel.frame);
  state_->cancel();
  if (parcel.error) std::rethrow_exception(parcel.error);
  return std::nullopt;
}

}  // namespace onnxfit
