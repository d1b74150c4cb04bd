"""The `cgpi` command, which works on study folders."""
