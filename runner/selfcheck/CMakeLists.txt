memgrid_layer(selfcheck PUBLIC memgrid_sweep)
