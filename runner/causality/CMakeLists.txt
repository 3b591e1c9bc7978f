memgrid_layer(causality PUBLIC memgrid_train)
