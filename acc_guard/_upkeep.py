"""The one scheduled job."""
