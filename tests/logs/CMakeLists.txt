rd_test(logs_test SOURCES scanner_test.cpp LIBRARIES rd_logs)
rd_fuzz(logs_fuzz SOURCE scanner_fuzz.cpp CORPUS corpus LIBRARIES rd_logs)
