set(toolkit_sources cli/toolkit.cpp)
