"""What stands behind `caseflip.notebook`."""
