"""What can vary between arms, and the one pipeline from a query and an arm to a report."""
