"""The notebook front end: a page of a notebook's own run, and notebook 02's two runs.

Only `caseflip.notebook` imports it. Read `exporting.py` first: it joins `outputs.py` (what the cells showed),
`loaded.py` and `cells.py` (is that still current?) and `page.py`. For notebook 02, start at `runs.py`.
"""
