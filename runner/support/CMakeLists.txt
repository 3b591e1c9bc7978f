memgrid_layer(support
  PUBLIC memgrid_sdk fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::xxhash)
# Boost.Math is slow to compile, and this file seldom changes.
set_source_files_properties(student.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
