# Standard library only: both programs link this.
rd_library(rd_base encoding.cpp file.cpp process.cpp text.cpp units.cpp)
