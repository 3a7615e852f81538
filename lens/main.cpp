#include "lens/worker.h"

int main(int argc, char** argv) { return rd::lens::worker_main(argc, argv); }
