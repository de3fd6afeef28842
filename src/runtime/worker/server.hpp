#pragma once

namespace onnxfit::worker {

/// All that the worker process does: answers the requests on its standard input, and ends when that closes.
[[noreturn]] void serve();

}  // namespace onnxfit::worker
