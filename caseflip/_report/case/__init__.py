"""One case, as a conversation: alone, or two versions side by side."""
