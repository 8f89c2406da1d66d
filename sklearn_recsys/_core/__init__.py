"""What knows nothing of models: C helpers, threads, memory, limits and checks of values."""
