"""Jobs, steps and leases: the state machines of work that is waiting or under way."""
