"""The three checks. Each reads what it is given and returns findings; none touches the store."""
