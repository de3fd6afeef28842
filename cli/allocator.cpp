// Graphs are made of many small objects. With the C library's allocator, a model of 100,000 nodes takes twice as long.
// Only the command replaces it: a library must leave that choice to its program.
#include <mimalloc-new-delete.h>

namespace {

/// Huge pages would add half to a small model's memory. This must run before any library allocates.
void avoid_huge_pages() { mi_option_set(mi_option_allow_thp, 0); }
[[gnu::used, gnu::section(".preinit_array")]] void (*const at_start)() = avoid_huge_pages;

}  // namespace
