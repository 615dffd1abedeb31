"""Reading and writing eval sets. Each kind of file becomes records, and records become cases."""
