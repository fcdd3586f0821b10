"""Which model a request goes to: rules, a complexity estimate, weighted pools and the price of moving."""
