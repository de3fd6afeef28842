// Wheels use the system's libstdc++. This defines the two functions that it has only from GCC 13 on.
#include <ios>
#include <string>

#if defined(__GLIBCXX__) && _GLIBCXX_RELEASE >= 13
// For _M_replace_cold.
template class std::basic_string<char>;

// <iostream> names this function to insist on a library that sets up std::cout by itself.
void streams_are_set_up() __asm__("_ZSt21ios_base_library_initv");
void streams_are_set_up() {}
static const std::ios_base::Init streams;
#endif
