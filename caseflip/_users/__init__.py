"""The users that come with caseflip."""
