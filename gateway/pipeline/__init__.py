"""The way of a request: the exchange, the order of the stages, and the runner that drives them."""
