"""What only `Recommender` needs: side features, fitting its FM, and fold-in."""
