"""Running two versions, confirming what flipped, and finding the edit at fault."""
