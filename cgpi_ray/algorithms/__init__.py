"""The interface for algorithms, the built-in ones, and the loop that trains any of them."""
