"""The demo and the scripted provider that it runs against."""
