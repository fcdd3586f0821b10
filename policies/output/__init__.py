"""Contracts that a model's final answer must meet."""
