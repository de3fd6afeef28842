#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <vector>

#include "base/progress.hpp"
#include "onnxfit/error.hpp"

namespace onnxfit {

void in_parallel(size_t count, size_t jobs, const std::function<void(size_t)>& work,
                 const std::function<void()>& tick) {
  if (jobs == 0) jobs = std::max(std::thread::hardware_concurrency(), 1U);
  std::atomic<size_t> next = 0;
  std::atomic<bool> stop = false;
  const auto loop = [&] {
    const Watcher watcher({}, [&] { return stop.load(); });
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (const Interrupted&) {
      return;
    } catch (...) {
      stop = true;
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  try {
    while (workers.size() < std::min(jobs, count)) workers.push_back(std::async(std::launch::async, loop));
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) tick();
      worker.get();
    }
  } catch (...) {
    stop = true;
    throw;
  }
  tick();
}

}  // namespace onnxfit
