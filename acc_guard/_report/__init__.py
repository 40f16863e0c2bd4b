"""The HTML pages of a store and of an audit, each drawn from the figures that ``--json`` prints."""
