"""From a request, its run and a policy's rules to the targets and the thinking level."""
