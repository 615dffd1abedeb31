"""What is known of a chat model: its settings and its secrets."""
