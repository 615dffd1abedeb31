from agent import graph

import caseflip as cf

# A case's input is the list of its turns.
target = cf.Target(graph, user=cf.users.scripted)
# The last reply must hold the expected text.
scorer = cf.scorers.contains()
