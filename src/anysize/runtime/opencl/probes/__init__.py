"""Questions put to a driver directly, for the measuring commands. No launch passes through here."""
