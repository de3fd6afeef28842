#include "runtime/worker/server.hpp"

int main() { onnxfit::worker::serve(); }
