"""Measures Tidegate beside LiteLLM and Portkey. docs/performance.md describes the method."""
