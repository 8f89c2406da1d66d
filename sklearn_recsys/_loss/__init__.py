"""Every loss, and the link from raw scores to predictions."""
