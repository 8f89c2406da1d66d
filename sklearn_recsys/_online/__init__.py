"""The `fit` and `partial_fit` driver of the linear models and the factorization machines."""
