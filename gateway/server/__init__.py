"""The HTTP front: the proxy as plain ASGI, and FastAPI for everything else."""
