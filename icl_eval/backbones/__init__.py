"""Everything that turns messages into a report, behind one protocol."""
