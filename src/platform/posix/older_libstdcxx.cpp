// Defines std::string's functions here. One of them is in libstdc++ only from GCC 13 on, and wheels use the system's.
#include <string>

#ifdef __GLIBCXX__
template class std::basic_string<char>;
#endif
