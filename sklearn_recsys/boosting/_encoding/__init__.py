"""Target encoding: the fitted tables, out-of-fold means, the search for crosses, the pilot."""
