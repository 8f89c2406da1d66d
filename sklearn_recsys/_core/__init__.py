"""What all model families share: input checks, losses, stored state and C helpers."""
