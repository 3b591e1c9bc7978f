find_package(tomlplusplus 3.3 REQUIRED)
memgrid_layer(sweep PUBLIC memgrid_train PRIVATE memgrid_causality)
# The packaged toml++ is compiled for TOML 1.0, so one file compiles its headers for TOML 1.1.
target_include_directories(memgrid_sweep SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(input/tree.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS "TOML_ENABLE_UNRELEASED_FEATURES=1;TOML_ENABLE_FORMATTERS=0")
# Boost.Math is slow to compile, and this file seldom changes.
set_source_files_properties(planner/student.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
target_compile_definitions(memgrid_sweep PRIVATE MEMGRID_VERSION="${PROJECT_VERSION}")
