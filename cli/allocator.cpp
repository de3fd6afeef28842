// Graphs are made of many small objects. With the C library's allocator, a model of 100,000 nodes takes twice as long.
// Only the command replaces it: a library must leave that choice to its program.
#include <mimalloc.h>

#include <new>

namespace {

/// This must run before any library allocates.
void tune_allocator() {
  // Huge pages add half to a small model's memory, and clearing them costs a large one more than they save.
  mi_option_set(mi_option_allow_thp, 0);
  // By default a whole gigabyte would count against `ulimit -d`.
  mi_option_set(mi_option_arena_reserve, 32L << 10);  // in KB
  // Pieces of weights go straight back to the system.
  mi_option_set(mi_option_arena_max_object_size, 16L << 10);
}
[[gnu::used, gnu::section(".preinit_array")]] void (*const at_start)() = tune_allocator;

}  // namespace

// mimalloc's own operators abort when memory runs out. The array and nothrow forms call these.
void* operator new(size_t size) {
  if (void* block = mi_malloc(size)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept { mi_free(block); }

void operator delete(void* block, size_t /*size*/) noexcept { mi_free(block); }
