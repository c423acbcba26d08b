"""Figures that describe a launch, for the rules and the reply."""
