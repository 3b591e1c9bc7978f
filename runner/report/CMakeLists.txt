memgrid_layer(report PUBLIC memgrid_experiment memgrid_plot)
set_target_properties(memgrid_report PROPERTIES UNITY_BUILD_BATCH_SIZE 16)
# Boost.Math is slow to compile, and this file seldom changes.
set_source_files_properties(statistics.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
