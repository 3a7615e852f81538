# The Python tests in this folder are registered in ../lens, whose fixtures they share.
rd_test(quant_tests SOURCES int8_test.cpp LIBRARIES rd_quant)
