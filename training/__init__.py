"""Trains the injection detector's models. Not part of the installed package."""
