#pragma once

namespace gemmcheck {

// Registers the properties that docs/fuzzing.md lists. See harness/property.h for adding others.
void register_built_in_properties();

}  // namespace gemmcheck
