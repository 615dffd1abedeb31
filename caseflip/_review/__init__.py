"""A person's verdicts on a sample of a run, and how far the scorers agree with them."""
