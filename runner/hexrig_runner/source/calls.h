// Makes a manifest's calls, in order, on one loaded program.
#pragma once

#include "manifest.h"
#include "results.h"

namespace hexrig {

// Adds each call to the results as it ends, and throws a Fault at the first that fails.
void make_calls(const Manifest& manifest, Results& results);

}  // namespace hexrig
