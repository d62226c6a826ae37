"""Where state is kept: the database, its tables and the artifact store."""
