memgrid_tests(selfcheck LINK memgrid_selfcheck)
target_include_directories(test_selfcheck PRIVATE ../model)
