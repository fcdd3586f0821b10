"""The wire formats behind one interface: a view on a request, and a reader of its reply."""
