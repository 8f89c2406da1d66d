"""From the input that users give to checked rows, and the ways to split them."""
