"""The identity of the user's code: a hash of all the code and values that it can reach."""
