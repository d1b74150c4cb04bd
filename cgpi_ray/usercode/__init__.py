"""The identity of the code and data that make a result, and their way to the workers."""
