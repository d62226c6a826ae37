"""What commands print and write: tables, progress and report files."""
