"""The entry points: `Sweep` with its flags, and the `cgpi` command."""
