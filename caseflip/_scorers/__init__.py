"""The built-in scorers, which `caseflip.scorers` exports."""
