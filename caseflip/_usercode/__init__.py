"""Loading the user's files, and telling when their code has been edited.

Others may import any file but `syntax`. Read `loading.py` first. `code_parts.py` serves resuming, and `reader.py`
serves the identity of scorers. The notebooks that 0.2 gave out import `load_object`, `put_first_on_path` and
`forget_modules` from here, and `own_modules` from `_base`, so those stay where they are.
"""
