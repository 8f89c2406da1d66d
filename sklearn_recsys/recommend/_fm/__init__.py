"""The parts of `Recommender`. The two-stage model borrows its encoding of tables and context."""
