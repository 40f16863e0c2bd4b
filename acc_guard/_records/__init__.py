"""Defines the product's data and errors. Hooks load these modules, so they import no library and do no I/O."""
