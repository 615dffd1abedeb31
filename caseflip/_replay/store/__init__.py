"""What a cassette holds, in memory and on disk: calls, replies, errors and values.

The rest of `_replay` may import any file here, and other packages only `storage`. Read `calls.py` first, and then
`storage.py`, which is the file's format.
"""
