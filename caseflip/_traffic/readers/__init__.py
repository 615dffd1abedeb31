"""One reader for each source of traffic. Each only finds a thread's messages, and `sources` picks the reader."""
