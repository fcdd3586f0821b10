"""Human approval of tool calls."""
