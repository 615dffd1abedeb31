"""A notebook that saves its own run as one offline page.

Call `start` in the first code cell and `export` in the last. No cell runs twice.
"""

from caseflip._notebook.exporting import export, start
from caseflip._notebook.kernel import launch_folder
from caseflip._notebook.runs import two_runs
from caseflip._notebook.tables import table

__all__ = ["export", "launch_folder", "start", "table", "two_runs"]
