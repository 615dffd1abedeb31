"""How notebooks 01 and 03 word and format the values of their cells. Nothing here runs a graph or keeps a result."""
