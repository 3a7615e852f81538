set(toolkit_sources cli/toolkit.cpp cli/env.cpp cli/fix.cpp cli/fix_undo.cpp cli/plan.cpp
                    cli/setup.cpp cli/warmup.cpp)
target_link_libraries(rd_doctor INTERFACE rd_toolkit)
