"""What is worked out from stored rows on request: summaries, comparisons of versions, and the review queue."""
