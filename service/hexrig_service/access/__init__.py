"""Who may do what: tokens, browsers' sessions and the audit log."""
