"""Taking cases through a graph, and recording what happens."""
