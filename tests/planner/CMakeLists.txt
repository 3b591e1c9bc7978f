memgrid_tests(planner LINK memgrid_report memgrid_sweep)
