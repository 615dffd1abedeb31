"""What happened to each case between two runs. Nothing here imports langgraph."""
