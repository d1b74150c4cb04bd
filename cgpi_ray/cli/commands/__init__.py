"""One file for each `cgpi` command."""
