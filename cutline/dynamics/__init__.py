"""Dynamic contexts (Ma et al.): the DCS metric, and the search for its neighbours."""
