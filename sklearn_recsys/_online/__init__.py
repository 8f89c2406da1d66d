"""The `fit` and `partial_fit` driver of the models that learn a row at a time."""
