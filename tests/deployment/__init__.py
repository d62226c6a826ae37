"""hexrig as a team deploys it."""
