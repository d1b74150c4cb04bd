"""An algorithm's attributes as arrays, so that a checkpoint holds them without pickles and without the user's help.

The values become a JSON outline and one run of bytes. Restoring fills in the objects that `setup` has just made, so
whatever refers to them, as an optimiser refers to parameters, still does.
"""
