"""Intervals over questions, and curves of accuracy against cost."""
