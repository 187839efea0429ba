"""What is fitted: the sum of a network and its terms, function draws, novelty and storage."""
