"""Taking a set through a graph: evaluating, rescoring, the journal, timeouts and workers."""
