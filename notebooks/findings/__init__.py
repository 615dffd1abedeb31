"""The sentences, tables and charts of notebooks 01 and 03, each made from the measurements of the run."""
