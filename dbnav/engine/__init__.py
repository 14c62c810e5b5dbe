"""Inference. `interface.Engine` says what every engine gives, and `choosing` picks one for a call."""
