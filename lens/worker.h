// The program that the doctor hands every job that needs LibTorch.
#pragma once

namespace rd::lens {

// Runs the JSON job in argv[1] and returns the exit code.
int worker_main(int argc, char** argv);

}  // namespace rd::lens
