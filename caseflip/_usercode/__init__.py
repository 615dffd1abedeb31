"""Loading a user's code, and telling one version of it from another."""
