"""The record of every step, and the reports that are made from it."""
