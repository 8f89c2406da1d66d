"""Candidates from several scorers, re-ranked by a booster."""
