"""The tree engine: a file for each stage, from reading a table to predicting."""
