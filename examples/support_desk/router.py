"""evalkit's two routers, as Targets: a graph, the key that takes an inquiry, and the key with the answer."""

import evalkit
from caseflip import Target

v1 = Target(evalkit.build_graph("v1"), input="text", answer="label")
v2 = Target(evalkit.build_graph("v2"), input="text", answer="label")
