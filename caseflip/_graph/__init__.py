"""All that knows LangGraph's insides: a graph's structure, driving it, and recording what it does.

Others import `target`, `built`, `driver`, `recorder`, `steps` and `tracing`. Read `driver.py` first, and then
`recorder.py`. A call is counted here; it is stored for replay in `_replay`.
"""
