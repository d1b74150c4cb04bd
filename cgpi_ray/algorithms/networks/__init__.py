"""The networks that predict ψ, and their optimisers."""
