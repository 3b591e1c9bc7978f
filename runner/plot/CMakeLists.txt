memgrid_layer(plot PUBLIC memgrid_support PRIVATE memgrid_utf8)
