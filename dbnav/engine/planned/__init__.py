"""The engines that run a compiled plan: exact inference, the factored frontier and the NumPy reference."""
